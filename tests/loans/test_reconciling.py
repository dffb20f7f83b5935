"""Holds that settle themselves: `reconcile` and `keep_alive`."""

import threading

import pytest
from django.db import transaction

from loanlocks import locks, signals, tasks
from loanlocks.engine import reads
from loanlocks.exceptions import InvalidLockRequest, LockHeld, LockLost, UnsafeTransaction
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.actors import kill, script, together
from tests.servers import eventually
from tests.testapp.models import Counter

from .helpers import (
    after,
    fail,
    let_time_pass,
    long_guard_survives,
    mending,
    outcomes,
    take,
    take_many,
)


def post(lock):
    with lock.complete():
        Counter.objects.create()


def bank_is_down(lock):
    raise ConnectionError("the bank is down")


@pytest.fixture(autouse=True)
def _posting():
    mending.action = post


@pytest.mark.parametrize("breaks_off", [fail, lambda lock: let_time_pass()])
def test_the_sweep_finishes_a_trade_that_broke_off_under_the_same_key(breaks_off):
    keys, lock = [], take(trade_code="MEND")
    mending.action = lambda lock: (keys.append(lock.idempotency_key), post(lock))
    locks.sweep()
    breaks_off(lock)
    assert (keys, locks.sweep(), keys) == ([lock.idempotency_key], 0, [lock.idempotency_key])
    row = LoanLockHistory.objects.get()
    assert (row.outcome, row.settled_by, bool(row.error)) == ("completed", "the sweep", True)


@pytest.mark.parametrize("action", [bank_is_down, lambda lock: None])
def test_a_failing_reconcile_is_tried_with_growing_pauses_until_the_bank_may_forget(action):
    mending.action = action
    fail(take(trade_code="MEND"))
    tries = []
    for seconds in (0, 0, 11, 11, 11, 11 * 3600, 3600):
        let_time_pass(seconds)
        locks.sweep()
        tries.append(locks.holder("L1").reconcile_tries)
    assert tries == [1, 1, 2, 2, 3, 4, 4]
    hold = locks.holder("L1")
    assert hold.needs_attention and "no answer" in hold.error
    assert ("is down" if action is bank_is_down else "no outcome") in hold.last_error

    mending.action = post
    with pytest.raises(InvalidLockRequest, match="forgotten"):
        locks.reconcile("L1", by="me")
    assert locks.reconcile("L1", by="me", late=True) == "completed"


def test_a_hold_from_before_its_trade_had_reconcile_is_never_reconciled(settings):
    fail(take(trade_code="KEEP"))
    settings.LOANLOCKS_TRADES = {"KEEP": settings.LOANLOCKS_TRADES["MEND"]}
    locks.sweep()
    with pytest.raises(InvalidLockRequest, match="no reconcile"):
        locks.reconcile("L1")
    assert not Counter.objects.exists()


def test_reconcile_now_leaves_a_free_or_healthy_loan_alone():
    with pytest.raises(LockLost):
        locks.reconcile("L1")
    lock = take(trade_code="MEND")
    with pytest.raises(InvalidLockRequest, match="does not need"):
        locks.reconcile("L1")
    fail(lock)
    with transaction.atomic():
        locks.sweep()
        with pytest.raises(UnsafeTransaction):
            locks.reconcile("L1")
    assert not Counter.objects.exists()


def test_a_reconciler_that_hands_off_waits_for_the_first_attempts_callback():
    lock = take(trade_code="MEND")
    fail(lock)
    mending.action = lambda lock: lock.hand_off()
    assert locks.reconcile("L1") == "held"
    assert not locks.holder("L1").needs_attention
    post(locks.resume("L1", serial_no=lock.serial_no, version=lock.version))


def test_a_slow_reconciler_is_not_overtaken_until_it_dies(other):
    fail(take(trade_code="MEND"))
    started, finish = threading.Event(), threading.Event()
    mending.action = lambda lock: (started.set(), finish.wait(60), post(lock))
    slow = other.start(locks.sweep)
    started.wait(60)
    mending.action = post
    let_time_pass(20)
    locks.sweep()
    with pytest.raises(LockHeld):
        locks.reconcile("L1")
    let_time_pass(20)  # as if its signs of life had stopped
    locks.sweep()
    assert outcomes() == ["completed"]
    finish.set()
    slow.result()
    assert Counter.objects.count() == 1


def test_sweeps_that_run_together_reconcile_a_hold_once():
    calls = []
    mending.action = lambda lock: (calls.append(lock), bank_is_down(lock))
    fail(take(trade_code="MEND"))
    assert together(lambda _: locks.sweep(), range(8)) == [0] * 8
    assert len(calls) == 1


def test_an_owner_who_renews_just_before_the_reconciler_keeps_the_hold(other):
    lock = take(trade_code="MEND")
    let_time_pass()
    with after("reconcile_tries", lambda: other.do(lock.renew)), pytest.raises(LockHeld):
        locks.reconcile("L1")
    post(lock)


def test_the_beat_task_gives_each_hold_a_task_of_its_own(monkeypatch):
    fail(take_many([1, 2], "MEND"))
    sent = []
    monkeypatch.setattr(tasks.reconcile, "delay", sent.append)
    tasks.sweep()
    assert (sorted(sent), Counter.objects.count()) == (["1", "2"], 0)
    for loan_id in sent * 2:
        tasks.reconcile(loan_id)
    assert Counter.objects.count() == 2


def test_the_sweep_announces_a_crashed_hold_once():
    heard = []

    def receiver(hold, error, **kwargs):
        heard.append(hold.loan_id)

    signals.lock_kept.connect(receiver)
    slow = take("crashed", "KEEP")
    fail(take("failed", "KEEP"))
    for _ in range(2):
        let_time_pass()
        locks.sweep()
    assert heard == ["failed", "crashed"]
    slow.renew()
    assert not locks.holder("crashed").needs_attention
    let_time_pass()
    locks.sweep()
    assert heard == ["failed", "crashed", "crashed"]
    signals.lock_kept.disconnect(receiver)


def lapses_at(loan_id="L1"):
    return LoanInvoiceLock.objects.get(pk=loan_id).alive_until


def until_first_lapse_has_passed(loan_id="L1"):
    first = lapses_at(loan_id)
    eventually(lambda: reads.now(reads.database()) > first)


def test_a_hold_lasts_while_its_process_lives_and_lapses_when_it_dies():
    source = """
from django.conf import settings
from loanlocks import locks
settings.LOANLOCKS_TRADES = {"ALIVE": {"keep_alive": 2}}
with locks.acquire("L1", trade_code="ALIVE"):
    print(flush=True); input()
"""
    with script(source) as child:
        child.stdout.readline()
        with pytest.raises(LockHeld):
            take(wait=5)
        kill(child)
    take(wait=30)
    assert outcomes() == ["expired"]


def test_keeping_alive_does_not_outlast_the_timeout():
    take(trade_code="ALIVE", timeout=1.5)
    take(wait=30)
    assert outcomes() == ["expired"]


@pytest.mark.row_locks
@long_guard_survives
def test_a_long_guard_holds_up_no_other_hold_and_does_not_cost_its_own(other):
    with take(trade_code="ALIVE") as guarded, take("L2", "ALIVE"):
        other.enter(guarded.guard())
        until_first_lapse_has_passed()
        first = lapses_at("L2")
        eventually(lambda: lapses_at("L2") > first)
        now = reads.now(reads.database())
        other.commit()
        assert lapses_at() > now
    assert [thread.name for thread in threading.enumerate()].count("loanlocks") == 1


def test_a_hold_that_is_handed_off_does_not_lapse():
    with take(trade_code="ALIVE") as lock:
        lock.hand_off()
    let_time_pass(60)
    assert locks.holder("L1").waiting


def test_a_forked_child_keeps_its_own_holds_alive():
    source = """
import os
from django.conf import settings
from django.db import connection
from loanlocks import locks
settings.LOANLOCKS_TRADES = {"ALIVE": {"keep_alive": 1}}
locks.acquire("parent", trade_code="ALIVE")
connection.close()
if not os.fork():
    locks.acquire("L1", trade_code="ALIVE")
    print(flush=True); input()
"""
    with script(source) as parent:
        parent.stdout.readline()
        first = lapses_at()
        eventually(lambda: lapses_at() > first)
        take("parent", wait=30)
        parent.stdin.close()
