"""The database's clock decides."""

import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from django.db import connection, transaction

from loanlocks import locks
from loanlocks.engine import reads
from loanlocks.exceptions import LockHeld
from tests.servers import eventually

from .helpers import let_time_pass, sql, take


def test_a_fast_python_clock_in_contender_and_sweeper_changes_nothing():
    lock = take()
    with time_machine.travel(time.time() + 3600):
        with pytest.raises(LockHeld):
            take()
        assert locks.sweep() == 0
        assert not lock.overdue


@pytest.mark.parametrize("use_tz", [True, False])
@pytest.mark.parametrize(
    ("zone", "offset"), [("Asia/Shanghai", "+08:00"), ("America/Bogota", "-05:00")]
)
def test_a_minute_is_a_minute_in_any_time_zone(settings, staff, use_tz, zone, offset):
    settings.USE_TZ, settings.TIME_ZONE = use_tz, zone
    if connection.vendor == "mysql":
        sql("SET time_zone = %s", offset)
    before = time.time()
    lock = take(timeout=60)
    assert before - 1 < lock.locked_at.timestamp() < time.time() + 1
    assert (lock.locked_at.tzinfo is not None) == use_tz
    assert lock.expires_at - lock.locked_at == timedelta(seconds=60)
    local = datetime.fromtimestamp(lock.locked_at.timestamp(), ZoneInfo(zone))
    page = staff.get("/admin/loanlocks/loaninvoicelock/L1/change/")
    assert f"{local:%Y-%m-%d %H:%M:%S}" in page.text
    let_time_pass(30)
    assert locks.sweep() == 0
    let_time_pass(31)
    assert locks.sweep() == 1
    connection.close()


def test_a_lease_runs_from_the_grant_not_from_the_start_of_the_transaction():
    with transaction.atomic():
        began = reads.now(reads.database())
        later = began + timedelta(seconds=0.3)
        eventually(lambda: reads.now(reads.database()) > later)
        assert take(timeout=0.2).expires_at > later
