"""Reads and shows the names in a queue's `fields`.

A name is a path, such as `codes__title`. Each step is a field, a relation, a property, a method
or a key of a JSON value.
"""

import json
import mimetypes
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django.contrib.admin.utils import (
    NotRelationField,
    display_for_field,
    display_for_value,
    get_fields_from_path,
    label_for_field,
)
from django.core.exceptions import FieldDoesNotExist, ObjectDoesNotExist
from django.db.models import ForeignObjectRel, Manager, Model, QuerySet
from django.db.models.fields.files import FieldFile
from django.forms.utils import pretty_name
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeData
from django.utils.text import capfirst
from django.utils.translation import gettext as _

EMPTY = "—"


class Many(list):
    """The values at the end of a path that crosses a to-many relation."""


def field(model: Any, name: str) -> Any:
    """The model field at the end of the path, or None."""
    try:
        return get_fields_from_path(model, name)[-1]
    except (FieldDoesNotExist, NotRelationField):
        return None


def label(model: Any, name: str) -> Any:
    if "__" in name:  # the admin would give "Title" for both `title` and `codes__title`
        found = field(model, name)
        owner = name.rpartition("__")[0]
        if found is not None and hasattr(found, "verbose_name"):
            return f"{label(model, owner)}: {found.verbose_name}"
        return pretty_name(name.replace("__", " "))
    try:
        return capfirst(label_for_field(name, model, return_attr=False))
    except AttributeError:  # an annotation, or a name that only the queue renders
        return pretty_name(name)


def accessor(model: Any, step: str) -> str:
    """The attribute for a step. A reverse relation is `note` in a filter, but `note_set` here."""
    found = field(model, step)
    return (found.get_accessor_name() or step) if isinstance(found, ForeignObjectRel) else step


def value(report: Any, name: str) -> Any:
    """The value at the end of the path. A field with choices gives its label."""
    for step in name.split("__"):
        report = _follow(report, step)
    return report


def _follow(owner: Any, step: str) -> Any:
    if isinstance(owner, Many):
        parts = (_follow(each, step) for each in owner)
        return Many(v for each in parts for v in (each if isinstance(each, Many) else [each]))
    if isinstance(owner, dict):
        return owner.get(step)
    if isinstance(owner, list) and step.isdecimal():
        return owner[int(step)] if int(step) < len(owner) else None
    if not isinstance(owner, Model):
        found: Any = getattr(owner, step, None)
    else:
        try:
            chosen = getattr(owner, f"get_{step}_display", None)
            found = chosen or getattr(owner, accessor(type(owner), step))
        except ObjectDoesNotExist:
            return None
    if callable(found) and not isinstance(found, Manager):
        found = found()
    if isinstance(found, Manager | QuerySet):
        rows = found.all()
        return Many(rows if rows.ordered else sorted(rows, key=str))
    return found


def plain(value: Any) -> Any:
    """For JSON, and the same for the same content: a file is its name, not a signed link."""
    if isinstance(value, Many):
        return ", ".join(str(plain(each)) for each in value)
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    simple = (bool, int, float, datetime, dict, list, type(None))
    return value if isinstance(value, simple) else str(value)


def html(value: Any, model_field: Any = None) -> Any:
    """Text for a template to escape, or safe HTML."""
    if isinstance(value, Many):
        return format_html_join(", ", "{}", ((html(v, model_field),) for v in value)) or EMPTY
    if isinstance(value, SafeData):
        return value
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, int):  # may be a year or an id, so no thousands separator
        return str(value)
    if isinstance(value, FieldFile):
        return _file(value) if value else EMPTY
    if isinstance(value, dict | list) and value:
        text = json.dumps(value, indent=2, ensure_ascii=False, default=str)
        return format_html("<pre>{}</pre>", text)
    if isinstance(value, str):
        is_link = value.lower().startswith(("http://", "https://")) and len(value.split()) == 1
        return _link(value, value) if is_link else value or EMPTY
    if hasattr(model_field, "decimal_places") and not model_field.choices:
        return display_for_field(value, model_field, EMPTY)
    return display_for_value(value, EMPTY)


def _file(file: FieldFile) -> Any:
    name = str(file.name).rpartition("/")[2]
    if (mimetypes.guess_type(name)[0] or "").startswith("image/"):
        return _link(file.url, format_html('<img src="{}" alt="{}">', file.url, name))
    return _link(file.url, name)


def _link(address: str, text: Any) -> Any:
    # In a new tab, because leaving the review page frees its lock.
    return format_html('<a href="{}" target="_blank" rel="noreferrer">{}</a>', address, text)


def relations(model: Any, names: Iterable[str]) -> list[str]:
    """What to prefetch, so that showing these names takes no query per row."""
    paths = set()
    for name in names:
        owner, steps = model, []
        for step in name.split("__"):
            found = field(owner, step)
            if not getattr(found, "related_model", None) or found.name != step:
                break
            steps.append(accessor(owner, step))
            owner = found.related_model
        paths.add("__".join(steps))
    return sorted(paths - {""})
