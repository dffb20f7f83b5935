"""A `once` trade reads the history before it writes, and others act in between."""

import time

import pytest
from django.db import connection, transaction

from loanlocks import locks
from loanlocks.engine.waiting import GRACE
from loanlocks.exceptions import AlreadyCompleted, LockHeld
from loanlocks.models import LoanLockHistory
from tests.actors import together, until_blocked
from tests.testapp.models import Counter

from .helpers import STATES, after, only_on, outcomes, prepare, sql, take, take_many


@STATES
def test_of_sixteen_deliveries_of_a_once_trade_one_runs(state):
    prepare(state)
    results = together(lambda key: take(key, "ONCE", serial_no="S").release(), ["L1"] * 16)
    assert sum(isinstance(result, LockHeld | AlreadyCompleted) for result in results) == 15
    assert LoanLockHistory.objects.filter(serial_no="S").count() == 1
    assert locks.holder("L1") is None


@pytest.mark.parametrize("state", ["no row", "free"])
@pytest.mark.parametrize("ids", [["L1"], ["L1", "L2"]])
def test_a_serial_that_completes_after_its_history_was_read_is_not_granted(other, state, ids):
    if len(ids) == 1 and connection.vendor != "mysql":
        pytest.skip("one statement reads the history and grants")
    prepare(state)

    def complete():
        other.do(lambda: take(trade_code="ONCE", serial_no="S").release())
        time.sleep(GRACE)  # however slow the first try is, there is a second

    with after("UNION ALL", complete), pytest.raises(AlreadyCompleted):
        take_many(ids, "ONCE", serial_no="S")


@only_on("postgresql")
@pytest.mark.parametrize("state", ["no row", "free"])
def test_a_serial_that_completes_during_the_granting_statement_is_not_granted(actor, state):
    prepare(state)
    gate, slow = actor(), actor()
    # The statement takes its snapshot, and then stops in this trigger until the gate opens.
    sql(
        "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM SET_CONFIG('lock_timeout', '0', TRUE); PERFORM PG_ADVISORY_XACT_LOCK(1); "
        "RETURN NEW; END $$; CREATE TRIGGER gate BEFORE INSERT ON {table} FOR EACH ROW "
        "WHEN (NEW.locked_by = 'slow') EXECUTE FUNCTION gate()"
    )
    try:
        gate.enter(transaction.atomic())
        gate.do(sql, "SELECT PG_ADVISORY_XACT_LOCK(1)")
        granting = slow.start(take, trade_code="ONCE", serial_no="S", locked_by="slow")
        until_blocked(granting)
        take(trade_code="ONCE", serial_no="S").release()
        gate.commit()
        assert isinstance(granting.exception(), AlreadyCompleted)
    finally:
        sql("DROP FUNCTION gate CASCADE")


def test_a_completed_trade_is_refused_even_if_somebody_has_deleted_its_row():
    take(trade_code="ONCE", serial_no="S").release()
    sql("DELETE FROM {table}")
    with pytest.raises(AlreadyCompleted):
        take(trade_code="ONCE", serial_no="S")


def test_of_sixteen_requests_for_one_loans_only_payout_one_runs():
    results = together(lambda serial: take("L1", "FIRST", serial_no=serial).release(), range(16))
    assert sum(isinstance(result, LockHeld | AlreadyCompleted) for result in results) == 15
    assert outcomes() == ["completed"]


@pytest.mark.row_locks
@pytest.mark.parametrize("state", ["no row", "free"])
def test_once_holds_under_repeatable_read(other, state):
    prepare(state)
    if connection.vendor == "mysql":
        sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    with transaction.atomic():
        if connection.vendor == "postgresql":
            sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert locks.holder("L1") is None  # fixes the snapshot
        other.do(lambda: take(trade_code="ONCE", serial_no="S").release())
        with pytest.raises((LockHeld, AlreadyCompleted)):
            take(trade_code="ONCE", serial_no="S")
        Counter.objects.create()


@pytest.mark.parametrize("state", ["no row", "free"])
def test_another_trade_that_runs_after_the_history_was_read_only_delays_the_grant(other, state):
    prepare(state)
    with after("UNION ALL", lambda: other.do(lambda: take().release())):
        lock, _ = take_many(["L1", "L2"], "ONCE", serial_no="S")
    assert locks.holder("L1").version == lock.version == (5 if state == "free" else 3)


@pytest.mark.row_locks
@STATES
def test_an_uncommitted_holder_refuses_a_once_trade_without_a_hang(other, state):
    prepare(state)
    other.enter(transaction.atomic())
    other.do(take)
    with pytest.raises(LockHeld):
        take(trade_code="ONCE", serial_no="S")
    other.roll_back()
    assert take(trade_code="ONCE", serial_no="S").serial_no == locks.holder("L1").serial_no
