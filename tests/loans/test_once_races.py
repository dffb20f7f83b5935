"""A `once` trade reads the history before it writes, and others act in between."""

import pytest
from django.db import connection, transaction

from loanlocks import locks, reads
from loanlocks.exceptions import AlreadyCompleted, LockHeld
from loanlocks.models import LoanLockHistory
from tests.actors import together
from tests.testapp.models import Counter

from .helpers import STATES, after, prepare, sql, take


@STATES
def test_of_sixteen_deliveries_of_a_once_trade_one_runs(state):
    prepare(state)
    results = together(lambda key: take(key, "ONCE", serial_no="S").release(), ["L1"] * 16)
    assert sum(isinstance(result, LockHeld | AlreadyCompleted) for result in results) == 15
    assert LoanLockHistory.objects.filter(serial_no="S").count() == 1
    assert locks.holder("L1") is None


@pytest.mark.parametrize("state", ["no row", "free"])
def test_a_serial_that_completes_after_its_history_was_read_is_not_granted(
    other, monkeypatch, state
):
    prepare(state)

    def complete():
        other.do(lambda: take(trade_code="ONCE", serial_no="S").release())

    with after(monkeypatch, reads, "completed", complete), pytest.raises(AlreadyCompleted):
        take(trade_code="ONCE", serial_no="S")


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
        with pytest.raises(LockHeld):
            take(trade_code="ONCE", serial_no="S")
        Counter.objects.create()


@pytest.mark.parametrize("state", ["no row", "free"])
def test_another_trade_that_runs_after_the_history_was_read_only_delays_the_grant(
    other, monkeypatch, state
):
    prepare(state)
    with after(monkeypatch, reads, "completed", lambda: other.do(lambda: take().release())):
        lock = take(trade_code="ONCE", serial_no="S")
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
