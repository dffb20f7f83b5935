"""Taking over a table that a lender already has."""

import re

import pytest
from django.core.checks import run_checks
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, InvalidLockRequest, LockHeld

from .helpers import (
    TABLE,
    let_time_pass,
    long_guard_survives,
    only_on,
    outcomes,
    sql,
    take,
    take_many,
)

SURROGATE = "id serial PRIMARY KEY, loan_id varchar(64) NOT NULL UNIQUE"


@pytest.fixture
def their_table():
    def create(key="loan_id varchar(64) NOT NULL PRIMARY KEY", more="", options="", time=None):
        time = time or ("datetime" if connection.vendor == "mysql" else "timestamp")
        sql(
            f"CREATE TABLE {TABLE} ({key}, lock_status char(1), lock_serial_no varchar(64), "
            "lock_trade_code varchar(64), lock_version integer, lock_trade_description "
            f"varchar(255), lock_time {time}, create_time {time}, update_time {time}"
            f"{more}) {options}"
        )

    call_command("migrate", "loanlocks", "zero", verbosity=0)
    yield create
    for table in (TABLE, "loanlocks_loanlockhistory", "loanlocks_apianswer", "their_loan"):
        sql(f"DROP TABLE IF EXISTS {table}")
    sql("DELETE FROM django_migrations WHERE app = 'loanlocks'")
    call_command("migrate", "loanlocks", verbosity=0)


def adopt():
    call_command("migrate", "loanlocks", fake_initial=True, verbosity=0)


def test_an_existing_table_is_adopted_with_its_nulls_and_live_holds(their_table, staff, settings):
    their_table()
    sql("INSERT INTO {table} (loan_id) VALUES ('nulls')")
    sql("INSERT INTO {table} (loan_id, lock_status) VALUES ('ageless', '1')")
    sql("INSERT INTO {table} (loan_id, lock_status, lock_time) VALUES ('live', '1', {now})")
    sql(
        "INSERT INTO {table} (loan_id, lock_status, lock_version, lock_time) "
        "VALUES ('stale', '1', 41, '2020-01-01 00:00:00')"
    )
    adopt()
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
    their_table()
    sql("ALTER TABLE {table} ADD COLUMN branch varchar(8)")
    sql("INSERT INTO {table} (loan_id, branch) VALUES ('L1', 'north')")
    if connection.vendor == "sqlite":
        with pytest.raises(CommandError, match="branch"):
            adopt()
    else:
        adopt()
    assert list(sql("SELECT branch FROM {table}")) == [("north",)]


@pytest.mark.parametrize(
    ("vendors", "table", "cause"),
    [
        ("sqlite postgresql mysql", {"key": "loan_id varchar(64)"}, "no unique index"),
        ("postgresql mysql", {"key": "loan_id bigint PRIMARY KEY"}, "not a text column"),
        ("postgresql mysql", {"more": ", UNIQUE (lock_serial_no)"}, "collide"),
        ("postgresql mysql", {"more": ", branch varchar(8) NOT NULL"}, "has no default"),
        ("postgresql", {"key": "loan_id varchar(64) UNIQUE DEFERRABLE"}, "deferrable"),
        ("mysql", {"options": "ENGINE = MyISAM"}, "no row locks"),
        ("mysql", {"key": "loan_id varchar(64), UNIQUE (loan_id(8))"}, "only the start"),
    ],
)
def test_a_table_that_cannot_keep_the_promises_is_refused_with_the_sql_that_mends_it(
    request, vendors, table, cause
):
    if connection.vendor not in vendors:
        pytest.skip(f"for {vendors}")
    their_table = request.getfixturevalue("their_table")
    their_table(**table)
    with pytest.raises(CommandError, match=cause) as refusal:
        adopt()
    assert not sql("SELECT 1 FROM django_migrations WHERE app = 'loanlocks'")
    found = {message.id for message in run_checks(databases=["default"], tags=["database"])}
    assert ("loanlocks.E008" in found) == (cause != "has no default")
    for statement in re.findall(r"[A-Z][^;\n]*;", str(refusal.value)):
        sql(statement)
    adopt()
    take(1)
    with pytest.raises(LockHeld):
        take(1)


@pytest.mark.row_locks
@long_guard_survives
def test_a_surrogate_key_works_and_a_batch_waits_for_no_other_loan(their_table, other):
    their_table(SURROGATE)
    adopt()
    ids = [f"L{number}" for number in range(3, 300)]
    take_many(ids).release()
    other.enter(take("L2").guard())
    if connection.vendor == "mysql":  # where a scan locks every row that it meets
        sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    with take_many(ids) as batch, batch.guard():
        batch.renew()
    other.commit()
    connection.close()
    assert outcomes("L3") == ["completed"] * 2


@pytest.mark.row_locks
def test_a_foreign_key_works_and_is_kept(their_table):
    sql("CREATE TABLE their_loan (id varchar(32) PRIMARY KEY)")
    sql("INSERT INTO their_loan VALUES ('LN-1')")
    their_table(
        "loan_id varchar(32) PRIMARY KEY", ", FOREIGN KEY (loan_id) REFERENCES their_loan (id)"
    )
    adopt()
    take("LN-1", "FIRST").release()
    with pytest.raises(AlreadyCompleted):
        take("LN-1", "FIRST")
    if connection.vendor == "mysql":  # where that column still ignores letter case
        with pytest.raises(InvalidLockRequest, match="'LN-1'"):
            take("ln-1", "FIRST")
        assert locks.holder("LN-1") is None
    with pytest.raises(IntegrityError):
        take("LN-2")


@only_on("mysql")
@pytest.mark.parametrize("zone", ["-05:00", "+08:00"])
def test_timestamp_columns_work_in_any_session_zone(their_table, other, zone):
    their_table(time="timestamp NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP")
    adopt()
    other.do(sql, "INSERT INTO {table} (loan_id, lock_status, lock_time) VALUES ('L1', '1', NOW())")
    sql("SET time_zone = %s", zone)
    take("L2")
    assert locks.sweep() == 0
    let_time_pass(1700)
    assert locks.sweep() == 0
    let_time_pass(200)
    assert locks.sweep() == 2
    connection.close()
