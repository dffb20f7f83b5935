"""A lender that follows the guide. A Counter stands for a posting, and its value is the loan.

It does not look at the loan's status, so that only the lock stands between it and a second posting.
"""

import os
from contextlib import suppress

import httpx
from celery import shared_task

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost
from tests.testapp.models import Counter


@shared_task(name="disburse", autoretry_for=[LockHeld], max_retries=None, default_retry_delay=0.5)
def disburse(loan_id):
    with suppress(AlreadyCompleted), locks.acquire(loan_id, trade_code="DISBURSE") as lock:
        pay_out(lock)
    reached("the end", loan_id)


def pay_out(lock):
    if reached("before the bank", lock.loan_id) == "retry":
        raise disburse.retry()
    reference = {"serial_no": lock.serial_no, "version": lock.version}
    if call("pay", lock.loan_id, key=lock.idempotency_key, reference=reference) == "accepted":
        lock.hand_off()
        reached("handed off", lock.loan_id)
    else:
        reached("after the bank", lock.loan_id)
        with lock.complete():
            Counter.objects.create(value=lock.loan_id)
            reached("inside complete", lock.loan_id)


def bank_has_paid(loan_id, serial_no, version):
    with suppress(LockLost):
        lock = locks.resume(loan_id, serial_no=serial_no, version=version, by="bank")
        with lock, lock.complete():
            Counter.objects.create(value=loan_id)
    return locks.status(loan_id, trade_code="DISBURSE", serial_no=serial_no)


def reached(point, loan_id):
    """Tell the test, which may kill this process before it answers."""
    return call(point, loan_id)


def call(point, loan_id, **details):
    body = {"point": point, "loan_id": int(loan_id), "pid": os.getpid(), **details}
    return httpx.post(os.environ["BANK_URL"], json=body, trust_env=False, timeout=60).json()
