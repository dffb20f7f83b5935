"""Rows as release 0.1 wrote them, with only their times moved."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld
from loanlocks.models import LoanInvoiceLock, LoanLockHistory

from .helpers import let_time_pass, outcomes, sql, take

RELEASED = ("loanlocks", "0002_terms_and_history")
ERROR = "TimeoutError: no answer"


def store_released_rows(Lock, History):
    now = timezone.now()

    def hold(loan_id, trade_code, **columns):
        usual = {
            "lock_status": "1", "lock_serial_no": "S", "lock_trade_description": "放款",
            "lock_version": 1, "terms_version": 1, "grant_id": 7569755775385635171,
            "lock_time": now, "create_time": now, "update_time": now, "locked_by": "teller 7",
            "expire_time": now + timedelta(minutes=30), "lease": 1_800_000_000,
            "once": trade_code != "PLAIN", "keep": trade_code != "PLAIN",
        }  # fmt: skip
        Lock.objects.create(loan_id=loan_id, lock_trade_code=trade_code, **usual | columns)

    def ended(loan_id, outcome, completed, **columns):
        hold(loan_id, "PAY", lock_status="0", lock_version=2, expire_time=None)
        History.objects.create(
            loan_id=loan_id, serial_no="S", trade_code="PAY", version=1, locked_at=now,
            ended_at=now, outcome=outcome, once=True, completed=completed, **columns,
        )  # fmt: skip

    hold("live", "PLAIN")
    hold("kept", "PAY", error=ERROR)
    hold("crashed", "PAY")
    hold("guarded", "ONCE")
    ended("paid", "completed", True)
    ended("forced", "forced", True, forced_by="boss", reason="asked the bank")
    ended("failed", "failed", False)
    sql(
        "INSERT INTO {table} (loan_id, lock_status, lock_serial_no, lock_version, lock_time) "
        "VALUES ('plain', '1', 'S', 7, {now})"
    )


@pytest.fixture(autouse=True)
def upgraded(trades):
    call_command("migrate", *RELEASED, verbosity=0)
    try:
        apps = MigrationLoader(connection).project_state(RELEASED).apps
        models = [
            apps.get_model("loanlocks", m.__name__) for m in (LoanInvoiceLock, LoanLockHistory)
        ]
        store_released_rows(*models)
        before = [list(model.objects.order_by("pk").values()) for model in models]
    finally:
        call_command("migrate", "loanlocks", verbosity=0)
    assert [list(model.objects.order_by("pk").values()) for model in models] == before


def test_holds_are_whole_and_still_enforced(settings, staff):
    for loan_id in ("live", "kept", "crashed", "guarded", "plain"):
        with pytest.raises(LockHeld):
            take(loan_id)
        assert staff.get(f"/admin/loanlocks/loaninvoicelock/{loan_id}/change/").status_code == 200
    live, kept = locks.holder("live"), locks.holder("kept")
    assert (live.description, live.locked_by, live.needs_attention) == ("放款", "teller 7", False)
    assert (kept.error, kept.needs_attention) == (ERROR, True)

    # They were paid under other keys, so they are never reconciled.
    settings.LOANLOCKS_TRADES["PAY"]["reconcile"] = "tests.loans.helpers.mend"
    assert locks.sweep() == 0
    let_time_pass()
    due = []
    assert (locks.sweep(dispatch=due.append), due) == (2, [])
    assert outcomes("live") == outcomes("plain") == ["expired"]
    for loan_id in ("kept", "crashed", "guarded"):
        assert locks.holder(loan_id).needs_attention
        with locks.resume(loan_id, serial_no="S") as lock, lock.complete():
            assert lock.version == 2
    assert LoanLockHistory.objects.get(loan_id="kept").error == ERROR


@pytest.mark.parametrize(("once", "serial_no"), [(True, "S"), ("loan", None)])
def test_completed_trades_are_still_refused(settings, once, serial_no):
    settings.LOANLOCKS_TRADES["PAY"]["once"] = once
    for loan_id in ("paid", "forced"):
        with pytest.raises(AlreadyCompleted):
            take(loan_id, "PAY", serial_no=serial_no)
    assert take("failed", "PAY", serial_no=serial_no).version == 3


def test_the_examples_in_the_first_releases_guide_still_run(transactional_db, settings):
    trades, examples = Path(__file__).with_name("first_guide.py.txt").read_text().split("\n\n", 1)
    names = {}
    exec(trades, names)
    settings.LOANLOCKS_TRADES = names["LOANLOCKS_TRADES"]
    before = LoanLockHistory.objects.count()
    exec(examples, names)
    assert LoanLockHistory.objects.count() == before + 8
