"""Every write to a lock row. Each is conditional, and returns the loans that it changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.db.models import (
    BigIntegerField,
    Case,
    CharField,
    F,
    Q,
    QuerySet,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Exact

from . import contention, states
from .clock import Later, Now
from .models import LoanInvoiceLock, LoanLockHistory, Outcome
from .prepared import TABLE, Builder, Param, Result, Statement
from .states import FREE, HELD, LOCKED, OURS, VERSION, classic, flag, ours
from .terms import Terms

Condition = Callable[[], Q]
Values = Callable[[], dict[str, Any]]

# A hold's loan, version, start, expiry and grant. The times are text, parsed only if asked for.
Lease = tuple[str, int, str | None, str | None, int]
LEASE = (
    "loan_id",
    "lock_version",
    Cast("lock_time", TextField()),
    Cast("expire_time", TextField()),
    "grant_id",
)

NEXT_VERSION = VERSION + 1


def owned() -> Q:
    """Still at the version that this grant wrote."""
    return HELD & OURS & Q(grant_id=Param("grant_id"))


def owned_and_not_kept() -> Q:
    return owned() & Q(keep=False)


def at_version() -> Q:
    return HELD & Q(Exact(VERSION, Param("version")))


def free() -> Q:
    return ~HELD


def free_as_read() -> Q:
    # MySQL tests this again for each column, also after the grant has raised the version.
    return ~HELD & (Q(Exact(VERSION, Param("version"))) | Q(grant_id=Param("grant_id")))


_TERMS = {
    "lock_serial_no": Param("serial_no"),
    "lock_trade_code": Param("trade_code"),
    "lock_trade_description": Param("description"),
    "lock_time": Now(),
    "update_time": Now(),
    "expire_time": Later(Now(), Param("lease")),
    "error": Value(""),
    **{
        name: Param(name) for name in ("grant_id", "lease", "locked_by", "api_user", "once", "keep")
    },
}
_LOCKED = Value(LOCKED)
# In this order, because each of MySQL's assignments sees the earlier ones.
_GRANT = {
    **_TERMS,
    "terms_version": NEXT_VERSION,
    "lock_version": NEXT_VERSION,
    "lock_status": _LOCKED,
}
_FIRST_GRANT = {**_GRANT, "terms_version": Value(1), "lock_version": Value(1), "create_time": Now()}


@Statement
def _take_pinned(sql: Builder) -> str:
    return sql.returning(sql.update(sql.rows().filter(~HELD), _GRANT), LEASE)


@Statement
def _take_new(sql: Builder) -> str:
    return sql.returning(sql.insert_missing(_FIRST_GRANT), LEASE)


@Statement
def _take_free_or_new(sql: Builder, condition: Condition) -> str:
    return sql.returning(sql.upsert(_FIRST_GRANT, condition(), _GRANT), LEASE)


def take_pinned(connection: Connection, ids: Sequence[str], terms: Terms) -> list[Lease]:
    """Grant those that are free, of rows that this transaction has pinned."""
    return _leases(
        connection, ids, _take_pinned(connection, ids, **terms._asdict()), terms.grant_id
    )


def take_new(connection: Connection, ids: Sequence[str], terms: Terms) -> list[Lease]:
    """Grant those that have no row yet. Raises Busy."""
    with contention.impatiently(connection):
        result = _take_new(connection, ids, **terms._asdict())
    return _leases(connection, ids, result, terms.grant_id)


def take_free_or_new(
    connection: Connection, ids: Sequence[str], condition: Condition, terms: Terms, **params: Any
) -> list[Lease]:
    """Both at once. It locks a held row too, so it is not for use in a transaction."""
    try:
        with contention.impatiently(connection):
            result = _take_free_or_new(connection, ids, condition, **terms._asdict(), **params)
    except contention.Busy:
        return []
    return _leases(connection, ids, result, terms.grant_id)


@Statement
def _owned_leases(sql: Builder) -> str:
    return sql.select(sql.rows().filter(owned()), *LEASE)


@Statement
def _matching(sql: Builder, condition: Condition, lock: str) -> str:
    return sql.select(sql.rows().filter(condition()), "loan_id", lock=lock)


def _ids(result: Result) -> list[str]:
    return [row[0] for row in result.rows]


def _leases(
    connection: Connection, ids: Sequence[str], result: Result, grant_id: int
) -> list[Lease]:
    if result.changed and not result.returned:
        return _owned_leases(connection, ids, grant_id=grant_id).rows
    # MariaDB also returns the rows that an insert met and left alone.
    return [row for row in result.rows if row[4] == grant_id]


def _worth_waiting_for(
    connection: Connection, ids: Sequence[str], condition: Condition, params: dict[str, Any]
) -> Sequence[str]:
    # MySQL waits for a row before it tests it, so a stale handle would wait for the new holder.
    if connection.vendor == "mysql":
        return _ids(_matching(connection, ids, condition, "", **params))
    return ids


def renewed() -> dict[str, Any]:
    lease = Coalesce(Param("lease"), F("lease"), output_field=BigIntegerField())
    return {"expire_time": Later(Now(), lease), "update_time": Now()}


def guarded() -> dict[str, Any]:
    # Once guarded work has committed, a `once` trade cannot be assumed not to have happened.
    return {"keep": flag(Q(keep=True) | Q(once=True)), "update_time": Now()}


def kept() -> dict[str, Any]:
    return {"error": Param("error"), "update_time": Now()}


def resumed() -> dict[str, Any]:
    lease = ours("lease", states.default_lease())
    return {
        "expire_time": Later(Now(), lease),
        "lease": lease,
        "locked_by": ours("locked_by", ""),
        "once": ours("once", False),
        "keep": ours("keep", False),
        "api_user": Value(""),
        "error": Value(""),
        "grant_id": Param("grant_id"),
        "update_time": Now(),
        "terms_version": NEXT_VERSION,
        "lock_version": NEXT_VERSION,
    }


@Statement
def _amend(sql: Builder, condition: Condition, values: Values) -> str:
    return sql.returning(sql.update(sql.rows().filter(condition()), values()), LEASE)


def amend(
    connection: Connection, ids: Sequence[str], condition: Condition, values: Values, **params: Any
) -> list[Lease]:
    """Update the holds that meet the condition, which stay held under `grant_id`."""
    ids = _worth_waiting_for(connection, ids, condition, params)
    result = contention.retry_deadlocks(
        connection, lambda: _amend(connection, ids, condition, values, **params)
    )
    return _leases(connection, ids, result, params["grant_id"])


def _free(sql: Builder, condition: Condition) -> str:
    values = {
        "lock_status": Value(FREE),
        "expire_time": None,
        "update_time": Now(),
        "lock_version": NEXT_VERSION,
    }
    return sql.update(sql.rows().filter(condition()), values)


def _history(sql: Builder, freed: QuerySet, condition: Condition) -> str:
    """Records the holds that these rows had until this transaction freed them."""
    version = F("lock_version") - 1

    def was(column: str, otherwise: Any) -> Any:
        if condition in (owned, owned_and_not_kept):  # certainly ours, and shorter to parse
            return F(column)
        return Case(When(terms_version=version, then=F(column)), default=Value(otherwise))

    row = {
        "loan_id": "loan_id",
        "serial_no": classic("lock_serial_no"),
        "trade_code": classic("lock_trade_code"),
        "description": classic("lock_trade_description"),
        "version": version,
        "grant_id": was("grant_id", 0),
        "locked_by": was("locked_by", ""),
        "locked_at": "lock_time",
        "ended_at": "update_time",
        "once": was("once", False),
        "error": Coalesce(Param("error"), was("error", ""), output_field=CharField()),
        **{name: Param(name) for name in ("outcome", "completed", "forced_by", "reason")},
    }
    return sql.insert(LoanLockHistory, row, sql.select(freed, *row.values()))


@Statement
def _free_and_record(sql: Builder, condition: Condition) -> str:
    # Named like the table, the freed rows are what the history's SELECT reads.
    history = _history(sql, LoanInvoiceLock.objects.all(), condition)
    both = f"WITH {TABLE} AS ({_free(sql, condition)} RETURNING *) {history}"
    return sql.returning(both, ["loan_id"]) if sql.many else both


@Statement
def _free_and_record_block(sql: Builder, condition: Condition) -> str:
    """MariaDB runs a whole transaction in one round trip."""
    return (
        "BEGIN NOT ATOMIC DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END; "
        f"START TRANSACTION; {contention.impatient_prefix(sql.connection)}{_free(sql, condition)}; "
        f"IF ROW_COUNT() > 0 THEN {_history(sql, sql.rows(), condition)}; END IF; COMMIT; END"
    )


@Statement
def _free_only(sql: Builder, condition: Condition) -> str:
    return sql.returning(_free(sql, condition), ["loan_id"])


@Statement
def _record(sql: Builder, condition: Condition) -> str:
    return _history(sql, sql.rows(), condition)


def end(
    connection: Connection,
    ids: Sequence[str],
    condition: Condition,
    outcome: Outcome,
    **details: Any,
) -> list[str]:
    """Free the holds that meet the condition, and write their history in the same transaction."""
    completed = {Outcome.COMPLETED: True, Outcome.FAILED: False}.get(outcome)
    params = {"completed": completed, "error": None, "forced_by": "", "reason": "", **details}
    params["outcome"] = outcome.value
    vendor_end = _ENDINGS[connection.vendor]
    return contention.retry_deadlocks(
        connection, lambda: vendor_end(connection, ids, condition, params)
    )


def _end_postgresql(
    connection: Connection, ids: Sequence[str], condition: Condition, params: dict[str, Any]
) -> list[str]:
    if len(ids) == 1:
        return list(ids) if _free_and_record(connection, ids, condition, **params).changed else []
    with transaction.atomic(connection.alias):
        return _ids(_free_and_record(connection, ids, condition, **params))


def _end_sqlite(
    connection: Connection, ids: Sequence[str], condition: Condition, params: dict[str, Any]
) -> list[str]:
    with transaction.atomic(connection.alias):
        ended = _ids(_free_only(connection, ids, condition, **params))
        _record(connection, ended, condition, **params)
    return ended


def _end_mysql(
    connection: Connection, ids: Sequence[str], condition: Condition, params: dict[str, Any]
) -> list[str]:
    if len(ids) == 1 and contention.impatient_prefix(connection) and connection.get_autocommit():
        with suppress(contention.Busy), contention.busy_errors():
            changed = _free_and_record_block(connection, ids, condition, **params).changed
            return list(ids) if changed else []
    # It cannot say which rows an UPDATE changed, so they are pinned first.
    with transaction.atomic(connection.alias):
        ended = _ids(_matching(connection, ids, condition, "FOR UPDATE SKIP LOCKED", **params))
        rest = _worth_waiting_for(connection, sorted({*ids} - {*ended}), condition, params)
        ended += _ids(_matching(connection, rest, condition, "FOR UPDATE", **params))
        _free_only(connection, ended, condition, **params)
        _record(connection, ended, condition, **params)
    return ended


_ENDINGS = {"postgresql": _end_postgresql, "sqlite": _end_sqlite, "mysql": _end_mysql}
