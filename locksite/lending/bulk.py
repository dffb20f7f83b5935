"""Writes many postings, and adds them to their loans' balances. The caller holds the locks."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from django.db import connection
from django.db.models import F
from django.utils import timezone

from .models import Loan, Posting

Entry = tuple[int, str, Decimal]  # a loan's id, a kind of posting and an amount

ONE_STATEMENT = """
    WITH posted AS (
        INSERT INTO lending_posting (serial_no, created_at, note, loan_id, kind, amount)
        SELECT %s, %s, '', * FROM UNNEST(%s::bigint[], %s::text[], %s::numeric[])
        RETURNING loan_id, amount
    )
    UPDATE lending_loan SET balance = balance + total
    FROM (SELECT loan_id, SUM(amount) AS total FROM posted GROUP BY loan_id) AS totals
    WHERE id = loan_id
"""


def post_many(entries: Sequence[Entry], serial_no: str) -> None:
    if entries and connection.vendor == "postgresql":
        _in_one_statement(entries, serial_no)
    else:
        _through_the_orm(entries, serial_no)


def _through_the_orm(entries: Sequence[Entry], serial_no: str) -> None:
    Posting.objects.bulk_create(
        Posting(loan_id=loan_id, kind=kind, amount=amount, serial_no=serial_no)
        for loan_id, kind, amount in entries
    )
    totals: dict[int, Decimal] = defaultdict(Decimal)
    for loan_id, _kind, amount in entries:
        totals[loan_id] += amount
    loans = [Loan(pk=loan_id, balance=F("balance") + total) for loan_id, total in totals.items()]
    Loan.objects.bulk_update(loans, ["balance"], batch_size=250)


def _in_one_statement(entries: Sequence[Entry], serial_no: str) -> None:
    """The same, without the ORM's work on each row, which would be most of a nightly run."""
    arrays = ["{" + ",".join(map(str, column)) + "}" for column in zip(*entries, strict=True)]
    with connection.cursor() as cursor:
        cursor.execute(ONE_STATEMENT, [serial_no, timezone.now(), *arrays])
