import logging
from datetime import date

from celery import shared_task
from django.utils import timezone

from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost

from . import interest, trades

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
    day = day or timezone.localdate().isoformat()
    for loan_ids in interest.chunks():
        accrue_interest.delay(loan_ids, day)


@shared_task(autoretry_for=[LockLost], retry_backoff=True)
def accrue_interest(loan_ids: list[int], day: str) -> None:
    interest.accrue(loan_ids, date.fromisoformat(day))
