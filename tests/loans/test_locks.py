"""One lock, from grant to release."""

import enum
import pickle
import uuid
from datetime import timedelta

import pytest
from celery import Celery
from django.core.management import call_command
from django.db import DatabaseError, transaction

from loanlocks import locks, signals
from loanlocks.engine import sweep as sweeping
from loanlocks.exceptions import InvalidLockRequest, LockHeld, LockLost
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.testapp.models import Counter

from .helpers import let_time_pass, outcomes, sql, take


def test_a_hold_is_described_and_recorded(boss):
    text = "100% ours, %s %(id)s '; -- 放款 🙂"
    with take(7, serial_no="S1", description=text, locked_by=boss) as lock:
        hold = locks.holder("7")
        assert (hold.serial_no, hold.trade_code, hold.description) == ("S1", "PLAIN", text)
        assert (hold.locked_by, hold.version, hold.overdue) == ("boss", lock.version, False)
        assert hold.expires_at - hold.locked_at == timedelta(minutes=30)
        assert (lock.loan_id, lock.locked_at, lock.expires_at) == (
            7,
            hold.locked_at,
            hold.expires_at,
        )
    assert locks.holder(7) is None
    row = LoanLockHistory.objects.get()
    assert (row.loan_id, row.serial_no, row.outcome, row.version) == ("7", "S1", "completed", 1)
    assert (row.locked_by, row.description, row.locked_at) == ("boss", text, hold.locked_at)
    assert row.ended_at >= row.locked_at
    assert LoanInvoiceLock.objects.get().lock_status == "0"


def test_a_held_loan_is_refused_even_to_the_same_serial():
    take(serial_no="S1")
    for serial in ("S1", "S2"):
        with pytest.raises(LockHeld, match=r"PLAIN \(serial S1\)") as refusal:
            take(serial_no=serial)
        assert pickle.loads(pickle.dumps(refusal.value)).holder == locks.holder("L1")


def test_a_refusal_passes_through_celerys_json_backend_whole():
    take(7, serial_no="S1")
    with pytest.raises(LockHeld) as refusal:
        take(7)
    backend = Celery(backend="cache+memory://", set_as_current=False).backend
    carried = backend.decode(backend.encode(backend.prepare_exception(refusal.value)))
    rebuilt = backend.exception_to_python(carried)
    assert (type(rebuilt), rebuilt.holders) == (LockHeld, {7: locks.holder(7)})


def test_a_release_with_autocommit_off_commits_with_the_caller():
    lock = take()
    transaction.set_autocommit(False)
    try:
        lock.release()
        transaction.commit()
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)
    assert outcomes() == ["completed"]


def test_an_exception_frees_the_lock_as_failed():
    with pytest.raises(KeyError), take():
        raise KeyError("a\0b")
    assert outcomes() == ["failed"]
    assert LoanLockHistory.objects.get().error.startswith("KeyError")


def test_the_body_may_release_by_handle_or_by_serial():
    with take() as lock:
        lock.release(failed=True)
    with take(serial_no="S"):
        locks.release("L1", serial_no="S")
    assert outcomes() == ["failed", "completed"]
    with pytest.raises(LockLost):
        lock.release()


def test_a_release_that_was_rolled_back_is_made_again_on_leaving():
    with pytest.raises(ValueError), take() as lock, lock.guard():
        lock.release()
        raise ValueError
    assert outcomes() == ["failed"]


def test_renewing_and_guarding_keep_the_version_and_revive_an_overdue_hold():
    lock = take(timeout=timedelta(seconds=60))
    let_time_pass()
    assert locks.holder("L1").overdue
    with lock.guard():
        lock.renew()
    hold = locks.holder("L1")
    assert (hold.version, hold.overdue, hold.expires_at) == (lock.version, False, lock.expires_at)
    lock.renew(7200)
    assert lock.expires_at - hold.expires_at > timedelta(hours=1)
    assert not lock.overdue


def test_a_stalled_holder_writes_nothing_and_cannot_release_its_successor():
    a = take(serial_no="same")
    let_time_pass()
    b = take(serial_no="same")
    assert b.version > a.version
    with pytest.raises(LockLost), a.guard():
        Counter.objects.create()
    for verb in (a.release, a.renew):
        with pytest.raises(LockLost):
            verb()
    assert not Counter.objects.exists()
    assert locks.holder("L1").version == b.version
    assert outcomes() == ["expired"]


def test_a_handle_whose_grant_was_rolled_back_is_dead():
    with transaction.atomic():
        a = take(serial_no="same")
        transaction.set_rollback(True)
    b = take(serial_no="same")
    assert a.version == b.version
    with pytest.raises(LockLost):
        a.release()
    assert locks.holder("L1")


def test_leaving_with_a_lost_lock_raises_but_the_bodys_exception_wins():
    with pytest.raises(LockLost), take():
        let_time_pass()
        take()
    with pytest.raises(ValueError, match="mine"), take("L2"):
        let_time_pass(loan_id="L2")
        take("L2")
        raise ValueError("mine")
    assert locks.holder("L1") and locks.holder("L2")


def test_a_caller_whose_reply_was_lost_resumes_by_serial():
    first = take(serial_no="S1", locked_by="me")
    with pytest.raises(LockHeld) as refusal:
        take(serial_no="S1")
    assert refusal.value.holder.serial_no == "S1"
    with pytest.raises(LockLost):
        locks.resume("L1", serial_no="s1")
    with locks.resume("L1", serial_no="S1") as lock:
        assert (lock.version, lock.locked_by) == (first.version + 1, "me")
        with pytest.raises(LockLost):
            first.renew()
    assert outcomes() == ["completed"]
    with pytest.raises(LockLost):
        locks.resume("L1", serial_no="S1")


def test_release_without_a_handle_checks_serial_and_version():
    lock = take(serial_no="S1")
    for wrong in ({"serial_no": "S2"}, {"serial_no": "S1", "version": lock.version + 1}):
        with pytest.raises(LockLost):
            locks.release("L1", **wrong)
    locks.release("L1", serial_no="S1", version=lock.version, failed=True)
    assert outcomes() == ["failed"]


def test_force_release_ends_exactly_the_hold_named(boss):
    old = take()
    old.release()
    new = take()
    with pytest.raises(LockLost):
        locks.force_release("L1", version=old.version, by=boss, reason="stuck")
    with pytest.raises(InvalidLockRequest):
        locks.force_release("L1", version=new.version, by=boss, reason="  ")
    locks.force_release("L1", version=new.version, by=boss, reason="stuck")
    row = LoanLockHistory.objects.get(version=new.version)
    assert (row.outcome, row.forced_by, row.reason) == ("forced", "boss", "stuck")


def test_nothing_ends_a_hold_from_inside_its_own_guard():
    lock = take()
    let_time_pass()
    with lock.guard():
        assert locks.sweep() == 0
        with pytest.raises(LockHeld):
            take()
        with pytest.raises(LockHeld):
            locks.force_release("L1", version=lock.version, by="me", reason="why not")
    lock.release()


def test_the_sweep_ends_only_timed_out_holds(monkeypatch, capsys):
    monkeypatch.setattr(sweeping, "BATCH", 2)
    monkeypatch.setattr(sweeping, "PAGE", 3)
    for number in range(5):
        take(number, "SHORT")
    take("fresh")
    let_time_pass(61)
    call_command("sweep_loan_locks")
    assert "Ended 5 " in capsys.readouterr().out
    assert [row.pk for row in LoanInvoiceLock.objects.held()] == ["fresh"]
    assert outcomes("4") == ["expired"]
    assert locks.sweep() == 0


def test_identifiers_compare_exactly():
    class Code(str, enum.Enum):  # noqa: UP042
        A = "enum"

    ids = ["x" * 64, "贷" * 64, "ln-1", "LN-1", "é", "e", "🙂", "🙃", "a b", uuid.uuid4(), 1, "01"]
    for loan_id in ids:
        take(loan_id, serial_no=loan_id)
    assert [locks.holder(loan_id).serial_no for loan_id in ids] == list(map(str, ids))
    take(Code.A)
    assert locks.holder("enum")


@pytest.mark.parametrize(
    "bad", ["", "x" * 65, " a", "a ", "a\u3000", "a\nb", "a\0", "\ud800", None, 1.5, True, 10**70]
)
def test_bad_identifiers_are_refused(bad):
    with pytest.raises(InvalidLockRequest, match="loan_id"):
        take(bad)
    assert not LoanInvoiceLock.objects.exists()


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("timeout", 0),
        ("timeout", -1),
        ("timeout", float("nan")),
        ("timeout", "60"),
        ("wait", float("inf")),
        ("description", "x" * 256),
        ("description", "\0"),
        ("locked_by", 5),
        ("serial_no", ""),
        ("trade_code", "UNKNOWN"),
    ],
)
def test_a_bad_argument_is_named(name, bad):
    with pytest.raises(ValueError, match=name):
        take(**{name: bad})


def test_any_trade_code_works_without_the_setting(settings):
    del settings.LOANLOCKS_TRADES
    settings.LOANLOCKS_TIMEOUT = 5
    lock = take(trade_code="ANYTHING")
    assert lock.expires_at - lock.locked_at == timedelta(seconds=5)


def test_a_missing_table_is_not_reported_as_a_held_lock():
    sql("ALTER TABLE {table} RENAME TO elsewhere")
    try:
        with pytest.raises(DatabaseError):
            take()
    finally:
        sql("ALTER TABLE elsewhere RENAME TO {table}")


def test_signals_follow_the_commit_and_a_failing_receiver_loses_nothing():
    heard = []

    def receiver(hold, outcome="acquired", **kwargs):
        heard.append((hold.loan_id, outcome))
        raise RuntimeError

    signals.lock_acquired.connect(receiver)
    signals.lock_released.connect(receiver)
    with transaction.atomic():
        take("undone")
        transaction.set_rollback(True)
    with transaction.atomic():
        take()
        assert heard == []
    let_time_pass()
    take().release()
    assert [event for _, event in heard] == ["acquired", "expired", "acquired", "completed"]
    assert locks.holder("L1") is None
    signals.lock_acquired.disconnect(receiver)
    signals.lock_released.disconnect(receiver)


def test_logs_name_loan_holder_and_outcome_but_not_the_serial(caplog):
    caplog.set_level("DEBUG", "loanlocks")
    take(serial_no="secret", locked_by="teller").release()
    assert "loan='L1' trade='PLAIN' holder='teller': completed" in caplog.text
    assert "secret" not in caplog.text
