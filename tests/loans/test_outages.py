"""The database fails, or stalls, at an awkward moment."""

from contextlib import ExitStack

import pytest
from django.db import OperationalError, connection, transaction

from loanlocks import locks
from loanlocks.models import LoanLockHistory
from tests.actors import cut_connection, until_blocked
from tests.servers import eventually
from tests.testapp.models import Counter

from .helpers import outcomes, sql, take, take_many


def test_the_bodys_exception_wins_over_an_outage_during_the_release():
    def outage(*args):
        raise OperationalError("gone away")

    with ExitStack() as stack, pytest.raises(KeyError), take():
        stack.enter_context(connection.execute_wrapper(outage))
        raise KeyError
    assert locks.holder("L1")


@pytest.mark.row_locks
@pytest.mark.parametrize("ids", [["L1"], ["L1", "L2"]])
def test_a_body_that_loses_its_connection_still_has_its_failure_recorded(ids):
    def cut_and_count():
        cut_connection()
        Counter.objects.count()

    with pytest.raises(OperationalError), take_many(ids, "KEEP"):
        cut_and_count()
    assert "OperationalError" in locks.holder("L1").error


@pytest.mark.row_locks
def test_a_connection_lost_just_after_a_guards_commit_is_not_left_unusable(other):
    def work():
        commit = connection._commit

        def commit_and_cut():
            del connection._commit
            commit()
            cut_connection()

        with take(trade_code="ONCE", serial_no="S") as lock:
            with lock.guard():
                Counter.objects.create()
                connection._commit = commit_and_cut
            Counter.objects.count()

    with pytest.raises(OperationalError):
        other.do(work)
    other.do(lambda: connection.close_if_unusable_or_obsolete())  # as after a request or task
    assert other.do(locks.holder, "L1").needs_attention
    assert Counter.objects.count() == 1


@pytest.mark.skipif(connection.vendor != "mysql", reason="InnoDB's auto-increment lock")
def test_a_release_waits_for_a_batch_that_is_writing_its_history(actor):
    lock, last = take(), Counter.objects.bulk_create([Counter(pk=1), Counter(pk=2)])[-1]
    blocker, batch, holder = actor(), actor(), actor()
    blocker.enter(transaction.atomic())
    blocker.do(last.save)
    meta = LoanLockHistory._meta
    row = {field.column: "0" for field in meta.fields[1:]} | {"locked_at": "{now}"}
    row["ended_at"] = "{now}"
    # It writes one row, and keeps the auto-increment lock while it waits to read the next.
    copying = batch.start(
        sql,
        f"INSERT INTO {meta.db_table} ({', '.join(row)}) "
        f"SELECT {', '.join(row.values())} FROM testapp_counter FOR UPDATE",
    )
    until_blocked(copying)
    releasing = holder.start(lock.release)
    inserts = "SELECT id FROM information_schema.processlist WHERE info LIKE 'INSERT%'"
    eventually(lambda: releasing.done() or len(sql(inserts)) == 2)
    blocker.commit()
    copying.result()
    releasing.result()
    assert outcomes() == ["completed"]
