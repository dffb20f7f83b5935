"""The list's search and the choices of its filters."""

from functools import reduce
from operator import or_
from typing import Any

from django.contrib.admin.utils import lookup_spawns_duplicates
from django.contrib.auth import get_user_model
from django.db.models import BooleanField, Case, CharField, Q, QuerySet, TextField, When
from django.utils.translation import gettext as _

from .queues import ModelQueue

CHOICES_FROM = 5000  # reports at the front of the queue
MOST_CHOICES = 100


def columns(queue: ModelQueue) -> list[str]:
    if queue.list_fields is not None:
        return list(queue.list_fields)
    long = ("TextField", "JSONField", "FileField", "ImageField")
    fields = ((name, queue.model_field(name)) for name in queue.fields)
    return [name for name, f in fields if not (f and f.get_internal_type() in long)][:4]


def search(queue: ModelQueue, text: str, rows: QuerySet) -> QuerySet:
    """Reports with every word. Those that have the words together, as a full name, come first."""
    words = text.split()[:10]
    for word in words:
        rows = rows.filter(_matching(queue, word))
    if len(words) < 2:
        return rows
    together = Case(When(_matching(queue, " ".join(words)), then=0), default=1)
    return rows.order_by(together, *rows.query.order_by)


def _matching(queue: ModelQueue, text: str) -> Q:
    key = queue.to_key(text.removeprefix("#"))
    matches = [Q(pk__in=[] if key is None else [queue.to_pk(key)])]
    if text.startswith("#") and key is not None:
        return matches[0]
    names = queue.search_fields
    for name in dict.fromkeys((*queue.fields, *columns(queue)) if names is None else names):
        found = _in_field(name, queue.model_field(name), text, chosen=names is not None)
        if found and lookup_spawns_duplicates(queue.model._meta, name):
            found = Q(pk__in=queue.model._base_manager.filter(found))
        matches.append(found)
    return reduce(or_, matches)


def _in_field(name: str, field: Any, text: str, chosen: bool) -> Q:
    """Matches what the list shows: a choice by its label, and a related row by its names."""
    if model := getattr(field, "related_model", None):
        names = [f.name for f in model._meta.concrete_fields if isinstance(f, CharField)]
        if issubclass(model, get_user_model()):  # never the password's hash
            names = [n for n in names if n in (model.USERNAME_FIELD, "first_name", "last_name")]
        return Q.create([(f"{name}__{each}__icontains", text) for each in names], Q.OR)
    found = Q()
    if chosen or isinstance(field, CharField | TextField):
        found = Q(**{f"{name}__icontains": text})
    if choices := getattr(field, "flatchoices", None):
        values = [value for value, label in choices if text.casefold() in str(label).casefold()]
        found |= Q(**{f"{name}__in": values})
    return found


def filter_choices(queue: ModelQueue, name: str, user: Any, chosen: Any) -> list[tuple[str, Any]]:
    """Each choice's value, as it is in an address, and its label."""
    field = queue.model_field(name)
    if getattr(field, "flatchoices", None):
        return [(str(value), label) for value, label in field.flatchoices]
    if isinstance(field, BooleanField):
        return [("True", _("Yes")), ("False", _("No"))]
    seen = queue.reports(user).prefetch_related(None).values_list(name, flat=True)[:CHOICES_FROM]
    values = [v for v in dict.fromkeys([chosen, *seen]) if v not in (None, "")][:MOST_CHOICES]
    if field.is_relation:
        target = field.target_field.name
        rows = field.related_model._base_manager.filter(**{f"{target}__in": values})
        labelled = [(str(getattr(row, target)), str(row)) for row in rows]
        return sorted(labelled, key=lambda choice: choice[1])
    return [(str(value), str(value)) for value in sorted(values)]
