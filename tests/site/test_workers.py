"""Real Celery workers and beat."""

import os
import random
import threading
from collections import Counter
from contextlib import suppress
from decimal import Decimal

from django.db.models import Count, F, Sum

from loanlocks import locks
from loanlocks.exceptions import LockHeld
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from locksite.celery import app
from locksite.lending import interest, tasks, trades
from locksite.lending.models import BankPayment, InterestChunk, Loan, Posting
from reviewlocks.store import client
from tests.actors import environment, process, worker
from tests.loans.helpers import let_time_pass
from tests.servers import eventually

STALLING = "--include=tests.site.stalling"


def drained():
    return not client.redis().exists("locksite:celery", "locksite:unacked")


def beat(directory):
    command = ["-m", "celery", "--app=locksite.celery", "beat", f"--schedule={directory}/schedule"]
    return process(*command, env=environment(LOANLOCKS_SWEEP_EVERY="0.5"))


def test_beat_and_worker_free_a_timed_out_lock(transactional_db, tmp_path):
    assert app.conf.beat_schedule["sweep-loan-locks"]["schedule"] == 30
    locks.acquire("L1", trade_code="TRANSFER")
    locks.acquire("L2", trade_code="TRANSFER")
    let_time_pass(1801, loan_id="L1")
    with worker(), beat(tmp_path):
        eventually(lambda: locks.holder("L1") is None, 90)
    assert LoanLockHistory.objects.get().outcome == "expired"
    assert locks.holder("L2")


def test_a_disbursement_delivered_50_times_posts_once(make_loans):
    (loan,) = make_loans(status="approved")
    for _ in range(50):
        tasks.disburse.delay(loan)
    with worker("--concurrency=4"):
        eventually(lambda: drained() and Posting.objects.exists(), 120)
    assert (Posting.objects.count(), BankPayment.objects.get().requests) == (1, 1)


def test_a_payout_whose_worker_is_killed_after_paying_settles_itself(make_loans, tmp_path):
    (loan,) = make_loans(status="approved")
    tasks.disburse.delay(loan)
    with worker(STALLING, STALLED=str(tmp_path / "stalled")):
        eventually((tmp_path / "stalled").exists, 90)
    tasks.disburse(loan)  # the broker delivers it again
    assert not Posting.objects.exists()
    let_time_pass(31)  # the trade's keep_alive
    with worker(), beat(tmp_path):
        eventually(lambda: locks.holder(loan) is None, 90)
    assert (Posting.objects.count(), BankPayment.objects.get().requests) == (1, 1)


def test_nightly_interest_killed_midway_and_run_again_accrues_once(make_loans, other, tmp_path):
    count = int(os.environ.get("TEST_NIGHTLY_LOANS", 5000))
    loans, stop, day = make_loans(count), threading.Event(), "2026-03-01"

    def repay():
        pick = random.Random(1)
        while not stop.wait(0.01):
            with suppress(LockHeld):
                trades.repay(pick.choice(loans), Decimal(1), f"R{pick.getrandbits(60)}")

    repaying = other.start(repay)
    stalling = {"STALLED": str(tmp_path / "stalled"), "STALL_AT": str(loans[count // 2 + 7])}
    try:
        tasks.nightly_interest.delay(day)
        while not (tmp_path / "stalled").exists():  # again if that very loan was being repaid
            with worker(STALLING, **stalling):
                eventually(lambda: (tmp_path / "stalled").exists() or drained(), 500)
            tasks.nightly_interest.delay(day)
        client.redis().flushdb()
        stranded = LoanInvoiceLock.objects.held().filter(lock_trade_code="INTEREST")
        assert stranded.exists()
        let_time_pass(601, lock_trade_code="INTEREST")
        locks.sweep()
        eventually(lambda: not stranded.exists())  # a repayment may be taking one over

        with worker():
            for last_run in (False, True):
                if last_run:  # for the loans that were being repaid
                    stop.set()
                    repaying.result()
                expected = InterestChunk.objects.count() + -(-count // interest.CHUNK)
                tasks.nightly_interest.delay(day)
                eventually(lambda: InterestChunk.objects.count() >= expected, 500)  # noqa: B023
    finally:
        stop.set()

    accruals = Posting.objects.filter(kind="interest").values("loan").annotate(n=Count("*"))
    assert Counter(row["n"] for row in accruals) == {1: count}
    assert Posting.objects.filter(kind="repayment").exists()
    books = Loan.objects.annotate(posted=Sum("postings__amount") + F("principal"))
    assert all(abs(a - b) < 0.001 for a, b in books.values_list("balance", "posted"))
