"""Columns that behave alike on every database."""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone


class ExactCharField(models.CharField):
    """Text that compares byte for byte, which MySQL's default collations do not."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        parameters: Any = super().db_parameters(connection)
        if connection.vendor == "mysql":
            parameters["collation"] = "utf8mb4_bin"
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
        return read_time(value, connection.vendor)


def read_time(value: datetime | str | None, vendor: str) -> datetime | None:
    """What the driver returned for such a column: aware under USE_TZ, otherwise local."""
    if value is None:
        return None
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if vendor != "postgresql" or (not value.tzinfo and settings.USE_TZ):
        value = value.replace(tzinfo=UTC)
    if not value.tzinfo:  # Django's PostgreSQL backend has already made it local
        return value
    if settings.USE_TZ:
        return value.astimezone(UTC)
    return timezone.make_naive(value, timezone.get_default_timezone())
