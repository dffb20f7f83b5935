"""Real connections and processes against one another."""

from contextlib import ExitStack, suppress
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction

from loanlocks import locks
from loanlocks.engine import reads
from loanlocks.engine import sweep as sweeping
from loanlocks.exceptions import LockHeld, LockLost, TransactionConflict
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.actors import kill, script, together, until_blocked
from tests.servers import ISOLATION, eventually
from tests.testapp.models import Counter

from .helpers import (
    STATES,
    after,
    let_time_pass,
    long_guard_survives,
    only_on,
    outcomes,
    prepare,
    read_committed,
    sql,
    take,
    take_many,
)


def once_waiting(actor, call):
    if connection.vendor != "sqlite":
        return actor.start_waiting(call)
    future = actor.start(call)  # SQLite waits inside its BEGIN
    eventually(future.running)
    return future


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


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_waiter_gets_the_lock_when_it_is_released(other, in_transaction):
    if in_transaction and connection.vendor == "sqlite":
        pytest.skip("a SQLite transaction keeps the holder from releasing")
    if in_transaction and ISOLATION:
        pytest.skip("a transaction's snapshot never shows the release")
    lock = take()
    waiter = other.start_waiting(transaction.atomic(take) if in_transaction else take, wait=30)
    lock.release()
    assert waiter.result().version > lock.version


@read_committed("a transaction's snapshot never shows the release")
def test_two_workers_locking_inside_atomic_both_count(actor):
    Counter.objects.create()
    a, b = actor(), actor()

    def add_one():
        with take(wait=30):
            Counter.objects.update(value=Counter.objects.get().value + 1)

    a.enter(transaction.atomic())
    a.do(add_one)  # released, but not committed
    second = once_waiting(b, transaction.atomic(add_one))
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
        if not in_transaction or (connection.vendor, ISOLATION) != ("mysql", "serializable"):
            assert locks.sweep() == 0  # there, every read in a transaction waits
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
@long_guard_survives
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

    writing = once_waiting(holder, write)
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
    releasing = holder.start_waiting(lock.release)
    taker.roll_back()
    releasing.result()
    assert outcomes() == ["completed"]


def test_a_renewal_that_lands_after_the_contender_has_looked_wins(other):
    lock = take()
    let_time_pass()
    with after("THEN 2", lambda: other.do(lock.renew)), pytest.raises(LockHeld):
        take()
    assert outcomes() == []


def test_a_takeover_during_the_sweep_does_not_make_it_miss_another_hold(other, monkeypatch):
    for loan_id in ("L1", "L2", "L3"):
        take(loan_id)
        let_time_pass()
    monkeypatch.setattr(sweeping, "PAGE", 2)
    with after("LIMIT 2", lambda: other.do(take, "L1")):
        assert locks.sweep() == 2
    assert not LoanInvoiceLock.objects.overdue().exists()


@pytest.mark.row_locks
def test_a_release_does_not_deadlock_with_a_rival_that_locks_in_the_other_order(actor):
    batch = take_many(["L1", "L2"])
    rival, holder = actor(), actor()

    def lock_row(loan_id):
        return list(LoanInvoiceLock.objects.select_for_update().filter(pk=loan_id))

    rival.enter(transaction.atomic())
    rival.do(lock_row, "L2")
    releasing = holder.start_waiting(batch.release)
    with suppress(OperationalError):  # above READ COMMITTED, L1 has changed since its snapshot
        rival.do(lock_row, "L1")
    rival.roll_back()
    releasing.result()
    assert outcomes("L1") == outcomes("L2") == ["completed"]


@pytest.mark.row_locks
def test_a_release_that_is_a_deadlocks_victim_is_retried():
    def deadlock():
        if connection.vendor == "mysql":
            sql("SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213")
        sql("DO $$ BEGIN RAISE deadlock_detected; END $$")

    batch = take_many(range(5001))  # more than one statement takes
    with after("INSERT", deadlock):
        batch.release()
    assert LoanLockHistory.objects.count() == 5001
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
    assert not LoanInvoiceLock.objects.held().exists()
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


@pytest.mark.row_locks
@pytest.mark.parametrize("in_transaction", [False, True])
def test_skip_held_skips_no_free_loan_among_many_uncommitted_first_locks(other, in_transaction):
    theirs = range(7, 2000, 50)
    other.enter(transaction.atomic())
    other.do(take_many, theirs)
    # There the other transaction may also lock a gap between rows, as the guide says.
    gap_locks = ISOLATION and connection.vendor == "mysql"
    batch = None
    with suppress(TransactionConflict), transaction.atomic() if in_transaction else ExitStack():
        Counter.objects.create()
        batch = take_many(range(2000), skip_held=True)
    if batch is None:
        assert gap_locks
        assert not LoanInvoiceLock.objects.held().exists()
        return
    assert set(batch.skipped) >= set(theirs) if gap_locks else set(batch.skipped) == set(theirs)
    assert len(batch) == LoanInvoiceLock.objects.held().count() == 2000 - len(batch.skipped)
    assert Counter.objects.exists()


@pytest.mark.row_locks
@pytest.mark.parametrize("verb", ["renew", "resume"])
def test_a_lease_starts_once_the_wait_for_a_guard_is_over(actor, verb):
    lock, guarding, waiter = take(serial_no="S"), actor(), actor()
    guarding.enter(lock.guard())
    call = lock.renew if verb == "renew" else lambda: locks.resume("L1", serial_no="S")
    waiting = waiter.start_waiting(call)
    before_the_commit = reads.now(reads.database())
    so_far = len(waiting.statements)  # the try that is under way began before that time
    eventually(lambda: len(waiting.statements) > so_far)
    guarding.commit()
    waiting.result()
    assert locks.holder("L1").expires_at >= before_the_commit + timedelta(minutes=30)


@pytest.mark.row_locks
@pytest.mark.parametrize("ids", [["L1"], ["L1", "L2", "L3"]])
def test_an_old_snapshot_does_not_let_a_stale_holder_into_its_guard(other, ids):
    batch = take_many(ids)
    let_time_pass()
    if connection.vendor == "mysql":
        sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    with pytest.raises((LockLost, TransactionConflict)), transaction.atomic():
        if connection.vendor == "postgresql":
            sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert locks.holder("L1")  # fixes the snapshot
        other.do(take)
        with batch.guard():
            pytest.fail("ran without its locks")


@pytest.mark.row_locks
def test_a_batchs_guard_notices_the_one_loan_that_was_taken_over(other):
    batch = take_many(["L1", "L2", "L3"])
    let_time_pass()
    other.enter(transaction.atomic())
    other.do(take, "L2")
    with after("SKIP LOCKED", other.commit), pytest.raises(LockLost) as lost, batch.guard():
        pytest.fail("ran without its locks")
    assert lost.value.loan_ids == ["L2"]


@only_on("mysql")
def test_a_guard_commits_nothing_after_its_code_swallows_a_deadlock(actor):
    first, second = Counter.objects.bulk_create([Counter(pk=1), Counter(pk=2)])
    lock, rival = take(), actor()

    def lock_row(counter):
        return list(Counter.objects.select_for_update().filter(pk=counter.pk))

    rival.enter(transaction.atomic())
    # InnoDB rolls back the transaction that has done less.
    rival.do(Counter.objects.bulk_create, [Counter(pk=pk) for pk in range(10, 110)])
    rival.do(lock_row, second)
    with pytest.raises(transaction.TransactionManagementError), lock.complete():
        lock_row(first)
        until_blocked(rival.start(lock_row, first))
        with pytest.raises(OperationalError):
            lock_row(second)
        Counter.objects.create(pk=3)
    assert locks.holder("L1") and not Counter.objects.filter(pk=3).exists()


@pytest.mark.row_locks
@STATES
def test_a_refusal_by_an_uncommitted_holder_keeps_the_callers_work(other, state):
    prepare(state)
    other.enter(transaction.atomic())
    other.do(take)
    with transaction.atomic():
        Counter.objects.create()
        for ids in (["L1"], ["L0", "L1", "L2"]):
            with pytest.raises(LockHeld):
                take_many(ids)
    assert Counter.objects.exists()
    assert not LoanInvoiceLock.objects.exclude(pk="L1").exists()
