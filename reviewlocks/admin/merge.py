"""Merges an admin form with what colleagues have saved since its page was made.

The page carries a hash of each value that it showed. On saving, a field whose posted value still
has that hash is untouched, and keeps the row's newest value. A field that both sides changed, and
differently, is a conflict, and waits for the saver's choice.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.forms.formsets import DELETION_FIELD_NAME
from django.forms.models import InlineForeignKeyField
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from .. import display
from ..forms import unix_lines
from ..queues.fingerprints import WIDTH, digest

STATE_FIELD = "_review_fingerprint"


@dataclass(frozen=True, slots=True)
class Conflict:
    name: str  # of its radio buttons. It changes with their value, so an old choice is void
    label: str
    theirs: Any
    mine: Any
    can_keep_mine: bool = True


class Merge:
    """One request's merge, over its form and the rows of its formsets."""

    def __init__(self, posted: Any) -> None:
        self.posted = posted
        state = posted.get(STATE_FIELD, "")
        page, *parts = [state[at : at + WIDTH] for at in range(0, len(state), WIDTH)] or [""]
        self.page = page or secrets.token_hex(WIDTH // 2)
        self.shown = dict(zip(parts[::2], parts[1::2], strict=False))
        self.conflicts: list[Conflict] = []
        self.kept: list[tuple[Any, forms.Field]] = []

    @property
    def state(self) -> str:
        """The page's id, then pairs of hashes: of which field of which row, and of its value."""
        return self.page + "".join(place + value for place, value in self.shown.items())

    def add(self, form: Any, row_label: str = "") -> None:
        """Call it on a form for a stored row, before the form is validated."""
        changed_by_others = []
        for bound in _model_fields(form):
            # Without this, Back refills the field with old text under a new page's hashes.
            getattr(bound.field.widget, "widget", bound.field.widget).attrs["autocomplete"] = "off"
            place, theirs = _place(form, form.instance.pk, bound), _hash(bound, bound.initial)
            if form.is_bound and place in self.shown:
                if self.shown[place] != theirs:
                    changed_by_others.append(bound)
                if not self._settle(form, bound, place, theirs, row_label):
                    continue
            if not _is_deleted(form) or place not in self.shown:
                self.shown[place] = theirs
        if _is_deleted(form) and changed_by_others:
            self._settle_deletion(form, changed_by_others, row_label)

    def add_deleted(self, form: Any, row_label: str) -> None:
        """The same for a formset's row that a colleague has deleted. It stays deleted."""
        pk = form[form.instance._meta.pk.name].data
        typed = [
            f"{bound.label}: {_as_text(bound, bound.data)}"
            for bound in _model_fields(form)
            if self.shown.get(_place(form, pk, bound)) not in (None, _posted_hash(bound))
        ]
        name = f"_review_choice_{digest([form.prefix, pk])}"
        if typed and not _is_deleted(form) and name not in self.posted:
            self.conflicts.append(Conflict(name, row_label, _("Deleted"), "\n".join(typed), False))
        form.empty_permitted, form.changed_data = True, []

    def prepare_to_show(self) -> None:
        """On a page that comes back, untouched fields are editable and have their newest value."""
        for form, _field in self.kept:
            form.changed_data  # noqa: B018  (cached while the fields are still disabled)
        for _form, field in self.kept:
            field.disabled = False
            field.bound_data = lambda data, initial: initial  # type: ignore[method-assign]

    def _settle(self, form: Any, bound: Any, place: str, theirs: str, row_label: str) -> bool:
        """False if the field is in conflict."""
        shown, name = self.shown[place], f"_review_choice_{place}{theirs}"
        if isinstance(bound.field, forms.FileField):
            mine = shown if bound.data is None else ""
        else:
            mine = _posted_hash(bound)
        if mine == shown or self.posted.get(name) == "theirs":
            self._keep(form, bound.field)
        elif theirs not in (shown, mine) and name not in self.posted and not _is_deleted(form):
            label = f"{row_label}: {bound.label}" if row_label else str(bound.label)
            texts = _as_text(bound, bound.initial, stored=True), _as_text(bound, bound.data)
            self.conflicts.append(Conflict(name, label, *texts))
            return False
        return True

    def _settle_deletion(self, form: Any, changed: list[Any], row_label: str) -> None:
        theirs = "\n".join(f"{b.label}: {_as_text(b, b.initial, stored=True)}" for b in changed)
        hashes = {_place(form, form.instance.pk, b): _hash(b, b.initial) for b in changed}
        name = f"_review_choice_{digest(hashes)}"
        if name not in self.posted:
            self.conflicts.append(Conflict(name, row_label, theirs, _("Deleted")))
            return
        self.shown |= hashes
        if self.posted[name] == "theirs":
            for field in (form.fields[DELETION_FIELD_NAME], *(bound.field for bound in changed)):
                self._keep(form, field)

    def _keep(self, form: Any, field: Any) -> None:
        """Django cleans a disabled field's initial value, and ignores what was posted."""
        if not field.disabled:
            field.disabled, field.strip = True, False
            self.kept.append((form, field))


def row_label(form: Any) -> str:
    name = capfirst(form.instance._meta.verbose_name)
    return str(name) if form.instance._state.adding else f"{name} “{form.instance}”"


def _model_fields(form: Any) -> Iterator[Any]:
    meta = form.instance._meta
    names = {field.name for field in (*meta.concrete_fields, *meta.many_to_many)}
    for name, field in form.fields.items():
        is_row_id = name == meta.pk.name and field.widget.is_hidden
        if name in names and not (is_row_id or isinstance(field, InlineForeignKeyField)):
            yield form[name]


def _is_deleted(form: Any) -> bool:
    return bool(DELETION_FIELD_NAME in form.fields and form[DELETION_FIELD_NAME].data)


def _place(form: Any, pk: Any, bound: Any) -> str:
    return digest([form.instance._meta.label_lower, str(pk), bound.name])


def _posted_hash(bound: Any) -> str:
    try:
        return _hash(bound, bound.field.clean(bound.data))
    except ValidationError:
        return _hash(bound, bound.data)


def _hash(bound: Any, value: Any) -> str:
    """The same for a stored value as for what a browser posts when shown that value."""
    field = bound.field
    if isinstance(field, forms.JSONField):
        return digest(value or None)
    if isinstance(field, forms.ModelChoiceField):
        value = field.prepare_value(value)
    if isinstance(field, forms.ModelMultipleChoiceField | forms.MultipleChoiceField):
        return digest(sorted(map(str, value or ())))
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, datetime | time):
        value = value.replace(microsecond=0)
    if isinstance(value, Decimal):
        value = value.normalize()
    if isinstance(value, str) and not isinstance(field.widget, forms.Textarea):
        value = value.replace("\r", "").replace("\n", "")  # as a one-line box does
    return digest("" if value is None else unix_lines(str(value)).strip())


def _as_text(bound: Any, value: Any, stored: bool = False) -> Any:
    field = bound.field
    if not stored or isinstance(field, forms.ModelChoiceField):
        with suppress(ValidationError):
            value = field.clean(value)
    if isinstance(value, QuerySet):
        value = display.Many(value)
    elif isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        value = {str(choice): label for choice, label in field.choices}.get(str(value), value)  # type: ignore[misc,union-attr]
    return display.html(value)
