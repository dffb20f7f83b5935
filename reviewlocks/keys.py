"""Primary keys of any type, as text for Redis and URLs, and as one SQL parameter."""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, unquote

from django.core.exceptions import ValidationError
from django.db import connections
from django.db.models import QuerySet

MAX_KEY = 255


def to_key(field: Any, pk: Any) -> str | None:
    try:
        if field.is_relation:
            return to_key(field.target_field, pk)
        if parts := getattr(field, "fields", None):  # a composite key
            values = json.loads(pk) if isinstance(pk, str) else pk
            keys = [to_key(part, value) for part, value in zip(parts, values, strict=True)]
            return None if None in keys else storable(json.dumps(keys))
        value = field.to_python(pk)
    except (ValidationError, ValueError, TypeError, OverflowError):
        return None
    return None if value is None else storable(str(value))


def to_pk(field: Any, key: str) -> Any:
    value = field.to_python(key)
    return tuple(value) if isinstance(value, list) else value


def storable(key: str) -> str | None:
    encodable = key.isascii() or key.encode(errors="replace").decode() == key
    return key if len(key) <= MAX_KEY and "\0" not in key and encodable else None


def to_url(key: str) -> str:
    """One path segment that no server or browser rewrites, as they do "/", "%2F" and ".."."""
    return quote(key, safe="").replace("~", "%7E").replace(".", "%2E").replace("%", "~") or "~"


def from_url(segment: str) -> str:
    return "" if segment == "~" else unquote(segment.replace("~", "%"))


def without(rows: QuerySet, keys: Collection[str]) -> QuerySet:
    if not keys:
        return rows
    field, connection = rows.model._meta.pk, connections[rows.db]
    if connection.vendor != "postgresql" or not field.column:
        return rows.exclude(pk__in=[to_pk(field, key) for key in keys])
    # PostgreSQL plans a long list value by value, unless COALESCE hides it from the planner.
    column = ".".join(map(connection.ops.quote_name, (field.model._meta.db_table, field.column)))
    condition = f"COALESCE({column} <> ALL(%s::{field.cast_db_type(connection)}[]))"
    return rows.extra(where=[condition], params=[_array(keys)])


def _array(keys: Collection[str]) -> str:
    escaped = "\0".join(keys).replace("\\", "\\\\").replace('"', '\\"')  # no key has a NUL
    return '{"' + escaped.replace("\0", '","') + '"}'
