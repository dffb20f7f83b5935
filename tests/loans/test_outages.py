"""The database fails, or stalls, at an awkward moment."""

import os
import signal
from contextlib import ExitStack, suppress

import pytest
from django.db import Error, OperationalError, connection, transaction

from loanlocks import locks
from loanlocks.exceptions import LockHeld, OutcomeMissing, TransactionConflict
from loanlocks.models import LoanLockHistory
from tests.actors import cut_connection, until_blocked
from tests.relay import Relay
from tests.servers import eventually
from tests.testapp.models import Counter

from .helpers import after, only_on, outcomes, sql, take, take_many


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
    assert other.do(locks.holder, "L1").needs_attention
    assert Counter.objects.count() == 1


@pytest.mark.row_locks
def test_a_thread_that_catches_that_error_can_go_on():
    lock, commit = take(), connection._commit

    def commit_and_cut():
        del connection._commit
        commit()
        cut_connection()

    with suppress(OperationalError), lock.guard():
        connection._commit = commit_and_cut
    with lock.complete():
        Counter.objects.create()
    assert outcomes() == ["completed"]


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


def enter(block):
    with block:
        Counter.objects.create()


@pytest.mark.row_locks
@pytest.mark.parametrize(
    "verb",
    [
        lambda lock: enter(lock.complete()),
        lambda lock: (enter(lock.guard()), lock.release()),
        lambda lock: (lock.renew(), lock.release()),
        lambda lock: lock.release(),
        lambda lock: locks.release("L1", serial_no="S"),
        lambda lock: locks.resume("L1", serial_no="S").release(),
        lambda lock: (take("L2"), lock.release()),
    ],
)
def test_a_connection_dropped_while_the_bank_is_called_costs_nothing(verb):
    lock = take(trade_code="PAY", serial_no="S")
    cut_connection()
    verb(lock)
    assert outcomes() == ["completed"]


@pytest.mark.row_locks
@pytest.mark.own_session
def test_the_posting_commits_after_the_server_has_dropped_the_idle_connection(other):
    if connection.vendor == "mysql":
        ((session,),) = sql("SELECT CONNECTION_ID()")
        gone = f"SELECT COUNT(*) = 0 FROM information_schema.processlist WHERE id = {session}"
        drop_when_idle = "SET wait_timeout = 1"
    else:
        ((session,),) = sql("SELECT PG_BACKEND_PID()")
        gone = f"SELECT COUNT(*) = 0 FROM pg_stat_activity WHERE pid = {session}"
        drop_when_idle = "SET idle_session_timeout = 200"
    with take(trade_code="FIRST") as lock:
        sql(drop_when_idle)
        eventually(lambda: other.do(sql, gone)[0][0])
        enter(lock.complete())
    assert (outcomes(), Counter.objects.count()) == (["completed"], 1)


def lose_the_reply():
    cut_connection()
    sql("SELECT 1")


@pytest.mark.row_locks
def test_a_grant_whose_reply_is_lost_is_found_again_and_not_made_twice():
    with after("INSERT", lose_the_reply):
        lock = take()
    assert lock.version == locks.holder("L1").version == 1
    lock.release()


@only_on("postgresql")
def test_a_release_whose_reply_is_lost_is_not_reported_as_a_lost_lock():
    lock = take()
    with after("INSERT", lose_the_reply):
        lock.release()
    assert outcomes() == ["completed"]


@pytest.fixture
def relay():
    """Puts a relay between this thread and the database."""
    settings = connection.settings_dict
    with Relay(settings["PORT"]) as relay:
        connection.close()
        connection.settings_dict = settings | {"PORT": relay.port}
        yield relay
        connection.close()
        connection.settings_dict = settings


@pytest.mark.row_locks
@pytest.mark.parametrize("caught", [False, True])
def test_leaving_with_does_not_wait_for_its_own_dead_session(relay, caught):
    with pytest.raises(OutcomeMissing if caught else OperationalError), take("L1", "KEEP") as lock:
        with suppress(*[OperationalError] * caught), lock.guard():
            relay.reset_clients()
            Counter.objects.create()
    with pytest.raises(LockHeld):  # the dead session is still there, and still has the row
        locks.force_release("L1", version=lock.version, by="me", reason="test")


@only_on("postgresql")
@pytest.mark.own_session
def test_leaving_with_does_not_wait_for_a_query_that_a_time_limit_broke_off(other):
    def soft_time_limit(*arguments):
        raise TimeoutError

    def when_it_runs():
        running = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        rows = eventually(lambda: sql(running))
        signal.raise_signal(signal.SIGUSR1)
        return rows[0][0]

    previous = signal.signal(signal.SIGUSR1, soft_time_limit)
    session = other.start(when_it_runs)
    with pytest.raises(TimeoutError), take() as lock, lock.guard():
        sql("SELECT PG_SLEEP(3600)")
    signal.signal(signal.SIGUSR1, previous)
    assert sql("SELECT PG_TERMINATE_BACKEND(%s, 5000)", session.result()) == [(True,)]


@only_on("postgresql")
@pytest.mark.parametrize("block", ["guard", "complete"])
def test_a_holder_that_hangs_in_its_guard_is_cut_off_and_writes_nothing(other, settings, block):
    settings.LOANLOCKS_TIMEOUT = 1
    other.enter(getattr(take(), block)())
    other.do(Counter.objects.create)
    take(wait=30)
    # A pooler garbles the server's reason.
    pooled = os.environ.get("TEST_DATABASE") == "pgbouncer"
    with pytest.raises(Error if pooled else TransactionConflict):
        other.commit()
    assert (outcomes(), Counter.objects.count()) == (["expired"], 0)


@only_on("postgresql")
def test_a_guard_may_idle_for_its_holds_timeout_or_as_long_as_the_host_allows():
    def limit(lock):
        with lock.guard():
            return sql("SHOW idle_in_transaction_session_timeout")[0][0]

    assert [limit(take(n, timeout=n)) for n in (5, 7200, 366 * 86400)] == [
        *("30min", "2h", "2147483647ms")
    ]
    with transaction.atomic():
        sql("SET LOCAL idle_in_transaction_session_timeout = '1min'")
        assert limit(take()) == "1min"
    assert sql("SHOW idle_in_transaction_session_timeout") == [("0",)]


@only_on("mysql")
def test_a_release_whose_statement_is_killed_leaves_no_transaction_open(actor):
    lock, blocker, holder = take(), actor(), actor()
    ((session,),) = holder.do(sql, "SELECT CONNECTION_ID()")
    # A lock on the gaps of the empty history stops the release's INSERT.
    blocker.do(sql, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    blocker.enter(transaction.atomic())
    blocker.do(lambda: list(LoanLockHistory.objects.select_for_update()))
    releasing = holder.start(lock.release)
    until_blocked(releasing)
    sql(f"KILL QUERY {session}")
    assert isinstance(releasing.exception(), OperationalError)
    blocker.commit()
    holder.do(take, "L2")
    holder.do(lambda: connection.close())
    assert locks.holder("L1") and locks.holder("L2")
