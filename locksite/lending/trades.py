"""The trades on one loan or a pool. Each takes the lock, checks the loan, and posts in guard()."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from django.utils.translation import gettext as _

from loanlocks import locks

from . import bank
from .models import Loan, Posting

Kind, Status = Posting.Kind, Loan.Status


class Refused(Exception):
    """The loan is not in a state for this trade."""


def disbursement_serial(loan_id: int) -> str:
    # The same for every attempt, whoever makes it, so that `once` and the bank see a repeat.
    return f"disburse-{loan_id}"


def disburse(loan_id: int, by: Any = "") -> None:
    loan = Loan.objects.get(pk=loan_id)
    serial = disbursement_serial(loan_id)
    with locks.acquire(loan_id, trade_code="DISBURSE", serial_no=serial, locked_by=by) as lock:
        loan.refresh_from_db()
        if loan.status != Status.APPROVED:
            lock.release(failed=True)  # no money has moved, so staff have nothing to look into
            raise Refused(_("Only an approved loan can be disbursed."))
        bank.pay(loan, idempotency_key=lock.serial_no)
        with lock.guard():
            _post(loan, Kind.DISBURSEMENT, loan.principal, serial, Status.ACTIVE)
            lock.release()


def settle(loan_id: int, by: Any = "") -> None:
    """Finish a disbursement that broke off, according to what the bank says happened."""
    serial = disbursement_serial(loan_id)
    hold = locks.holder(loan_id)
    if hold and hold.serial_no == serial and hold.needs_attention:
        lock = locks.resume(loan_id, serial_no=serial)
    else:  # staff may have force-released it
        lock = locks.acquire(loan_id, trade_code="SETTLE", locked_by=by)
    with lock, lock.guard():
        loan, paid = Loan.objects.get(pk=loan_id), bank.has_paid(serial)
        if paid and loan.status == Status.APPROVED:
            _post(loan, Kind.DISBURSEMENT, loan.principal, serial, Status.ACTIVE)
        lock.release(failed=not paid)
    if not paid:
        raise Refused(_("The bank has not paid this loan out. It can be disbursed."))


def repay(loan_id: int, amount: Decimal, reference: str, by: Any = "") -> None:
    """`reference` is the payment's own, so that one payment is booked once."""
    lock = locks.acquire(loan_id, trade_code="REPAY", serial_no=reference, locked_by=by)
    with lock, lock.guard():
        loan = _active(loan_id)
        if not 0 < amount <= loan.balance:
            raise Refused(_("A repayment must be above zero and no more than the balance."))
        status = Status.REPAID if amount == loan.balance else Status.ACTIVE
        _post(loan, Kind.REPAYMENT, -amount, lock.serial_no, status)
        lock.release()


def write_off(loan_id: int, by: Any = "") -> None:
    with locks.acquire(loan_id, trade_code="WRITE_OFF", locked_by=by) as lock, lock.guard():
        loan = _active(loan_id)
        _post(loan, Kind.WRITE_OFF, -loan.balance, lock.serial_no, Status.WRITTEN_OFF)
        lock.release()


def reverse(posting_id: int, by: Any = "") -> None:
    """Undo a repayment or a write-off."""
    posting = Posting.objects.get(pk=posting_id)
    if posting.kind not in (Kind.REPAYMENT, Kind.WRITE_OFF):
        raise Refused(_("Only a repayment or a write-off can be reversed."))
    serial = f"reverse-{posting.pk}"
    lock = locks.acquire(posting.loan_id, trade_code="REVERSE", serial_no=serial, locked_by=by)
    with lock, lock.guard():
        loan = Loan.objects.get(pk=posting.loan_id)
        if loan.status == Status.WRITTEN_OFF and posting.kind != Kind.WRITE_OFF:
            raise Refused(_("Reverse the write-off first."))
        _post(loan, Kind.REVERSAL, -posting.amount, lock.serial_no, Status.ACTIVE)
        lock.release()


def transfer(loan_ids: Sequence[int], buyer: str, by: Any = "") -> None:
    """Sell a pool of loans: all of them, or none."""
    with locks.acquire_many(loan_ids, trade_code="TRANSFER", locked_by=by) as batch, batch.guard():
        pool = Loan.objects.filter(pk__in=batch.loan_ids, status=Status.ACTIVE)
        if pool.update(owner=buyer) != len(batch):
            raise Refused(_("Every loan in a pool must be active."))
        Posting.objects.bulk_create(
            Posting(loan_id=pk, kind=Kind.TRANSFER, amount=0, serial_no=batch.serial_no, note=buyer)
            for pk in batch.loan_ids
        )
        batch.release()


def _active(loan_id: int) -> Loan:
    loan = Loan.objects.get(pk=loan_id)
    if loan.status != Status.ACTIVE:
        raise Refused(_("The loan is not active."))
    return loan


def _post(loan: Loan, kind: str, amount: Decimal, serial_no: str, status: str) -> None:
    Posting.objects.create(loan=loan, kind=kind, amount=amount, serial_no=serial_no)
    loan.balance += amount
    loan.status = status
    loan.save(update_fields=["balance", "status"])
