"""What the databases do differently when two transactions meet."""

from typing import Any

from django.db import OperationalError, connections

# PostgreSQL's serialization failure and deadlock; InnoDB's changed record and deadlock.
LOST_A_RACE = ("40001", "40P01", 1020, 1213)


def lost_a_race(error: OperationalError) -> bool:
    """Whether the server ended the transaction in favour of another one."""
    cause = error.__cause__
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return state in LOST_A_RACE or next(iter(error.args), None) in LOST_A_RACE


def may_read_old_rows(using: str) -> bool:
    """Under MySQL's REPEATABLE READ, a plain read can give an old row even after it is locked."""
    connection: Any = connections[using]
    return connection.vendor == "mysql" and connection.isolation_level in (None, "repeatable read")
