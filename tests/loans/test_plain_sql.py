"""Beside a service that locks the classic columns in plain SQL."""

from datetime import UTC, datetime, timedelta

import pytest

from loanlocks import locks
from loanlocks.exceptions import LockHeld, LockLost
from loanlocks.models import LoanLockHistory

from .helpers import let_time_pass, outcomes, sql, take


def plain_lock():
    return sql(
        "UPDATE {table} SET lock_status = '1', lock_serial_no = 'old', lock_trade_code = 'OLD', "
        "lock_version = lock_version + 1, lock_time = {now} WHERE lock_status = '0'"
    )


def test_each_excludes_the_other_and_a_plain_hold_inherits_no_policy():
    lock = take(trade_code="PAY", serial_no="S", locked_by="us", timeout=5)
    assert plain_lock() == 0
    lock.release()
    assert plain_lock() == 1
    with pytest.raises(LockHeld) as refusal:
        take()
    hold = refusal.value.holder
    assert (hold.serial_no, hold.locked_by, hold.once) == ("old", "", False)
    assert timedelta(minutes=30) <= hold.expires_at - hold.locked_at < timedelta(minutes=31)
    let_time_pass(1700)
    assert locks.sweep() == 0
    let_time_pass(200)
    assert locks.sweep() == 1
    assert LoanLockHistory.objects.get(outcome="expired").locked_by == ""


def lock_in_local_time(hours):
    local = datetime.now(UTC) + timedelta(hours=hours, minutes=-1)
    sql(
        "UPDATE {table} SET lock_status = '1', lock_version = lock_version + 1, lock_time = %s",
        f"{local:%Y-%m-%d %H:%M:%S}",
    )


@pytest.mark.parametrize("hours", [-12, -5, 0, 8, 14])
def test_a_plain_locker_may_write_any_time_zone(hours):
    take().release()
    lock_in_local_time(hours)
    assert locks.sweep() == 0
    let_time_pass(1790)
    with pytest.raises(LockHeld):
        take()
    let_time_pass(20)
    assert locks.sweep() == 1


@pytest.mark.parametrize("change", ["lock_version = lock_version + 2", "lock_time = {now}"])
def test_a_plain_hold_that_is_taken_again_or_renewed_is_timed_afresh(change):
    take().release()
    plain_lock()
    locks.sweep()
    let_time_pass(1900)
    sql("UPDATE {table} SET " + change)
    with pytest.raises(LockHeld):
        take()
    let_time_pass(1900)
    take()


def test_a_plain_hold_can_be_resumed_without_a_stale_policy():
    take(trade_code="KEEP").release()
    plain_lock()
    with pytest.raises(KeyError), locks.resume("L1", serial_no="old"):
        raise KeyError
    assert outcomes() == ["completed", "failed"]


def test_a_handle_is_dead_after_a_plain_release():
    lock = take()
    sql("UPDATE {table} SET lock_status = '0'")
    with pytest.raises(LockLost):
        lock.renew()


def test_a_plain_insert_needs_none_of_our_columns():
    sql("INSERT INTO {table} (loan_id) VALUES ('L1')")
    assert take().version == 1
