import logging
from contextlib import suppress
from datetime import date

from celery import shared_task
from django.core.paginator import Paginator
from django.db import OperationalError
from django.utils import timezone

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost

from . import bank, interest, trades
from .models import InterestRun, Loan

logger = logging.getLogger(__name__)


@shared_task(autoretry_for=[LockHeld], retry_backoff=True, max_retries=8)
def disburse(loan_id: int) -> None:
    try:
        trades.disburse(loan_id, by="worker")
    except AlreadyCompleted:
        logger.info("loan=%s: already disbursed", loan_id)
    except LockHeld as error:
        if not error.holder or error.holder.trade_code != "DISBURSE":
            raise
        logger.info("loan=%s: another delivery, or the sweep, will finish the payout", loan_id)


@shared_task
def reconcile_earlier_payouts() -> None:
    """Settle the payouts that broke off under an `earlier_bank_key`, which the sweep leaves alone.

    One that the bank has paid is posted. One that it has not is freed, for staff to disburse.
    """
    loans = Loan.objects.filter(status=Loan.Status.APPROVED).exclude(earlier_bank_key="")
    keys = Paginator(loans.order_by("pk").values_list("pk", "earlier_bank_key"), 10_000)
    for page in keys:
        holds = locks.holders(loan_id for loan_id, _key in page)
        for loan_id, key in page:
            if (hold := holds.get(loan_id)) and hold.serial_no == key and hold.needs_attention:
                with (
                    suppress(LockLost),  # somebody else has just settled it
                    locks.resume(loan_id, serial_no=key, version=hold.version, by="worker") as lock,
                ):
                    if bank.has_paid(key):
                        trades.pay_out(lock)
                    else:
                        lock.release(failed=True)


@shared_task
def nightly_interest(day: str | None = None) -> None:
    run = InterestRun.objects.create(day=day or timezone.localdate())
    send_interest_chunks(run.pk)


@shared_task
def send_interest_chunks(run_id: int) -> None:
    run = InterestRun.objects.filter(pk=run_id).first()
    if run is None:  # staff were told that the broker had not taken it
        return
    run.loans = 0
    for loan_ids in interest.chunks(run.day):
        accrue_interest.delay(loan_ids, run.day.isoformat(), run.pk)
        run.loans += len(loan_ids)
    run.save(update_fields=["loans"])


@shared_task(autoretry_for=[LockLost, OperationalError], retry_backoff=True, max_retries=8)
def accrue_interest(loan_ids: list[int], day: str, run_id: int | None = None) -> None:
    interest.accrue(loan_ids, date.fromisoformat(day), run_id)
