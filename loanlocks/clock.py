"""The database's clock, in UTC, as ORM expressions."""

from typing import Any

from django.db.models import Func

from .fields import UTCDateTimeField


class _Time(Func):
    output_field = UTCDateTimeField()
    dialects: dict[str, dict[str, str]]

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **extra: Any) -> Any:
        return super().as_sql(compiler, connection, **self.dialects[connection.vendor])


class Now(_Time):
    """When the statement began. Django's Now() follows the session's time zone on MySQL."""

    dialects = {
        "postgresql": {"template": "STATEMENT_TIMESTAMP()"},
        "mysql": {"template": "UTC_TIMESTAMP(6)"},
        "sqlite": {"template": "STRFTIME('%%%%Y-%%%%m-%%%%d %%%%H:%%%%M:%%%%f000', 'now')"},
    }


class Later(_Time):
    """Later(time, microseconds)."""

    arity = 2
    dialects = {
        "postgresql": {
            "template": "(%(expressions)s * INTERVAL '1 microsecond')",
            "arg_joiner": " + ",
        },
        "mysql": {"template": "(%(expressions)s MICROSECOND)", "arg_joiner": " + INTERVAL "},
        "sqlite": {
            "template": "STRFTIME('%%%%Y-%%%%m-%%%%d %%%%H:%%%%M:%%%%f000', "
            "%(expressions)s / 1e6) || ' seconds')",
            "arg_joiner": ", (",
        },
    }
