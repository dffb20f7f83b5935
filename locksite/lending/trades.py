"""The trades on a loan or a pool. Each takes the lock, checks the loan, and posts in complete()."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from loanlocks import locks

from . import bank
from .models import MAX_BALANCE, Loan, Posting

Kind, Status = Posting.Kind, Loan.Status


class Refused(Exception):
    """The loan is not in a state for this trade."""


class PoolRefused(Refused):
    """Some of a pool's loans are not. `reasons` has each one's."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons


def disburse(loan_id: int, by: Any = "") -> None:
    loan = Loan.objects.get(pk=loan_id)
    with locks.acquire(loan.pk, trade_code="DISBURSE", locked_by=by) as lock:
        paid = pay_out(lock)
    if not paid:
        raise Refused(_("Only an approved loan can be disbursed."))


def pay_out(lock: locks.Lock) -> bool:
    """Pay and post. After a crash or a timeout, the sweep runs this again: see LOANLOCKS_TRADES."""
    loan = Loan.objects.get(pk=lock.loan_id)
    if loan.status != Status.APPROVED:
        lock.release(failed=True)
        return False
    key = loan.earlier_bank_key or lock.idempotency_key
    if not bank.has_paid(key):  # staff may try again days later, when the key no longer protects
        bank.pay(loan, idempotency_key=key)
    with lock.complete():
        _post(loan, Kind.DISBURSEMENT, loan.principal, key)
    return True


def repay(loan_id: int, amount: Decimal, reference: str, by: Any = "", again: bool = False) -> None:
    """`reference` is the payment's own, so that one payment is booked once.

    `again` says that its booking was reversed, and that it is to be booked afresh.
    """
    serial = _repayment_serial(loan_id, reference, again)
    lock = locks.acquire(loan_id, trade_code="REPAY", serial_no=serial, locked_by=by)
    with lock, lock.complete():
        _repayment_serial(loan_id, reference, again)  # now that nobody else can book it
        loan = _active(Loan.objects.get(pk=loan_id))
        if not 0 < amount <= loan.balance:
            raise Refused(_("A repayment must be above zero and no more than the balance."))
        _post(loan, Kind.REPAYMENT, -amount, reference)


def write_off(loan_id: int, by: Any = "", seen: str | None = None) -> None:
    """`seen` is the loan's fingerprint on the page where somebody decided this."""
    with locks.acquire(loan_id, trade_code="WRITE_OFF", locked_by=by) as lock, lock.complete():
        loan = _active(Loan.objects.get(pk=loan_id), seen)
        _post(loan, Kind.WRITE_OFF, -loan.balance, lock.serial_no)


def reverse(posting_id: int, by: Any = "") -> None:
    """Undo a repayment, a write-off, or a day's interest or penalty."""
    posting = Posting.objects.get(pk=posting_id)
    if posting.kind not in (Kind.REPAYMENT, Kind.WRITE_OFF, Kind.INTEREST, Kind.PENALTY):
        raise Refused(_("Only a repayment, a write-off, interest or a penalty can be reversed."))
    serial = f"reverse-{posting.pk}"
    lock = locks.acquire(posting.loan_id, trade_code="REVERSE", serial_no=serial, locked_by=by)
    with lock, lock.complete():
        loan = Loan.objects.get(pk=posting.loan_id)
        if loan.status == Status.WRITTEN_OFF and posting.kind != Kind.WRITE_OFF:
            raise Refused(_("Reverse the write-off first."))
        if not 0 <= loan.balance - posting.amount <= MAX_BALANCE:
            raise Refused(_("The balance would be below zero, or too large to store."))
        _post(loan, Kind.REVERSAL, -posting.amount, serial)


def transfer(
    loan_ids: Sequence[int], buyer: str, by: Any = "", seen: Mapping[int, str] | None = None
) -> None:
    """Sell a pool of loans: all of them, or none. `seen` has each loan's fingerprint."""
    batch = locks.acquire_many(loan_ids, trade_code="TRANSFER", locked_by=by)
    with batch, batch.complete():
        pool = Loan.objects.filter(pk__in=loan_ids)
        reasons = {
            loan.pk: reason
            for loan in pool
            if (reason := _objection(loan, seen[loan.pk] if seen else None))
        }
        if reasons:
            raise PoolRefused(reasons)
        pool.update(owner=buyer)
        Posting.objects.bulk_create(
            Posting(loan_id=pk, kind=Kind.TRANSFER, amount=0, serial_no=batch.serial_no, note=buyer)
            for pk in batch.loan_ids
        )


def _repayment_serial(loan_id: int, reference: str, again: bool) -> str:
    postings = Posting.objects.filter(loan=loan_id)
    booked = postings.filter(kind=Kind.REPAYMENT, serial_no__iexact=reference).last()
    if booked is None:
        return reference
    if not postings.filter(kind=Kind.REVERSAL, serial_no=f"reverse-{booked.pk}").exists():
        text = _("This reference is already booked, as a repayment of %(amount)s.")
        raise Refused(text % {"amount": -booked.amount})
    if not again:
        raise Refused(_("This reference was booked, then reversed. Tick the box to book it again."))
    return f"rebook-{booked.pk}"


def _objection(loan: Loan, seen: str | None) -> str | None:
    if loan.status != Status.ACTIVE:
        return _("The loan is not active.")
    if seen not in (None, loan.fingerprint):
        return _("The loan has changed since the page showed it. Look at it again.")
    return None


def _active(loan: Loan, seen: str | None = None) -> Loan:
    if reason := _objection(loan, seen):
        raise Refused(reason)
    return loan


def _post(loan: Loan, kind: str, amount: Decimal, serial_no: str) -> None:
    Posting.objects.create(loan=loan, kind=kind, amount=amount, serial_no=serial_no)
    loan.balance += amount
    if kind == Kind.WRITE_OFF:
        loan.status = Status.WRITTEN_OFF
    else:
        loan.status = Status.ACTIVE if loan.balance else Status.REPAID
    if kind == Kind.DISBURSEMENT:
        loan.disbursed_on = timezone.localdate()
    loan.save(update_fields=["balance", "status", "disbursed_on"])
