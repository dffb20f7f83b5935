"""System checks for the settings and queue definitions that would quietly defeat the locks."""

import inspect
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from django import forms
from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_permission_codename
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import connections, models, router
from django.db.models import Model
from django.utils.module_loading import import_string

from . import display, store
from .exceptions import LockStoreUnavailable
from .forms import CONTROLS
from .models import ReviewEvent
from .queues import ModelQueue, Queue, registry
from .store.client import alias
from .values import RESERVED_KEYS

VALUE_TYPES: list[tuple[Any, type]] = [
    (models.DateTimeField, datetime),
    (models.DateField, date),
    (models.CharField | models.TextField, str),
    (models.IntegerField | models.BooleanField, int),
]


@register(Tags.caches)
def check_cache(**kwargs: Any) -> list[CheckMessage]:
    config: Any = settings.CACHES.get(alias(), {})
    backends = import_string(config["BACKEND"]).__mro__ if "BACKEND" in config else ()
    sharded = "ShardClient" in config.get("OPTIONS", {}).get("CLIENT_CLASS", "")
    if not sharded and any(cls.__module__ == "django_redis.cache" for cls in backends):
        return []
    return [
        Error(
            f"The cache {alias()!r} is not an unsharded django-redis cache.",
            hint='Set its BACKEND to "django_redis.cache.RedisCache", or name such a cache in '
            "REVIEWLOCKS_CACHE.",
            id="reviewlocks.E001",
        )
    ]


def _is_duration(value: Any) -> bool:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    return isinstance(seconds, int | float) and 0.001 <= seconds <= 366 * 24 * 3600


def _queue_problems(queue: Queue) -> Iterator[str]:
    deadlines = [name for name in ("due_within", "urgent_due_within") if getattr(queue, name, None)]
    for name in ("timeout", "handover_timeout", "undo_within", *deadlines):
        if not _is_duration(getattr(queue, name)):
            yield f"{name} must be positive seconds or a timedelta, up to 366 days."
    if queue.max_held is not None and (not isinstance(queue.max_held, int) or queue.max_held < 1):
        yield "max_held must be at least 1, or None for no limit."
    for permission in (queue.permission, queue.board_permission or "reviewlocks.view_board"):
        if not isinstance(permission, str) or "." not in permission:
            yield 'a permission must be written "app_label.codename".'
    if type(queue).decide is Queue.decide:
        yield "it needs a decide() method."
    lists = ("fields", "volatile_fields", "list_fields", "search_fields", "filter_fields")
    if texts := [name for name in lists if isinstance(getattr(queue, name, ()), str)]:
        yield f"{texts[0]} must be a list of names."
        return
    yield from _form_problems(queue)
    yield from _decision_problems(queue)
    if isinstance(queue, ModelQueue):
        yield from _model_problems(queue)
    elif not str(getattr(queue, "url", "")).startswith(("http://", "https://")):
        yield "url must start with http:// or https://."


def _form_problems(queue: Queue) -> Iterator[str]:
    form: Any = queue.form_class
    if not (isinstance(form, type) and issubclass(form, forms.Form | forms.ModelForm)):
        yield "form_class must be a django.forms.Form or ModelForm."
        return
    form = queue.form_class
    if clash := set(form.base_fields) & set(CONTROLS):
        yield f"the page uses the field name {min(clash)!r} itself."
    if any(isinstance(field, forms.FileField) for field in form.base_fields.values()):
        yield "form_class cannot have a file field."
    if issubclass(form, forms.ModelForm):
        model = getattr(queue, "model", None)
        if not (isinstance(model, type) and issubclass(model, form._meta.model or ())):
            yield "a ModelForm must be for the queue's own model."
        elif {field.name for field in model._meta.pk_fields} & set(form.base_fields):  # type: ignore[attr-defined]
            yield "a ModelForm cannot change the primary key."


def _decision_problems(queue: Queue) -> Iterator[str]:
    try:
        shortcuts = [choice.key for choice in queue.choices.values() if choice.key]
    except (TypeError, ValueError, AttributeError):
        yield "decisions must be names, (name, label) pairs or Decisions."
        return
    if isinstance(queue.decisions, str) or not queue.choices:
        yield "decisions must list at least one decision."
    if not all(0 < len(name) <= 64 for name in queue.choices):
        yield "a decision's name has 1 to 64 characters."
    if len({*shortcuts, *RESERVED_KEYS}) < len(shortcuts) + len(RESERVED_KEYS):
        yield "each decision needs a key of its own, other than s, c and ?."


def _model_problems(queue: ModelQueue) -> Iterator[str]:
    model = getattr(queue, "model", None)
    if not (isinstance(model, type) and issubclass(model, Model)):
        yield "model must be a model class."
        return
    named = (*(queue.search_fields or ()), *queue.filter_fields)
    for name in filter(None, (*named, queue.waiting_since, queue.urgent_field)):
        if not queue.model_field(name):
            yield f"{model.__name__} has no field {name!r}."
    if clash := {"q", "page"}.intersection(queue.filter_fields):
        yield f"the list uses the name {min(clash)!r} itself, so it cannot be a filter."
    if isinstance(queue.ordering, str) or "?" in queue.ordering:
        yield "ordering must be a list, and not random."
    elif queue.has_deadline and not queue.waiting_field:
        yield "a deadline needs waiting_since, or a date or time in the ordering."
    if queue.urgent_due_within and not queue.urgent_field:
        yield "urgent_due_within needs an urgent_field."
    shown = (*queue.fields, *(queue.list_fields or ()))
    for name in {*queue.volatile_fields} - {*shown}:
        yield f"volatile_fields names {name!r}, which is not in fields."
    for name in shown:
        if _starts_on_model(queue, name) and (problem := _path_problem(model, name)):
            yield f"{name!r} cannot be shown: {problem}"
    for other in registry.all_queues():
        parent: Any = getattr(other, "model", None)
        is_parent = hasattr(parent, "_meta") and issubclass(model, parent._meta.concrete_model)
        if is_parent and other.store.label != queue.store.label:
            yield f"it cannot share the locks of {other.name!r}: its primary key is its own."


def _starts_on_model(queue: ModelQueue, name: str) -> bool:
    return hasattr(queue.model, display.accessor(queue.model, name.split("__")[0]))


def _path_problem(model: Any, name: str) -> str | None:
    """Follows the path for as long as the kind of each value is known."""
    owner = model
    for step in name.split("__"):
        is_model = issubclass(owner, Model)
        attribute = getattr(owner, display.accessor(owner, step) if is_model else step, None)
        if attribute is None:
            return f"{owner.__name__} has no field or attribute {step!r}."
        if getattr(attribute, "alters_data", False):
            return f"{step}() changes data."
        if inspect.isfunction(attribute):
            try:
                inspect.signature(attribute).bind(None)
            except TypeError:
                return f"{step}() needs arguments."
        field = display.field(owner, step) if is_model else None
        kinds = (kind for fields, kind in VALUE_TYPES if isinstance(field, fields))
        owner = getattr(field, "related_model", None) or next(kinds, None)
        if owner is None:
            break
    return None


def _is_declared(permission: str) -> bool:
    app_label, _, codename = permission.partition(".")
    for model in apps.get_models():
        meta = model._meta
        built_in = [get_permission_codename(action, meta) for action in meta.default_permissions]
        if meta.app_label == app_label and codename in (*built_in, *dict(meta.permissions)):
            return True
    return False


def _doubts(queue: Queue) -> Iterator[str]:
    """Names that are wrong unless get_queryset() annotates them, or a backend grants them."""
    for permission in filter(None, (queue.permission, queue.board_permission)):
        if not _is_declared(permission):
            yield f"no model declares {permission!r}, so only superusers have it."
    if isinstance(queue, ModelQueue):
        ordered_by = [name.lstrip("-") for name in queue.ordering if isinstance(name, str)]
        for name in (*queue.fields, *(queue.list_fields or ()), *ordered_by):
            if not _starts_on_model(queue, name) and not hasattr(queue, f"render_{name}"):
                yield f"{queue.model.__name__} has no field or attribute {name!r}."


@register()
def check_queues(**kwargs: Any) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for queue in registry.all_queues():
        problems = list(_queue_problems(queue))
        messages += [
            Error(
                f"Queue {queue.name!r}: {problem}",
                hint="Correct the queue's class.",
                obj=type(queue),
                id="reviewlocks.E002",
            )
            for problem in problems
        ]
        if not problems:
            hint = "Correct the name, or silence this check if it is made at run time."
            messages += [
                Warning(f"Queue {queue.name!r}: {doubt}", hint, type(queue), "reviewlocks.W005")
                for doubt in _doubts(queue)
            ]
    return messages


@register()
def check_sqlite(**kwargs: Any) -> list[CheckMessage]:
    connection = connections[router.db_for_write(ReviewEvent)]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or "DEFERRED"
    if connection.vendor != "sqlite" or mode.upper() != "DEFERRED":
        return []
    return [
        Warning(
            "On SQLite without immediate transactions, one of two decisions made at once fails "
            'with "database is locked".',
            hint='Add "transaction_mode": "IMMEDIATE" to the OPTIONS of the database.',
            id="reviewlocks.W003",
        )
    ]


@register(Tags.caches, deploy=True)
def check_eviction(**kwargs: Any) -> list[CheckMessage]:
    if check_cache():
        return []
    try:
        policy = store.eviction_policy()
    except LockStoreUnavailable as error:
        text = f"Redis's eviction policy could not be read. {error}"
    else:
        if policy in (None, "noeviction"):
            return []
        text = f"Redis evicts keys ({policy}), so a reviewer's lock can vanish when it is full."
    hint = "Use a Redis with maxmemory-policy noeviction, named in REVIEWLOCKS_CACHE."
    return [Warning(text, hint=hint, id="reviewlocks.W004")]
