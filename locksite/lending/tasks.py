import logging
from datetime import date

from celery import shared_task
from django.db import OperationalError
from django.utils import timezone

from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost

from . import interest, trades
from .models import InterestRun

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
        logger.info("loan=%s: another delivery has the disbursement", loan_id)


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
