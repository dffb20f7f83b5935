"""Holds and their history, read where they are written: a replica's answer is too old."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from django.db import connections, router
from django.db.models import Case, F, Q, QuerySet, When

from ..arguments import default_lease
from ..fields import read_time
from ..models import LoanInvoiceLock, LoanLockHistory, Outcome
from ..values import Hold
from . import backends, states
from .backends import Backend
from .compiled import Builder, Param, Statement
from .statements import Condition
from .states import HELD, VERSION, classic, flag, ours, resumed

_TIMES = [field.name for field in fields(Hold) if field.type == datetime | None]
_FLAGS = [field.name for field in fields(Hold) if field.type is bool]


def database() -> Backend:
    """This thread's connection to the database that has the locks."""
    return backends.of(connections[router.db_for_write(LoanInvoiceLock)])


def _hold_columns() -> dict[str, Any]:
    """Hold's fields, in order."""
    return {
        "loan_id": "loan_id",
        "serial_no": classic("lock_serial_no"),
        "trade_code": classic("lock_trade_code"),
        "description": classic("lock_trade_description"),
        "locked_by": ours("locked_by", ""),
        "version": VERSION,
        "locked_at": "lock_time",
        "expires_at": states.deadline(),
        "overdue": flag(states.overdue()),
        "needs_attention": flag(states.needs_attention()),
        "error": ours("error", ""),
        "once": ours("once", False),
        "waiting": flag(states.waiting()),
        "origin": ours("origin", ""),
        "resumed_by": resumed("resumed_by", ""),
        "last_error": resumed("last_error", ""),
        "reconcile": ours("reconcile", ""),
        "reconcile_tries": resumed("reconcile_tries", 0),
        "reconcile_at": resumed("reconcile_at"),
        "reconcile_until": ours("reconcile_until"),
        "attended": flag(states.attended()),
        "may_reconcile": flag(states.may_reconcile()),
        "due_to_reconcile": flag(states.due_to_reconcile()),
        "first_version": Case(When(states.RESUMED, then=F("first_version")), default=VERSION),
        "lease": ours("lease", default_lease()),
        "keep": ours("keep", False),
        "keep_alive": ours("keep_alive"),
        "api_user": ours("api_user", ""),
        "grant_id": ours("grant_id", 0),
    }


def _as_holds(db: Backend, rows: Sequence[Any]) -> dict[str, Hold]:
    found = {}
    for row in rows:
        values = dict(zip(Hold.__match_args__, row, strict=True))
        values.update((name, read_time(values[name], db.connection)) for name in _TIMES)
        values.update((name, bool(values[name])) for name in _FLAGS)
        found[values["loan_id"]] = Hold(**values)
    return found


@Statement
def _holds(sql: Builder) -> str:
    return sql.select(sql.rows().filter(HELD), *_hold_columns().values())


def holds(db: Backend, ids: Sequence[str]) -> dict[str, Hold]:
    """The current holds of those loans that have one."""
    return _as_holds(db, db.run(lambda: _holds.rows(db, ids)))


@Statement
def _pinned_holds(sql: Builder, condition: Condition) -> str:
    return sql.pin(sql.rows().filter(condition()), *_hold_columns().values())


def pin_holds(db: Backend, ids: Sequence[str], condition: Condition) -> dict[str, Hold]:
    """Pin the holds that meet the condition, but for those in this connection's own guards."""
    return _as_holds(db, _pinned_holds.rows(db, db.unguarded(ids), condition))


@Statement
def _endings(sql: Builder) -> str:
    same = Q(serial_no=Param("serial_no"), grant_id=Param("grant_id"))
    return sql.select(sql.rows(LoanLockHistory).filter(same), "loan_id", "outcome")


def endings(db: Backend, ids: Sequence[str], serial_no: str, grant_id: int) -> dict[str, Outcome]:
    """How this grant's hold ended on each loan where it has."""
    rows = db.run(lambda: _endings.rows(db, ids, serial_no=serial_no, grant_id=grant_id))
    return {key: Outcome(outcome) for key, outcome in rows}


def history(db: Backend, loan_id: str) -> QuerySet:
    """The loan's ended holds, oldest first, with each correction in place of what it corrects."""
    rows = LoanLockHistory.objects.using(db.alias).filter(loan_id=loan_id, superseded=False)
    return rows.order_by("version", "pk")


def now(db: Backend) -> datetime:
    time = read_time(db.run(lambda: db.query(f"SELECT {db.now}"))[0][0], db.connection)
    assert time is not None
    return time
