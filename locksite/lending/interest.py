"""Nightly interest and penalties. A day can be run any number of times, and accrues once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext_noop

from loanlocks import locks
from loanlocks.exceptions import LockHeld

from . import bulk
from .models import CENT, MAX_BALANCE, InterestChunk, InterestRun, Loan, Posting

CHUNK = 2000
PENALTY_RATE = Decimal(18)  # percent a year, once the loan is past due
INTEREST, PENALTY = Posting.Kind.INTEREST.value, Posting.Kind.PENALTY.value


@dataclass
class Accrual:
    """What became of each loan."""

    done: list[int] = field(default_factory=list)
    already_done: list[int] = field(default_factory=list)
    not_due: list[int] = field(default_factory=list)  # not active, or disbursed after the day
    skipped: dict[int, str] = field(default_factory=dict)  # by the trade that held it
    failed: dict[int, str] = field(default_factory=dict)  # the error, in English


def due(day: date) -> QuerySet[Loan]:
    return Loan.objects.filter(status=Loan.Status.ACTIVE).exclude(disbursed_on__gt=day)


def chunks(day: date = date.max) -> Iterator[list[int]]:
    ids, last = due(day).order_by("pk").values_list("pk", flat=True), 0
    while chunk := list(ids.filter(pk__gt=last)[:CHUNK]):
        yield chunk
        last = chunk[-1]


def charges(loan: Any, day: date) -> list[bulk.Entry]:
    if loan.annual_rate is None:
        raise ValueError(gettext_noop("The loan has no interest rate."))
    interest = _for_one_day(loan.balance, loan.annual_rate)
    entries, balance = [(loan.pk, INTEREST, interest)], loan.balance + interest
    if day > loan.due_on:
        penalty = _for_one_day(loan.balance, PENALTY_RATE)
        entries.append((loan.pk, PENALTY, penalty))
        balance += penalty
    if balance > MAX_BALANCE:
        raise ValueError(gettext_noop("The balance would be too large to store."))
    return entries


def _for_one_day(balance: Decimal, percent_a_year: Decimal) -> Decimal:
    return (balance * percent_a_year / 36500).quantize(CENT, ROUND_HALF_UP)


def accrue(loan_ids: Sequence[int], day: date, run_id: int | None = None) -> InterestChunk:
    """Post the day's interest on one chunk, and record that under its run, or a run of its own."""
    accrual = post(loan_ids, day)
    run_id = run_id or InterestRun.objects.create(day=day, loans=len(loan_ids)).pk
    return record(run_id, loan_ids[0], accrual)


def post(loan_ids: Sequence[int], day: date, by: Any = "nightly run") -> Accrual:
    accrual, serial = Accrual(), f"interest-{day}"
    batch = locks.acquire_many(
        loan_ids, trade_code="INTEREST", serial_no=serial, locked_by=by, skip_held=True
    )
    with batch, batch.complete():
        loans = _read_due(loan_ids, day)
        entries: list[bulk.Entry] = []
        for lock in batch:
            loan = loans.get(lock.loan_id)
            if loan is None:
                accrual.not_due.append(lock.loan_id)
                lock.release(failed=True)  # so that the day can still be accrued on it later
                continue
            try:
                entries += charges(loan, day)
            except Exception as error:  # one bad loan must not stop the book
                accrual.failed[loan.pk] = str(error)
                lock.release(failed=True)
            else:
                accrual.done.append(loan.pk)
        bulk.post_many(entries, serial)
    for loan_id, refusal in batch.skipped.items():
        if isinstance(refusal, LockHeld):
            accrual.skipped[int(loan_id)] = refusal.holder.trade_code if refusal.holder else ""
        else:
            accrual.already_done.append(int(loan_id))
    return accrual


def _read_due(loan_ids: Sequence[int], day: date) -> dict[int, Any]:
    """As plain rows: making 100,000 model instances would take longer than all the rest."""
    loans = due(day).filter(pk__range=(min(loan_ids), max(loan_ids)))
    if len(loan_ids) < CHUNK:  # a full chunk fills its range, and its ids are slow to send
        loans = loans.filter(pk__in=loan_ids)
    rows = loans.values_list("pk", "balance", "annual_rate", "due_on", named=True)
    return {loan.pk: loan for loan in rows}


def record(run_id: int, first_loan: int, accrual: Accrual) -> InterestChunk:
    """A chunk may be delivered twice. Its second result counts only if it posted something."""
    results = InterestChunk.objects
    save = results.update_or_create if accrual.done else results.get_or_create
    result = {
        "done": len(accrual.done),
        "already_done": len(accrual.already_done),
        "not_due": len(accrual.not_due),
        "skipped": accrual.skipped,
        "failed": accrual.failed,
    }
    return save(run_id=run_id, first_loan=first_loan, defaults=result)[0]
