"""Nightly interest and penalties. A day can be run any number of times, and accrues once."""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

from loanlocks import locks
from loanlocks.exceptions import LockHeld

from .models import CENT, InterestChunk, Loan, Posting

CHUNK = 500
PENALTY_RATE = Decimal(18)  # percent a year, once the loan is past due


def chunks() -> Iterator[list[int]]:
    active = Loan.objects.filter(status=Loan.Status.ACTIVE).order_by("pk")
    last = 0
    while ids := list(active.filter(pk__gt=last).values_list("pk", flat=True)[:CHUNK]):
        yield ids
        last = ids[-1]


def charges(loan: Loan, day: date) -> dict[str, Decimal]:
    if loan.annual_rate is None:
        raise ValueError("The loan has no interest rate.")
    rates: dict[str, Decimal] = {Posting.Kind.INTEREST: loan.annual_rate}
    if day > loan.due_on:
        rates[Posting.Kind.PENALTY] = PENALTY_RATE
    return {
        kind: (loan.balance * rate / 100 / 365).quantize(CENT, ROUND_HALF_UP)
        for kind, rate in rates.items()
    }


def accrue(loan_ids: Sequence[int], day: date) -> InterestChunk:
    serial = f"interest-{day}"
    batch = locks.acquire_many(
        loan_ids, trade_code="INTEREST", serial_no=serial, locked_by="nightly run", skip_held=True
    )
    with batch, batch.guard():
        held = {lock.loan_id: lock for lock in batch}
        loans, postings, failed = [], [], {}
        for loan in Loan.objects.filter(pk__in=held, status=Loan.Status.ACTIVE):
            try:
                amounts = charges(loan, day)
            except Exception as error:  # one bad loan must not stop the book
                failed[loan.pk] = str(error)
                held[loan.pk].release(failed=True)
                continue
            loan.balance += sum(amounts.values())
            loans.append(loan)
            postings += [
                Posting(loan=loan, kind=kind, amount=amount, serial_no=serial)
                for kind, amount in amounts.items()
            ]
        Posting.objects.bulk_create(postings)
        Loan.objects.bulk_update(loans, ["balance"])
        batch.release()
        skipped = {
            str(loan_id): error.holder.trade_code if error.holder else "?"
            for loan_id, error in batch.skipped.items()
            if isinstance(error, LockHeld)
        }
        return InterestChunk.objects.create(
            day=day,
            first_loan=loan_ids[0],
            done=len(loans),
            already_done=len(batch.skipped) - len(skipped),
            skipped=skipped,
            failed=failed,
        )
