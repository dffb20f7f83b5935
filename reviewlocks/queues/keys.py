"""Primary keys of any type, as text for Redis and URLs, and as one SQL parameter."""

import json
from collections.abc import Collection
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connections, router
from django.db.models import CharField, F, IntegerField, Lookup, QuerySet, TextField
from django.db.models.lookups import In
from django.utils import timezone

from ..forms import is_storable

MAX_KEY = 255


class Key(str):
    """A key that is known to be spelled as its row spells it."""


def to_key(field: Any, pk: Any) -> str | None:
    try:
        if field.is_relation:
            return to_key(field.target_field, pk)
        if parts := getattr(field, "fields", None):  # a composite key
            values = json.loads(pk) if isinstance(pk, str) else pk
            keys = [to_key(part, value) for part, value in zip(parts, values, strict=True)]
            return None if None in keys else storable(json.dumps(keys))
        value = _as_stored(field, field.to_python(pk))
    except (ValidationError, ValueError, TypeError, ArithmeticError):
        return None
    return None if value is None else storable(str(value))


def _as_stored(field: Any, value: Any) -> Any:
    """The spelling that the database gives back, for values that have several."""
    if isinstance(field, IntegerField) and value is not None:
        ops = connections[router.db_for_write(field.model)].ops
        least, most = ops.integer_field_range(field.get_internal_type())
        return value if least <= value <= most else None
    if isinstance(value, Decimal):
        rounded = Decimal(f"{value:.{field.decimal_places}f}") if value.adjusted() < 255 else None
        return rounded if rounded == value else None
    if isinstance(value, datetime) and settings.USE_TZ:
        return (value if value.tzinfo else timezone.make_aware(value)).astimezone(UTC)
    return value


def has_text(field: Any) -> bool:
    """Whether only the database can say which spellings are equal, by the column's collation."""
    if field.is_relation:
        return has_text(field.target_field)
    parts = getattr(field, "fields", ())
    return isinstance(field, CharField | TextField) or any(map(has_text, parts))


def to_pk(field: Any, key: str) -> Any:
    value = field.to_python(key)
    return tuple(value) if isinstance(value, list) else value


def storable(key: str) -> str | None:
    return key if len(key) <= MAX_KEY and is_storable(key) else None


def to_url(key: str) -> str:
    """One path segment that no server or browser rewrites, as they do "/", "%2F" and ".."."""
    return quote(key, safe="").replace("~", "%7E").replace(".", "%2E").replace("%", "~") or "~"


def from_url(segment: str) -> str:
    return "" if segment == "~" else unquote(segment.replace("~", "%"))


class NoneOf(Lookup):
    """True for a row whose key is none of some keys, given as text."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        values = [to_pk(self.lhs.output_field, key) for key in self.rhs]
        sql, params = compiler.compile(In(self.lhs, values))
        return f"NOT ({sql})", params

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        # One array, which COALESCE hides from the planner: it plans a list value by value.
        column, params = self.process_lhs(compiler, connection)
        kind = self.lhs.output_field.cast_db_type(connection).partition("(")[0]
        escaped = "\0".join(self.rhs).replace("\\", "\\\\").replace('"', '\\"')  # no key has a NUL
        array = '{"' + escaped.replace("\0", '","') + '"}'
        return f"COALESCE({column} <> ALL(%s::{kind}[]))", [*params, array]


def without(rows: QuerySet, keys: Collection[str]) -> QuerySet:
    field = rows.model._meta.pk
    if not keys:
        return rows
    if not field.column:  # a composite key
        return rows.exclude(pk__in=[to_pk(field, key) for key in keys])
    return rows.filter(NoneOf(F("pk"), frozenset(keys)))
