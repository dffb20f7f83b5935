from contextlib import contextmanager

import pytest
from django.db import connection
from django.db.models import F, Value

from loanlocks import locks
from loanlocks.clock import Later
from loanlocks.models import LoanInvoiceLock, LoanLockHistory

TABLE = LoanInvoiceLock._meta.db_table
UTC_NOW = {
    "postgresql": "NOW()",
    "mysql": "UTC_TIMESTAMP()",
    "sqlite": "DATETIME('now')",
}


def take(loan_id="L1", trade_code="PLAIN", **options):
    return locks.acquire(loan_id, trade_code=trade_code, **options)


def take_many(loan_ids, trade_code="PLAIN", **options):
    return locks.acquire_many(loan_ids, trade_code=trade_code, **options)


def let_time_pass(seconds=3600, **which):
    """Move the holds into the past, which the locks cannot tell from the clock moving on."""
    earlier = {c: Later(F(c), Value(-seconds * 10**6)) for c in ("lock_time", "expire_time")}
    LoanInvoiceLock.objects.held().filter(**which).update(**earlier)


def outcomes(loan_id="L1"):
    rows = LoanLockHistory.objects.filter(loan_id=loan_id).order_by("version")
    return list(rows.values_list("outcome", flat=True))


def sql(statement, *params):
    with connection.cursor() as cursor:
        cursor.execute(
            statement.format(table=TABLE, now=UTC_NOW[connection.vendor]), params or None
        )
        return cursor.fetchall() if cursor.description else cursor.rowcount


def prepare(state, loan_id="L1"):
    if state != "no row":
        lock = take(loan_id)
        let_time_pass(loan_id=loan_id) if state == "overdue" else lock.release()


STATES = pytest.mark.parametrize("state", ["no row", "free", "overdue"])


@contextmanager
def after(monkeypatch, module, name, interruption):
    """Run the interruption once, just after the first call of that function."""
    original = getattr(module, name)

    def wrapper(*args, **kwargs):
        monkeypatch.setattr(module, name, original)
        result = original(*args, **kwargs)
        interruption()
        return result

    monkeypatch.setattr(module, name, wrapper)
    yield
    assert getattr(module, name) is original
