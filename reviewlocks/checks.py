"""System checks for the settings and queue definitions that would quietly defeat the locks."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django import forms
from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_permission_codename
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import connections, router
from django.db.models import Model
from django.utils.module_loading import import_string

from . import content, decisions, registry, store
from .base import Queue
from .exceptions import LockStoreUnavailable
from .model_queue import ModelQueue
from .models import ReviewEvent
from .store.client import alias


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


def _queue_problems(queue: Queue) -> Iterator[str]:
    timeout = queue.timeout
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not isinstance(seconds, int | float) or not 0.001 <= seconds <= 366 * 24 * 3600:
        yield "timeout must be positive seconds or a timedelta, up to 366 days."
    if queue.max_held is not None and (not isinstance(queue.max_held, int) or queue.max_held < 1):
        yield "max_held must be at least 1, or None for no limit."
    if not isinstance(queue.permission, str) or "." not in queue.permission:
        yield 'permission must be written "app_label.codename".'
    if type(queue).decide is Queue.decide:
        yield "it needs a decide() method."
    if isinstance(queue.fields, str):
        yield "fields must be a list of names."
    if not (isinstance(queue.form_class, type) and issubclass(queue.form_class, forms.Form)):
        yield "form_class must be a django.forms.Form."
    elif clash := set(queue.form_class.base_fields) & set(decisions.CONTROLS):
        yield f"the page uses the field name {min(clash)!r} itself."
    try:
        shortcuts = [choice.key for choice in queue.choices.values() if choice.key]
    except (TypeError, ValueError, AttributeError):
        yield "decisions must be names, (name, label) pairs or Decisions."
    else:
        if isinstance(queue.decisions, str) or not queue.choices:
            yield "decisions must list at least one decision."
        if not all(0 < len(name) <= 64 for name in queue.choices):
            yield "a decision's name has 1 to 64 characters."
        if len({*shortcuts, *decisions.RESERVED_KEYS}) < len(shortcuts) + 3:
            yield "each decision needs a key of its own, other than s, c and ?."
    if isinstance(queue, ModelQueue):
        yield from _model_problems(queue)
    elif not str(getattr(queue, "url", "")).startswith(("http://", "https://")):
        yield "url must start with http:// or https://."


def _model_problems(queue: ModelQueue) -> Iterator[str]:
    model = getattr(queue, "model", None)
    if not (isinstance(model, type) and issubclass(model, Model)):
        yield "model must be a model class."
        return
    for name in filter(None, (*(queue.search_fields or ()), queue.waiting_since)):
        if not content.field(model, name):
            yield f"{model.__name__} has no field {name!r}."
    if isinstance(queue.ordering, str) or "?" in queue.ordering:
        yield "ordering must be a list, and not random."


def _unknown_permission(queue: Queue) -> bool:
    app_label, _, codename = str(queue.permission).partition(".")
    for model in apps.get_models():
        meta = model._meta
        built_in = [get_permission_codename(action, meta) for action in meta.default_permissions]
        if meta.app_label == app_label and codename in (*built_in, *dict(meta.permissions)):
            return False
    return True


def _doubts(queue: Queue) -> Iterator[str]:
    """Names that are wrong unless get_queryset() annotates them, or a backend grants them."""
    if _unknown_permission(queue):
        yield f"no model declares {queue.permission!r}, so only superusers may review."
    if isinstance(queue, ModelQueue):
        ordered_by = [name.lstrip("-") for name in queue.ordering if isinstance(name, str)]
        for name in (*queue.fields, *(queue.list_fields or ()), *ordered_by):
            if not content.field(queue.model, name) and not hasattr(
                queue.model, name.split("__")[0]
            ):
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
