"""Every read and write of a lock row, named, as ORM expressions guarded by F("lock_version").

A condition says which holds a transition applies to, and a change what it makes of them. Both are
functions, so that a statement is compiled once for each pair.
"""

from collections.abc import Callable
from typing import Any

from django.db.models import BigIntegerField, Case, CharField, F, Q, TextField, Value, When
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Exact

from ..models import LoanInvoiceLock, LoanLockHistory
from . import states
from .clock import Later, Now
from .compiled import Builder, Param, Sql, Statement
from .states import HELD, OURS, VERSION, classic, flag

Condition = Callable[[], Q]
Change = Callable[[], dict[str, Any]]

NEXT_VERSION = VERSION + 1
LEASE_COLUMNS = (
    "loan_id",
    "lock_version",
    Cast("lock_time", TextField()),
    Cast("expire_time", TextField()),
)


# Conditions


def owned() -> Q:
    """Still at the version that this grant wrote."""
    return Q(lock_status=states.LOCKED, terms_version=F("lock_version"), grant_id=Param("grant_id"))


def owned_and_not_kept() -> Q:
    return owned() & Q(keep=False)


def at_version() -> Q:
    return HELD & Q(Exact(VERSION, Param("version")))


def unsettled_at_version() -> Q:
    return at_version() & states.unsettled()


def free() -> Q:
    return ~HELD


def kept_alive() -> Q:
    return HELD & OURS & Q(alive_until__isnull=False, expire_time__gt=Now())


# Changes. MySQL's assignments each see the earlier ones, so the version and status come last.


def granted() -> dict[str, Any]:
    copied = ("lease", "locked_by", "origin", "api_user", "once", "keep", "keep_alive", "reconcile")
    return {
        "grant_id": Param("grant_id"),
        "lock_serial_no": Param("serial_no"),
        "lock_trade_code": Param("trade_code"),
        "lock_trade_description": Param("description"),
        **{name: Param(name) for name in copied},
        "lock_time": Now(),
        "update_time": Now(),
        "expire_time": Later(Now(), Param("lease")),
        "alive_until": Later(Now(), Param("keep_alive")),
        "reconcile_until": Later(Now(), Param("reconcile_for")),
        "error": Value(""),
        "phase": Value(states.WORKING),
        "terms_version": NEXT_VERSION,
        "lock_version": NEXT_VERSION,
        "lock_status": Value(states.LOCKED),
    }


def freed() -> dict[str, Any]:
    return {
        "expire_time": None,
        "update_time": Now(),
        "lock_version": NEXT_VERSION,
        "lock_status": Value(states.FREE),
    }


def alive() -> dict[str, Any]:
    """A sign of life, which also takes back the sweep's guess that the owner had gone."""
    guessed_gone = Q(phase=states.LEFT, error="")
    return {
        "alive_until": Case(When(alive_until__isnull=False, then=Later(Now(), F("keep_alive")))),
        "phase": Case(When(guessed_gone, then=Value(states.WORKING)), default=F("phase")),
        "update_time": Now(),
    }


def _new_deadline() -> Later:
    return Later(Now(), Coalesce(Param("lease"), F("lease"), output_field=BigIntegerField()))


def renewed() -> dict[str, Any]:
    return alive() | {"expire_time": _new_deadline()}


def guarded() -> dict[str, Any]:
    # Once guarded work has committed, a `once` trade cannot be assumed not to have happened.
    return {"keep": flag(Q(keep=True) | Q(once=True)), "update_time": Now()}


def handed_off() -> dict[str, Any]:
    return {
        "expire_time": _new_deadline(),
        "alive_until": None,
        "keep": Value(True),
        "phase": Value(states.WAITING),
        "update_time": Now(),
    }


def kept() -> dict[str, Any]:
    first_error = Case(
        When(error="", then=Param("error")), default="error", output_field=CharField()
    )
    return {
        "error": first_error,
        "last_error": Param("error"),
        "alive_until": None,
        "phase": Value(states.LEFT),
        "update_time": Now(),
    }


def abandoned() -> dict[str, Any]:
    return {"phase": Value(states.LEFT), "update_time": Now()}


def resumed() -> dict[str, Any]:
    # All but the deadlines come from the hold as it was read, at the version that is replaced.
    copied = (
        *("grant_id", "lease", "locked_by", "origin", "api_user", "once", "keep", "keep_alive"),
        *("reconcile", "error", "last_error", "first_version", "resumed_by", "reconcile_tries"),
    )
    return {
        **{name: Param(name) for name in copied},
        "expire_time": Later(Now(), Param("lease")),
        "alive_until": Later(Now(), Param("keep_alive")),
        "reconcile_until": states.ours("reconcile_until"),
        "reconcile_at": Coalesce(Later(Now(), Param("pause")), states.resumed("reconcile_at")),
        "phase": Value(states.WORKING),
        "update_time": Now(),
        "resumed_version": NEXT_VERSION,
        "terms_version": NEXT_VERSION,
        "lock_version": NEXT_VERSION,
    }


def seen() -> dict[str, Any]:
    return {
        "seen_version": VERSION,
        "seen_lock_time": F("lock_time"),
        "seen_at": Now(),
        "lock_time": F("lock_time"),  # or MySQL may stamp a TIMESTAMP column with the time of day
    }


# Finding and pinning rows


@Statement
def meeting(sql: Builder, condition: Condition) -> str:
    return sql.select(sql.rows().filter(condition()), "loan_id", "grant_id")


@Statement
def pin(sql: Builder, condition: Condition) -> str:
    return sql.pin(sql.rows().filter(condition()), "loan_id", VERSION)


@Statement
def pin_and_test(sql: Builder, condition: Condition) -> str:
    return sql.pin(sql.rows(), "loan_id", flag(condition()))


@Statement
def leases(sql: Builder) -> str:
    """Of rows that this transaction has pinned."""
    return sql.pin(sql.rows(), *LEASE_COLUMNS)


@Statement
def owned_leases(sql: Builder) -> str:
    return sql.select(sql.rows().filter(owned()), *LEASE_COLUMNS)


# Granting


def _completed(sql: Builder, per_loan: bool) -> str:
    same = Q(trade_code=Param("trade_code"), completed=True, superseded=False)
    if not per_loan:
        same &= Q(serial_no=Param("serial_no"))
    # A trade that has completed is shown as a row whose version is NULL.
    nothing = Value(None, BigIntegerField())
    return sql.select(sql.rows(LoanLockHistory).filter(same), "loan_id", nothing, Value(0))


@Statement
def survey(sql: Builder, once: bool, per_loan: bool) -> str:
    """Each loan's version and `Found`, and the `once` history, all from one snapshot."""
    found = Case(
        When(~HELD, then=0),
        When(owned(), then=1),
        When(states.takeable(), then=2),
        When(states.unseen(), then=3),
        default=4,
    )
    rows = sql.select(sql.rows(), "loan_id", VERSION, found)
    return f"{rows} UNION ALL {_completed(sql, per_loan)}" if once else rows


@Statement
def versions(sql: Builder, per_loan: bool) -> str:
    """`survey` without `Found`, which takes the server as long to parse as the rest to run."""
    rows = sql.select(sql.rows(), "loan_id", VERSION, Value(0))
    return f"{rows} UNION ALL {_completed(sql, per_loan)}"


@Statement
def create(sql: Builder) -> str:
    """Make a free row for each loan that has none."""
    row = {
        "lock_status": Value(states.FREE),
        "lock_version": Value(0),
        "create_time": Now(),
        "update_time": Now(),
    }
    values = ", ".join(map(sql.text, row.values()))
    source = f"VALUES (%(id)s, {values})"
    if sql.many:
        source = f"SELECT value, {values} FROM {sql.db.id_table} WHERE TRUE"
    return f"{sql.insert(LoanInvoiceLock, ['loan_id', *row], source)} {sql.db.keep_existing}"


@Statement
def grant_one(sql: Builder, once: bool, per_loan: bool) -> str:
    """Grant one loan in one statement, if it is free or has no row.

    `once` is safe only if the row is still at the version that was read with the history. Where
    the statement cannot read both itself, the caller has, and passes the version.
    """
    change = granted()
    first = change | {"terms_version": Value(1), "lock_version": Value(1), "create_time": Now()}
    values = ", ".join([sql.db.impatient_id, *map(sql.text, first.values())])
    source, condition = f"VALUES ({values})", free()
    if once and sql.db.upserts_read_one_snapshot:
        source = f"SELECT {values} WHERE NOT EXISTS ({_completed(sql, per_loan)})"
        condition &= Q(Exact(VERSION, Sql(f"({sql.select(sql.rows(), VERSION)})")))
    elif once:
        condition &= Q(Exact(VERSION, Param("version")))
    assignments = {
        column: sql.db.inserted.format(column) if value is first[column] else sql.text(value)
        for column, value in change.items()
    }
    insert = sql.insert(LoanInvoiceLock, ["loan_id", *first], source)
    upsert = f"{insert} {sql.db.update_existing(assignments, sql.text(condition))}"
    if sql.db.inserts_return_rows:
        return sql.returning(upsert, flag(owned()), *LEASE_COLUMNS)
    return upsert


# Changing a hold


@Statement
def update_pinned(sql: Builder, change: Change) -> str:
    update = sql.update(sql.rows(), change())
    return sql.returning(update, *LEASE_COLUMNS) if sql.db.updates_return_rows else update


@Statement
def pin_and_update(sql: Builder, condition: Condition, change: Change, guarding: bool) -> str:
    """Both in one statement, where an UPDATE can return rows."""
    pinned = sql.pin(sql.rows().filter(condition()), "loan_id")
    update = sql.update(LoanInvoiceLock.objects.all(), change())
    update += f" WHERE {sql.db.among_selected.format('loan_id', pinned)}"
    return sql.returning(update, *LEASE_COLUMNS, *([sql.db.limit_idling] if guarding else []))


# Ending a hold


def _record(sql: Builder, condition: Condition) -> str:
    def ours(column: str, otherwise: Any) -> Any:
        certainly_ours = condition in (owned, owned_and_not_kept)  # and shorter to parse
        return column if certainly_ours else states.ours(column, otherwise)

    row = {
        "loan_id": "loan_id",
        "serial_no": classic("lock_serial_no"),
        "trade_code": classic("lock_trade_code"),
        "description": classic("lock_trade_description"),
        "version": VERSION,
        "grant_id": ours("grant_id", 0),
        "locked_by": ours("locked_by", ""),
        "origin": ours("origin", ""),
        "settled_by": states.resumed("resumed_by", ""),
        "locked_at": "lock_time",
        "ended_at": Now(),
        "once": ours("once", False),
        "error": Coalesce(Param("error"), ours("error", ""), output_field=CharField()),
        **{name: Param(name) for name in ("outcome", "completed", "forced_by", "reason")},
    }
    return sql.insert(LoanLockHistory, row, sql.pin(sql.rows().filter(condition()), *row.values()))


@Statement
def record(sql: Builder, condition: Condition) -> str:
    """Pin the holds that meet the condition, and write their history."""
    return _record(sql, condition)


@Statement
def free_pinned(sql: Builder) -> str:
    return sql.update(sql.rows(), freed())


@Statement
def record_and_free(sql: Builder, condition: Condition, guarding: bool) -> str:
    """Both in one statement, where one can write to two tables."""
    recorded = sql.returning(_record(sql, condition), "loan_id")
    update = sql.update(LoanInvoiceLock.objects.all(), freed())
    update += f" WHERE {sql.db.among_selected.format('loan_id', 'TABLE recorded')}"
    both = f"WITH recorded AS ({recorded}) {update}"
    return sql.returning(both, "loan_id", *([sql.db.limit_idling] if guarding else []))
