"""Columns that behave alike on every database."""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

from .engine import backends


class ExactCharField(models.CharField):
    """Text that compares byte for byte, which MySQL's default collations do not."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        parameters: Any = super().db_parameters(connection)
        if collation := backends.of(connection).exact_collation(self.primary_key):
            parameters["collation"] = collation
        return parameters


class UTCDateTimeField(models.DateTimeField):
    """Stored in UTC whatever USE_TZ says, and read as Django reads any other time."""

    def get_db_prep_value(
        self, value: Any, connection: BaseDatabaseWrapper, prepared: bool = False
    ) -> Any:
        if not prepared:
            value = self.get_prep_value(value)
        if not isinstance(value, datetime):
            return value
        if timezone.is_naive(value):
            value = timezone.make_aware(value, timezone.get_default_timezone())
        value = value.astimezone(UTC)
        if connection.vendor == "postgresql":
            return value
        # SQLite compares times as text, so they all need the same number of decimals.
        return value.replace(tzinfo=None).isoformat(" ", "microseconds")

    def from_db_value(
        self, value: Any, expression: Any, connection: BaseDatabaseWrapper
    ) -> datetime | None:
        return read_time(value, connection)


def read_time(value: datetime | str | None, connection: BaseDatabaseWrapper) -> datetime | None:
    """What the driver returned for such a column: aware under USE_TZ, otherwise local."""
    if value is None:
        return None
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if connection.vendor != "postgresql" or (not value.tzinfo and settings.USE_TZ):
        value = value.replace(tzinfo=UTC)
    if not value.tzinfo:  # Django's PostgreSQL backend has already made it local
        return value
    if settings.USE_TZ:
        return value.astimezone(UTC)
    return timezone.make_naive(value, timezone.get_default_timezone())
