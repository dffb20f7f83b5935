"""The reads that transitions are decided on. None of them waits for another transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import connections, router
from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.db.models import Q
from django.db.models.sql import Query

from . import states
from .clock import Now
from .fields import read_time
from .holds import Hold
from .models import LoanInvoiceLock, LoanLockHistory, Outcome
from .prepared import Builder, Param, Statement
from .states import HELD, VERSION, classic, flag, ours

# A row's version, whether it is held, and whether that hold may be taken over.
State = tuple[int, bool, bool]


def database() -> Connection:
    """Where the locks are written. They are read there too: a replica's answer is too old."""
    return connections[router.db_for_write(LoanInvoiceLock)]


@Statement
def _survey(sql: Builder, lock: str) -> str:
    columns = ("loan_id", VERSION, flag(HELD), flag(states.takeable()))
    return sql.select(sql.rows(), *columns, lock=lock)


def survey(connection: Connection, ids: Sequence[str]) -> dict[str, State]:
    """The committed state of those loans that have a row."""
    return {row[0]: row[1:] for row in _survey(connection, ids, "").rows}


def pin(connection: Connection, ids: Sequence[str]) -> dict[str, State]:
    """Lock, until the transaction ends, the rows that nobody else has locked."""
    rows = _survey(connection, ids, "FOR UPDATE SKIP LOCKED").rows
    pinned = {row[0]: row[1:] for row in rows}
    for guarded in _guards(connection):
        pinned = {key: state for key, state in pinned.items() if not (state[1] and key in guarded)}
    return pinned


def _guards(connection: Connection) -> list[frozenset[str]]:
    return vars(connection).setdefault("loanlocks_guards", [])


@contextmanager
def guarding(connection: Connection, ids: Sequence[str]) -> Iterator[None]:
    """Keep `pin` off these holds: a row lock does not stop its own connection."""
    _guards(connection).append(frozenset(ids))
    try:
        yield
    finally:
        _guards(connection).pop()


def hold_columns() -> tuple[Any, ...]:
    """Hold's fields, in order."""
    return (
        "loan_id",
        classic("lock_serial_no"),
        classic("lock_trade_code"),
        classic("lock_trade_description"),
        ours("locked_by", ""),
        VERSION,
        "lock_time",
        states.expiry(),
        flag(states.overdue()),
        flag(states.needs_attention()),
        ours("error", ""),
        ours("once", False),
        ours("api_user", ""),
        ours("grant_id", 0),
    )


@Statement
def _holds(sql: Builder) -> str:
    return sql.select(sql.rows().filter(HELD), *hold_columns())


def holds(connection: Connection, ids: Sequence[str]) -> dict[str, Hold]:
    """The current holds of those loans that have one."""
    found = {}
    for row in _holds(connection, ids).rows:
        values = list(row)
        for time in (6, 7):
            values[time] = read_time(row[time], connection.vendor)
        for boolean in (8, 9, 11):
            values[boolean] = bool(row[boolean])
        found[row[0]] = Hold(*values)
    return found


@Statement
def _completed(sql: Builder) -> str:
    same = Q(serial_no=Param("serial_no"), trade_code=Param("trade_code"), completed=True)
    return sql.select(sql.rows(LoanLockHistory).filter(same), "loan_id")


def completed(
    connection: Connection, ids: Sequence[str], trade_code: str, serial_no: str
) -> set[str]:
    rows = _completed(connection, ids, trade_code=trade_code, serial_no=serial_no).rows
    return {row[0] for row in rows}


@Statement
def _released(sql: Builder) -> str:
    by_owner = Q(outcome__in=[Outcome.COMPLETED.value, Outcome.FAILED.value])
    rows = sql.rows(LoanLockHistory).filter(
        by_owner, serial_no=Param("serial_no"), grant_id=Param("grant_id")
    )
    return sql.select(rows, "loan_id")


def released(connection: Connection, ids: Sequence[str], serial_no: str, grant_id: int) -> set[str]:
    """Those loans on which the owner has ended this grant."""
    return {
        row[0] for row in _released(connection, ids, serial_no=serial_no, grant_id=grant_id).rows
    }


def now(connection: Connection) -> datetime:
    query = Query(None)
    query.add_annotation(Now(), "now")
    return next(query.get_compiler(connection=connection).results_iter())[0]
