"""Nightly interest and penalties. A day can be run any number of times, and accrues once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone
from django.utils.translation import gettext_noop

from loanlocks import locks
from loanlocks.exceptions import LockHeld

from .models import CENT, MAX_BALANCE, InterestChunk, InterestRun, Loan, Posting

CHUNK = 500
PENALTY_RATE = Decimal(18)  # percent a year, once the loan is past due
INTEREST, PENALTY = Posting.Kind.INTEREST.value, Posting.Kind.PENALTY.value

Charges = dict[str, Decimal]  # by kind of posting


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


def charges(loan: Any, day: date) -> Charges:
    if loan.annual_rate is None:
        raise ValueError(gettext_noop("The loan has no interest rate."))
    rates = {INTEREST: loan.annual_rate}
    if day > loan.due_on:
        rates[PENALTY] = PENALTY_RATE
    amounts = {
        kind: (loan.balance * rate / 36500).quantize(CENT, ROUND_HALF_UP)
        for kind, rate in rates.items()
    }
    if loan.balance + sum(amounts.values()) > MAX_BALANCE:
        raise ValueError(gettext_noop("The balance would be too large to store."))
    return amounts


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
    with batch, batch.guard():
        # Plain rows: making 100,000 model instances would take longer than all the rest.
        rows = due(day).filter(pk__in=batch.loan_ids)
        columns = ("pk", "balance", "annual_rate", "due_on")
        loans = {loan.pk: loan for loan in rows.values_list(*columns, named=True)}
        charged: dict[int, Charges] = {}
        for lock in batch:
            try:
                if lock.loan_id in loans:
                    charged[lock.loan_id] = charges(loans[lock.loan_id], day)
                    continue
                accrual.not_due.append(lock.loan_id)
            except Exception as error:  # one bad loan must not stop the book
                accrual.failed[lock.loan_id] = str(error)
            lock.release(failed=True)  # so that the day can still be accrued on it later
        if charged:
            _write(charged, serial)
        batch.release()
    accrual.done = list(charged)
    for loan_id, refusal in batch.skipped.items():
        if isinstance(refusal, LockHeld):
            accrual.skipped[int(loan_id)] = refusal.holder.trade_code if refusal.holder else ""
        else:
            accrual.already_done.append(int(loan_id))
    return accrual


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


def _write(charged: dict[int, Charges], serial: str) -> None:
    """Two plain statements: bulk_create() and bulk_update() take several times as long."""
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    postings = [
        (loan_id, kind, amount, serial, now)
        for loan_id, amounts in charged.items()
        for kind, amount in amounts.items()
    ]
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO lending_posting (loan_id, kind, amount, serial_no, created_at, note) "
            "VALUES " + ", ".join(["(%s, %s, %s, %s, %s, '')"] * len(postings)),
            list(chain(*postings)),
        )
    totals = [(loan_id, sum(amounts.values())) for loan_id, amounts in charged.items()]
    added = RawSQL(f"balance + CASE id {'WHEN %s THEN %s ' * len(totals)}END", list(chain(*totals)))
    Loan.objects.filter(pk__in=charged).update(balance=added)
