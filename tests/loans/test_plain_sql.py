"""Beside a service that locks the classic columns in plain SQL."""

from datetime import timedelta

import pytest
from django.core.checks import run_checks
from django.core.management import CommandError, call_command
from django.db import connection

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
    assert hold.expires_at - hold.locked_at == timedelta(minutes=30)
    let_time_pass(1700)
    assert locks.sweep() == 0
    let_time_pass(200)
    assert locks.sweep() == 1
    assert LoanLockHistory.objects.get(outcome="expired").locked_by == ""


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


@pytest.fixture
def their_table():
    call_command("migrate", "loanlocks", "zero", verbosity=0)
    time = "datetime" if connection.vendor == "mysql" else "timestamp"
    sql(
        "CREATE TABLE {table} (loan_id varchar(64) NOT NULL PRIMARY KEY, lock_status char(1), "
        "lock_serial_no varchar(64), lock_trade_code varchar(64), lock_version integer, "
        f"lock_trade_description varchar(255), lock_time {time}, create_time {time}, "
        f"update_time {time})"
    )
    yield
    sql("DELETE FROM {table}")
    call_command("migrate", "loanlocks", "zero", verbosity=0)
    call_command("migrate", "loanlocks", verbosity=0)


def test_an_existing_table_is_adopted_with_its_nulls_and_live_holds(their_table, staff, settings):
    sql("INSERT INTO {table} (loan_id) VALUES ('nulls')")
    sql("INSERT INTO {table} (loan_id, lock_status) VALUES ('ageless', '1')")
    sql("INSERT INTO {table} (loan_id, lock_status, lock_time) VALUES ('live', '1', {now})")
    sql(
        "INSERT INTO {table} (loan_id, lock_status, lock_version, lock_time) "
        "VALUES ('stale', '1', 41, '2020-01-01 00:00:00')"
    )
    call_command("migrate", "loanlocks", fake_initial=True, verbosity=0)
    assert take("nulls").version == take("NULLS").version == 1
    for loan_id in ("live", "ageless"):
        with pytest.raises(LockHeld):
            take(loan_id)
        assert staff.get(f"/admin/loanlocks/loaninvoicelock/{loan_id}/change/").status_code == 200
    assert "ageless" in staff.get("/admin/loanlocks/loaninvoicelock/?state=attention").text
    assert locks.sweep() == 1
    assert take("stale").version == 43
    locks.force_release("ageless", version=0, by="me", reason="nobody knows it")
    assert outcomes("ageless") == ["forced"]

    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Shanghai"
    found = {message.id for message in run_checks(databases=["default"], tags=["database"])}
    assert ("loanlocks.E006" in found) == (connection.vendor == "postgresql")


def test_adoption_never_drops_a_column(their_table):
    sql("ALTER TABLE {table} ADD COLUMN branch varchar(8)")
    sql("INSERT INTO {table} (loan_id, branch) VALUES ('L1', 'north')")
    if connection.vendor == "sqlite":
        with pytest.raises(CommandError, match="branch"):
            call_command("migrate", "loanlocks", fake_initial=True, verbosity=0)
    else:
        call_command("migrate", "loanlocks", fake_initial=True, verbosity=0)
    assert list(sql("SELECT branch FROM {table}")) == [("north",)]
