"""hold_on_failure and once."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import transaction
from django.test import TestCase
from django.utils import timezone

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, InvalidLockRequest, LockHeld, UnsafeTransaction
from loanlocks.models import LoanLockHistory

from .helpers import fail, let_time_pass, outcomes, take


def test_a_failed_hold_is_kept_with_its_error_until_the_owner_settles_it():
    lock = take(trade_code="KEEP")
    fail(lock)
    hold = locks.holder("L1")
    assert (hold.needs_attention, hold.error) == (True, "TimeoutError: no answer from the bank")
    lock.release(failed=True)
    assert LoanLockHistory.objects.get(outcome="failed").error == hold.error
    take()
    assert not locks.holder("L1").needs_attention


def test_a_timed_out_hold_is_kept_under_the_policy_of_its_grant(settings):
    take(trade_code="KEEP", serial_no="S")
    settings.LOANLOCKS_TRADES = {"KEEP": {}, "PLAIN": {}}
    let_time_pass()
    assert locks.sweep() == 0
    with pytest.raises(LockHeld) as refusal:
        take()
    assert refusal.value.holder.needs_attention
    fail(locks.resume("L1", serial_no="S"))
    assert outcomes() == []


def test_a_kept_lock_cannot_be_taken_in_a_transaction():
    with transaction.atomic(), pytest.raises(UnsafeTransaction, match="non_atomic_requests"):
        take(trade_code="KEEP")


class TestInsideATestCase(TestCase):
    def test_its_own_wrapping_is_exempt(self):
        with take(trade_code="KEEP") as lock, lock.guard():
            lock.release()
        assert outcomes() == ["completed"]
        with transaction.atomic(), pytest.raises(UnsafeTransaction):
            take(trade_code="KEEP")


def test_a_serial_completes_once_per_loan_and_trade():
    with pytest.raises(InvalidLockRequest, match="serial_no"):
        take(trade_code="ONCE")
    fail(take(trade_code="ONCE", serial_no="S"))
    take(trade_code="ONCE", serial_no="S").release()
    for loan_id, trade, serial in [("L2", "ONCE", "S"), ("L1", "PAY", "S"), ("L1", "ONCE", "s")]:
        take(loan_id, trade, serial_no=serial).release()
    take()
    with pytest.raises(AlreadyCompleted):
        take(trade_code="ONCE", serial_no="S", wait=3600)


@pytest.mark.parametrize("ending", ["exception", "timeout"])
def test_a_once_hold_is_kept_after_a_committed_guard(ending):
    lock = take(trade_code="ONCE", serial_no="S")
    with lock.guard():
        pass
    fail(lock) if ending == "exception" else let_time_pass()
    assert locks.sweep() == 0
    assert locks.holder("L1").needs_attention


def test_a_once_hold_whose_guard_rolled_back_is_freed():
    with pytest.raises(KeyError), take(trade_code="ONCE", serial_no="S") as lock, lock.guard():
        raise KeyError
    assert outcomes() == ["failed"]


def test_staff_say_whether_a_once_hold_completed():
    def force(**answer):
        locks.force_release("L1", version=locks.holder("L1").version, by="me", reason="r", **answer)

    take(trade_code="PAY", serial_no="S")
    with pytest.raises(InvalidLockRequest, match="completed"):
        force()
    force(completed=False)
    take(trade_code="PAY", serial_no="S")
    force(completed=True)
    with pytest.raises(AlreadyCompleted):
        take(trade_code="PAY", serial_no="S")


def test_pruning_keeps_what_once_relies_on(settings):
    take("once", "ONCE", serial_no="S").release()
    take("failed", "ONCE", serial_no="S").release(failed=True)
    take("now once", "SHORT", serial_no="S").release()
    take("plain").release()
    locks.force_release(
        "forced", version=take("forced").version, by="me", reason="r", completed=None
    )
    LoanLockHistory.objects.update(ended_at=timezone.now() - timedelta(days=31))
    take("recent").release()
    settings.LOANLOCKS_TRADES = {"SHORT": {"once": True}}
    call_command("prune_loan_lock_history", days=30)
    assert {row.loan_id for row in LoanLockHistory.objects.all()} == {"once", "now once", "recent"}
