"""The database's clock, in UTC, as ORM expressions."""

from typing import Any

from django.db.models import BigIntegerField, Func, Value

from ..fields import UTCDateTimeField
from . import backends


class Now(Func):
    """When the statement began. Django's Now() follows the session's time zone on MySQL."""

    output_field = UTCDateTimeField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **extra: Any) -> Any:
        return backends.of(connection).now, []


class Later(Func):
    """Later(time, microseconds). It is NULL if either is."""

    output_field = UTCDateTimeField()

    def __init__(self, time: Any, microseconds: Any) -> None:
        if isinstance(microseconds, int):  # 36 minutes would overflow a plain integer
            microseconds = Value(microseconds, BigIntegerField())
        super().__init__(time, microseconds)

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **extra: Any) -> Any:
        (time, first), (length, second) = map(compiler.compile, self.get_source_expressions())
        return backends.of(connection).later.format(time, length), (*first, *second)
