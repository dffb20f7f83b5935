"""Real connections and processes against one another."""

from contextlib import ExitStack

import pytest
from django.db import connection, transaction

from loanlocks import contention, locks, reads, sweeping, taking
from loanlocks.exceptions import LockHeld, LockLost
from loanlocks.models import LoanInvoiceLock
from tests.actors import kill, script, together, until_blocked
from tests.servers import eventually
from tests.testapp.models import Counter

from .helpers import STATES, after, let_time_pass, outcomes, prepare, sql, take, take_many


@STATES
@pytest.mark.parametrize("in_transaction", [False, True])
def test_of_sixteen_connections_one_wins(state, in_transaction):
    prepare(state)
    results = together(transaction.atomic(take) if in_transaction else take, ["L1"] * 16)
    assert sorted(type(result).__name__ for result in results) == ["Lock"] + ["LockHeld"] * 15
    assert outcomes().count("expired") == (state == "overdue")


def test_sixteen_processes_never_lose_an_update_to_an_unprotected_counter():
    Counter.objects.create()
    source = """
from loanlocks import locks
from tests.testapp.models import Counter
print(flush=True); input()
for _ in range(10):
    with locks.acquire("L1", trade_code="TRANSFER", wait=120):
        Counter.objects.update(value=Counter.objects.get().value + 1)
"""
    with ExitStack() as stack:
        children = [stack.enter_context(script(source)) for _ in range(16)]
        for child in children:
            child.stdout.readline()
        for child in children:
            print(file=child.stdin, flush=True)
        assert [child.wait() for child in children] == [0] * 16
    assert Counter.objects.get().value == 160
    assert outcomes() == ["completed"] * 160


def test_a_killed_holder_is_taken_over_after_its_timeout_without_celery():
    source = """
from loanlocks import locks
with locks.acquire("L1", trade_code="TRANSFER", timeout=1):
    print(flush=True); input()
"""
    with script(source) as child:
        child.stdout.readline()
        kill(child)
    assert take(wait=30).version == 3
    assert outcomes() == ["expired"]


@pytest.fixture
def refusals(monkeypatch):
    """The attempts so far that found a loan held."""
    seen, attempt = [], taking._attempt

    def recording(*args):
        result = attempt(*args)
        seen.extend(result.held)
        return result

    monkeypatch.setattr(taking, "_attempt", recording)
    return seen


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_waiter_gets_the_lock_when_it_is_released(other, refusals, in_transaction):
    if in_transaction and connection.vendor == "sqlite":
        pytest.skip("a SQLite transaction keeps the holder from releasing")
    lock = take()
    waiter = other.start(transaction.atomic(take) if in_transaction else take, wait=30)
    eventually(lambda: refusals)
    lock.release()
    assert waiter.result().version > lock.version


def test_two_workers_locking_inside_atomic_both_count(actor, refusals):
    Counter.objects.create()
    a, b = actor(), actor()

    def add_one():
        with take(wait=30):
            Counter.objects.update(value=Counter.objects.get().value + 1)

    a.enter(transaction.atomic())
    a.do(add_one)  # released, but not committed
    second = b.start(transaction.atomic(add_one))
    eventually(second.running if connection.vendor == "sqlite" else lambda: refusals)
    a.commit()
    second.result()
    assert Counter.objects.get().value == 2


def test_a_refusal_leaves_the_callers_transaction_usable():
    take()
    with transaction.atomic():
        with pytest.raises(LockHeld):
            take()
        Counter.objects.create()
    assert Counter.objects.exists()


@pytest.mark.row_locks
@STATES
@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("commits", [False, True])
def test_an_uncommitted_holder_refuses_others_without_a_hang(other, state, in_transaction, commits):
    prepare(state)
    other.enter(transaction.atomic())
    theirs = other.do(take)
    with transaction.atomic() if in_transaction else ExitStack():
        with pytest.raises(LockHeld) as refusal:
            take()
        assert refusal.value.holder is None or state == "overdue"
        assert locks.sweep() == 0
    if commits:
        other.commit()
        assert locks.holder("L1").serial_no == theirs.serial_no
    else:
        other.roll_back()
        assert take().serial_no == locks.holder("L1").serial_no


@pytest.mark.row_locks
def test_the_callers_own_lock_timeout_is_left_as_it_was():
    show = (
        "SHOW lock_timeout"
        if connection.vendor == "postgresql"
        else "SELECT @@innodb_lock_wait_timeout"
    )
    before = sql(show)
    take("alone")
    with transaction.atomic():
        take()
        assert sql(show) == before


@pytest.mark.row_locks
def test_a_refused_transaction_does_not_hold_up_the_holder(other):
    lock = take()
    other.enter(transaction.atomic())
    with pytest.raises(LockHeld):
        other.do(take)
    lock.release()
    assert outcomes() == ["completed"]


@pytest.mark.row_locks
def test_nothing_lands_between_a_guards_check_and_its_commit(other):
    lock = take()
    take("L2")
    let_time_pass()
    other.enter(lock.guard())
    with pytest.raises(LockHeld):
        take()
    with pytest.raises(LockHeld):
        locks.force_release("L1", version=lock.version, by="staff", reason="stuck")
    assert locks.sweep() == 1
    assert list(take_many(["L1", "L2"], skip_held=True).skipped) == ["L1"]
    other.do(lock.release)
    other.commit()
    assert outcomes() == ["completed"]


def test_a_guard_behind_an_uncommitted_takeover_writes_nothing(actor):
    lock = take()
    let_time_pass()
    taker, holder = actor(), actor()
    taker.enter(transaction.atomic())
    taker.do(take)

    def write():
        with lock.guard():
            Counter.objects.create()

    writing = holder.start(write)
    until_blocked(writing)
    taker.commit()
    assert isinstance(writing.exception(), LockLost)
    assert not Counter.objects.exists()


@pytest.mark.row_locks
def test_a_stale_handle_does_not_wait_for_the_new_holders_guard(other):
    stale = take()
    let_time_pass()
    other.enter(take().guard())
    for verb in (stale.release, stale.renew, stale.guard().__enter__):
        with pytest.raises(LockLost):
            verb()


@pytest.mark.row_locks
def test_a_release_waits_for_a_takeover_that_then_rolls_back(actor):
    lock = take()
    let_time_pass()
    taker, holder = actor(), actor()
    taker.enter(transaction.atomic())
    taker.do(take)
    releasing = holder.start(lock.release)
    until_blocked(releasing)
    taker.roll_back()
    releasing.result()
    assert outcomes() == ["completed"]


def test_a_renewal_that_lands_after_the_contender_has_looked_wins(other, monkeypatch):
    lock = take()
    let_time_pass()
    with after(monkeypatch, reads, "survey", lambda: other.do(lock.renew)), pytest.raises(LockHeld):
        take()
    assert outcomes() == []


def test_a_takeover_during_the_sweep_does_not_make_it_miss_another_hold(other, monkeypatch):
    take_many(["L1", "L2", "L3"])
    let_time_pass()
    expire = sweeping._expire

    def overtaken(connection, ids):
        monkeypatch.setattr(sweeping, "_expire", expire)
        other.do(lambda: take(ids[0]))
        return expire(connection, ids)

    monkeypatch.setattr(sweeping, "BATCH", 2)
    monkeypatch.setattr(sweeping, "_expire", overtaken)
    assert locks.sweep() == 2
    assert not LoanInvoiceLock.objects.overdue().exists()


@pytest.mark.row_locks
def test_a_release_that_is_a_deadlocks_victim_is_retried(actor, monkeypatch):
    batch = take_many(["L1", "L2"])
    rival, holder = actor(), actor()
    codes = []
    code_of = contention._code
    monkeypatch.setattr(contention, "_code", lambda e: codes.append(code_of(e)) or codes[-1])

    def lock_row(loan_id):
        return list(LoanInvoiceLock.objects.select_for_update().filter(pk=loan_id))

    rival.enter(transaction.atomic())
    # MariaDB rolls back the transaction that has done less; PostgreSQL the one that waited first.
    rival.do(Counter.objects.bulk_create, [Counter() for _ in range(100)])
    rival.do(lock_row, "L2")
    releasing = holder.start(batch.release)
    until_blocked(releasing)
    rival.do(lock_row, "L1")
    rival.commit()
    releasing.result()
    assert set(codes) & {"40P01", 1213}
    assert outcomes("L1") == outcomes("L2") == ["completed"]
    assert not LoanInvoiceLock.objects.held().exists()


@pytest.mark.parametrize("exists", [False, True])
def test_overlapping_batches_neither_deadlock_nor_share_a_loan(exists):
    ids = [f"L{number}" for number in range(60)]
    if exists:
        take_many(ids).release()
    Counter.objects.create()

    def add_one(order):
        with take_many(order, wait=120):
            Counter.objects.update(value=Counter.objects.get().value + 1)

    assert together(add_one, [ids, ids[::-1], ids[20:], ids[40::-1]] * 2) == [None] * 8
    assert Counter.objects.get().value == 8


@pytest.mark.row_locks
def test_a_batch_tells_uncommitted_new_rows_from_free_loans(other):
    other.enter(transaction.atomic())
    other.do(take_many, [17, 150])
    with pytest.raises(LockHeld) as refusal:
        take_many(range(300))
    assert refusal.value.holders == {17: None, 150: None}
    assert not LoanInvoiceLock.objects.exists()
    batch = take_many(range(300), skip_held=True)
    assert (len(batch), set(batch.skipped)) == (298, {17, 150})


@pytest.mark.row_locks
def test_a_batch_is_not_held_up_by_a_guard_on_another_loan(other, actor):
    # Most of the table, so that the database would rather scan it.
    ids = [f"L{number}" for number in range(3, 300)]
    take_many(ids).release()
    other.enter(take("L2").guard())

    def run_batch():
        if connection.vendor == "mysql":  # where a scan locks every row that it meets
            sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            sql("ANALYZE TABLE {table}")
        with take_many(ids) as batch, batch.guard():
            batch.renew()

    actor().do(run_batch)
    assert outcomes("L3") == ["completed"] * 2
