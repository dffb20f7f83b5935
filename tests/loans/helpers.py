from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.models import F

from loanlocks import locks
from loanlocks.engine.clock import Later
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.servers import ISOLATION

TABLE = LoanInvoiceLock._meta.db_table
UTC_NOW = {
    "postgresql": "NOW()",
    "mysql": "UTC_TIMESTAMP()",
    "sqlite": "DATETIME('now')",
}
TIMES = "lock_time expire_time alive_until reconcile_at reconcile_until seen_lock_time seen_at"
TIMES = TIMES.split()


def take(loan_id="L1", trade_code="PLAIN", **options):
    return locks.acquire(loan_id, trade_code=trade_code, **options)


def take_many(loan_ids, trade_code="PLAIN", **options):
    return locks.acquire_many(loan_ids, trade_code=trade_code, **options)


def let_time_pass(seconds=3600, **which):
    """Move the holds into the past, which the locks cannot tell from the clock moving on."""
    earlier = {c: Later(F(c), -seconds * 10**6) for c in TIMES}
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
def after(words, interruption):
    """Run the interruption once, just after this thread's first statement with those words."""
    pending = [interruption]

    def interrupt(execute, statement, *arguments):
        result = execute(statement, *arguments)
        if pending and words in statement:
            pending.pop()()
        return result

    with connection.execute_wrapper(interrupt):
        yield
    assert not pending


def fail(lock):
    with pytest.raises(TimeoutError), lock:
        raise TimeoutError("no answer from the bank")


def force(loan_id="L1", **answer):
    version = locks.holder(loan_id).version
    locks.force_release(loan_id, version=version, by="me", reason="test", **answer)
    return version


def only_on(*vendors):
    return pytest.mark.skipif(connection.vendor not in vendors, reason=f"for {vendors}")


def read_committed(reason):
    return pytest.mark.skipif(bool(ISOLATION), reason=reason)


long_guard_survives = pytest.mark.skipif(
    (connection.vendor, ISOLATION) == ("postgresql", "serializable"),
    reason="the server may abort a transaction for sharing an index page with another",
)


def mend(lock):
    """The MEND trade's `reconcile`. A test says what it does by replacing `mending.action`."""
    mending.action(lock)


mending = SimpleNamespace(action=None)
