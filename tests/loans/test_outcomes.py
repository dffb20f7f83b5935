"""Nothing is assumed about money: complete(), hand_off(), resume() and status()."""

import os
from contextlib import suppress

import pytest
from celery import Celery
from django.db import transaction

from loanlocks import locks, testing
from loanlocks.exceptions import (
    AlreadyCompleted,
    InvalidLockRequest,
    LockHeld,
    LockLost,
    OutcomeMissing,
)
from loanlocks.models import LoanLockHistory
from tests.actors import together
from tests.testapp.models import Counter

from .helpers import fail, force, let_time_pass, outcomes, take, take_many


def post(lock):
    with lock.complete():
        Counter.objects.create()


def status(trade_code="PAY"):
    return locks.status("L1", trade_code=trade_code, serial_no="S")


def pay():
    return take(trade_code="PAY", serial_no="S")


def test_complete_commits_the_posting_and_the_release_together():
    with pay() as lock:
        with pytest.raises(KeyError), lock.complete():
            Counter.objects.create()
            raise KeyError
        assert (status(), Counter.objects.count()) == ("held", 0)
        post(lock)
    assert (status(), Counter.objects.count()) == ("completed", 1)
    with pytest.raises(LockLost):
        post(lock)


def test_a_stale_holder_cannot_complete():
    stale = take()
    let_time_pass()
    take()
    with pytest.raises(LockLost):
        post(stale)
    assert (outcomes(), Counter.objects.count()) == (["expired"], 0)


@pytest.mark.row_locks
def test_others_see_the_loan_held_until_complete_commits(other):
    other.enter(pay().complete())
    assert status() == "held"
    with pytest.raises(LockHeld):
        pay()
    other.commit()
    with pytest.raises(AlreadyCompleted):
        pay()


def test_a_helper_may_guard_renew_and_release_inside_complete():
    with pay() as lock, lock.complete(), locks.current("L1") as same, same.guard():
        same.renew()
        post(same)
        same.release()
    assert (outcomes(), Counter.objects.count()) == (["completed"], 1)


@pytest.mark.parametrize("block", ["guard", "complete"])
def test_saying_failed_counts_though_the_block_rolls_back(block):
    with pytest.raises(ValueError), pay() as lock, getattr(lock, block)():
        Counter.objects.create()
        lock.release(failed=True)
        raise ValueError("refused")
    assert (outcomes(), Counter.objects.count()) == (["failed"], 0)


def test_saying_failed_inside_complete_undoes_it():
    lock = pay()
    with lock.complete():
        Counter.objects.create()
        lock.release(failed=True)
    assert (outcomes(), Counter.objects.count()) == (["failed"], 0)


def catch_the_guards_error(lock):
    with suppress(KeyError), lock.guard():
        lock.release()
        raise KeyError


def roll_back_quietly(lock):
    with lock.complete():
        transaction.set_rollback(True)


def roll_back_around_the_guard(lock):
    with suppress(KeyError), transaction.atomic():
        with lock.guard():
            pass
        raise KeyError


def use_a_helpers_own_with(lock):
    with lock:
        pass
    assert locks.holder("L1")


ROLLBACKS = [catch_the_guards_error, roll_back_quietly, roll_back_around_the_guard]


@pytest.mark.parametrize("body", [id, use_a_helpers_own_with, *ROLLBACKS])
def test_leaving_without_an_outcome_keeps_the_hold_and_says_so(body):
    with pytest.raises(OutcomeMissing), pay() as lock:
        body(lock)
    assert locks.holder("L1").needs_attention
    with pytest.raises(OutcomeMissing), locks.resume("L1", serial_no="S"):
        pass  # the bank said "pending"
    assert locks.holder("L1").needs_attention


@pytest.mark.parametrize("body", ROLLBACKS)
def test_any_trade_whose_last_guard_rolled_back_has_failed(body):
    with take() as lock:
        body(lock)
    with take() as lock:
        body(lock)
        with lock.guard():
            pass
    assert outcomes() == ["failed", "completed"]


def test_the_idempotency_key_never_changes():
    lock = take("LN-1", "PAY", serial_no="request-1")
    assert (
        lock.idempotency_key
        == locks.holder("LN-1").idempotency_key
        == "9aff69ebfe363c6787c4308d5f7fc4d6"
    )
    assert take(7, "FIRST").idempotency_key == "40e29d785eacbe2f12b2fdc5643e308c"
    assert take("贷款", "FIRST").idempotency_key == "6bf23810bb4b4178db4a2bee16aca007"
    assert take("a", serial_no="bc").idempotency_key != take("ab", serial_no="c").idempotency_key


def test_once_per_loan_has_one_key_and_refuses_every_later_serial():
    first = take(trade_code="FIRST")
    first.release(failed=True)
    with take(trade_code="FIRST") as second:
        assert second.idempotency_key == first.idempotency_key
        post(second)
    for serial in (None, "another request"):
        with pytest.raises(AlreadyCompleted, match="FIRST has already"):
            take(trade_code="FIRST", serial_no=serial)
    assert take_many(["L1", "L2"], "FIRST", serial_no="x", skip_held=True).loan_ids == ["L2"]


def test_a_hold_that_is_handed_off_waits_and_needs_attention_only_after_its_timeout():
    with take(serial_no="S") as lock:
        lock.hand_off(timeout=7200)
    let_time_pass(7000)
    assert (locks.holder("L1").waiting, locks.holder("L1").needs_attention) == (True, False)
    let_time_pass(300)
    assert locks.sweep() == 0
    assert (locks.holder("L1").waiting, locks.holder("L1").needs_attention) == (False, True)


def test_a_hand_off_that_was_rolled_back_does_not_count():
    with pytest.raises(OutcomeMissing), pay() as lock, transaction.atomic():
        lock.hand_off()
        transaction.set_rollback(True)
    assert locks.holder("L1").needs_attention


@pytest.mark.parametrize("settled", [False, True])
def test_a_callback_may_come_before_the_hand_off(settled):
    with pay() as lock:
        callback = locks.resume("L1", serial_no="S", version=lock.version)
        if settled:
            post(callback)
            take()
        lock.hand_off()
    assert not locks.holder("L1").waiting


def test_handing_off_a_hold_that_staff_have_ended_is_an_error():
    lock = pay()
    force(completed=False)
    pay()
    with pytest.raises(LockLost):
        lock.hand_off()


def test_a_late_message_cannot_end_a_later_attempt():
    first = pay()
    first.release(failed=True)
    second = pay()
    for call in (locks.resume, locks.release):
        with pytest.raises(InvalidLockRequest, match="version"):
            call("L1", serial_no="S")
        with pytest.raises(LockLost):
            call("L1", serial_no="S", version=first.version)
    fail(locks.resume("L1", serial_no="S", version=second.version))
    post(locks.resume("L1", serial_no="S", version=second.version))  # still the same attempt
    assert outcomes() == ["failed", "completed"]


def test_of_sixteen_copies_of_a_callback_one_posts():
    lock = pay()
    lock.hand_off()
    results = together(
        lambda _: post(locks.resume("L1", serial_no="S", version=lock.version)), range(16)
    )
    assert sorted(map(repr, results))[-1] == "None"
    assert sum(isinstance(result, LockLost) for result in results) == 15
    assert Counter.objects.count() == 1


def test_the_history_keeps_the_error_and_says_who_settled_it(boss):
    fail(pay())
    post(locks.resume("L1", serial_no="S", by=boss))
    take().release()
    rows = LoanLockHistory.objects.order_by("pk").values_list("error", "settled_by")
    assert list(rows) == [("TimeoutError: no answer from the bank", "boss"), ("", "")]


@pytest.mark.parametrize("breaks_off", [fail, lambda lock: let_time_pass()])
def test_a_hold_still_needs_attention_if_its_resumer_dies(breaks_off):
    breaks_off(pay())
    locks.resume("L1", serial_no="S")
    assert locks.holder("L1").needs_attention


def test_status_follows_a_serial_through_every_ending():
    seen = [status("PLAIN")]
    for end in (
        lambda: None,
        lambda: locks.release("L1", serial_no="S", failed=True),
        lambda: (let_time_pass(), locks.sweep()),
        force,
        lambda: force(completed=False),
        lambda: force(completed=True),
        force,
    ):
        if not locks.holder("L1"):
            take(serial_no="S")
        end()
        seen.append(status("PLAIN"))
    assert seen == [None, "held", "failed", "expired", "forced", "failed", "completed", "completed"]
    assert status("PAY") is None


def test_a_wrong_answer_at_a_force_release_can_be_corrected_both_ways():
    def correct(completed):
        locks.correct("L1", version=version, completed=completed, by="lead", reason="asked again")

    pay()
    version = force(completed=True)
    correct(False)
    correct(False)
    assert status() == "failed"
    lock = pay()
    with pytest.raises(LockHeld):
        correct(True)
    lock.release(failed=True)
    correct(True)
    with pytest.raises(AlreadyCompleted):
        pay()
    rows = LoanLockHistory.objects.filter(version=version).order_by("pk")
    assert list(rows.values_list("outcome", "completed", "superseded")) == [
        ("forced", True, True),
        ("corrected", False, True),
        ("corrected", True, False),
    ]
    with pytest.raises(InvalidLockRequest, match="forced"):
        locks.correct("L1", version=lock.version, completed=True, by="lead", reason="no")


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        ("GET https://bank.test/pay?api_key=s3cret&x=1 failed", "GET https://bank.test/pay failed"),
        ("for url 'https://me:s3c@ret@bank.test/pay?s3cret'", "for url 'https://bank.test/pay'"),
        ("with url: /pay?api_key=s3cret (Caused by it)", "with url: /pay (Caused by it)"),
        ("Did it pay? Ask help@bank.test", "Did it pay? Ask help@bank.test"),
    ],
)
def test_a_stored_error_has_no_secrets_and_no_python_path(message, stored):
    class BankError(Exception):
        pass

    with pytest.raises(BankError), pay():
        raise BankError(message)
    assert locks.holder("L1").error == f"BankError: {stored}"


def test_a_hold_records_its_process_and_task():
    task = Celery(set_as_current=False).task(name="lending.pay", shared=False)(pay)
    task.apply(task_id="abc").get().release()
    assert LoanLockHistory.objects.get().origin.endswith(f"{os.getpid()}, task lending.pay[abc]")


def test_current_gives_the_lock_of_an_enclosing_with_in_this_thread(other):
    take("loose")
    with take(7) as lock, take_many([8, 9]) as batch:
        assert locks.current("7").version == lock.version
        assert other.do(locks.current, 7) is locks.current("loose") is None
        with locks.current(8):
            pass
        assert batch.loan_ids == [8, 9]
        locks.current(9).release()
        assert locks.current(9) is None
    assert locks.current(7) is locks.holder(7) is locks.holder(8) is None


def test_a_host_can_hold_and_expire_a_loan_in_its_tests():
    with testing.held(7) as hold, pytest.raises(LockHeld) as refusal:
        take(7)
    assert refusal.value.holder.serial_no == hold.serial_no
    stalled = take(7)
    testing.expire(7)
    take(7)
    with pytest.raises(LockLost):
        post(stalled)
