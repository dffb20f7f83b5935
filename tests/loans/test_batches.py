import itertools

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, InvalidLockRequest, LockHeld, LockLost
from loanlocks.models import LoanInvoiceLock, LoanLockHistory

from .helpers import let_time_pass, outcomes, take, take_many


def held():
    return sorted(LoanInvoiceLock.objects.held().values_list("pk", flat=True))


def force(loan_id):
    locks.force_release(loan_id, version=locks.holder(loan_id).version, by="me", reason="test")


def test_a_batch_takes_new_free_and_overdue_loans_alike():
    take("free").release()
    take("overdue")
    let_time_pass()
    ids = ["overdue", "new", "free", 5, 'a,"b\\', "贷款🙂", "NEW"]
    with take_many([*ids, "new"]) as batch:
        assert batch.loan_ids == [lock.loan_id for lock in batch] == ids
        assert held() == sorted(map(str, ids))
        assert [lock.version for lock in batch][:3] == [3, 1, 3]
    assert held() == []
    assert outcomes("overdue") == ["expired", "completed"]


def test_all_or_nothing_names_every_blocker():
    take(2, serial_no="two")
    take(4, serial_no="four")
    with pytest.raises(LockHeld) as refusal:
        take_many(range(6))
    assert {k: hold.serial_no for k, hold in refusal.value.holders.items()} == {2: "two", 4: "four"}
    assert held() == ["2", "4"]


def test_skip_held_lists_what_each_loan_would_have_raised():
    take(1)
    take(2, "ONCE", serial_no="S").release()
    with pytest.raises(AlreadyCompleted):
        take_many([2, 3], "ONCE", serial_no="S")
    batch = take_many([1, 2, 3], "ONCE", serial_no="S", skip_held=True, wait=0.05)
    assert batch.loan_ids == [3]
    assert {k: type(error) for k, error in batch.skipped.items()} == {
        1: LockHeld,
        2: AlreadyCompleted,
    }


def test_one_loan_finishes_or_fails_alone():
    with take_many([1, 2, 3], "KEEP") as batch:
        first, second, _ = batch
        first.release(failed=True)
        with pytest.raises(KeyError), second:
            raise KeyError
        batch.renew()
    assert (outcomes("1"), outcomes("2"), outcomes("3")) == (["failed"], [], ["completed"])
    assert locks.holder(2).needs_attention


def test_a_release_undone_by_a_savepoint_is_not_forgotten():
    with transaction.atomic(), take_many([1, 2, 3]) as batch:
        first, second, _ = batch
        first.release()
        with transaction.atomic():
            second.release(failed=True)
            transaction.set_rollback(True)
        with batch.guard():
            pass
    assert [outcomes(key) for key in "123"] == [["completed"]] * 3


def test_a_lost_lock_is_reported_and_strands_no_other():
    with pytest.raises(LockLost) as lost, take_many([1, 2, 3]):
        force(2)
        take(2)
    assert lost.value.loan_ids == [2]
    assert held() == ["2"]


def test_a_guard_with_a_lost_lock_runs_nothing_and_then_serves_the_rest():
    with take_many([1, 2, 3], serial_no="S") as batch:
        force(2)
        locks.release(3, serial_no="S")
        with pytest.raises(LockLost), batch.guard():
            pytest.fail("ran without its locks")
        with batch.guard():
            assert batch.loan_ids == [1]
    with pytest.raises(LockLost), batch.guard():
        pytest.fail("ran after the release")


def test_an_empty_batch_is_harmless():
    with take_many([]) as batch, batch.guard():
        assert (len(batch), batch.skipped) == (0, {})


def test_a_hundred_thousand_loans_take_few_statements():
    with CaptureQueriesContext(connection) as queries, take_many(range(100_000)) as batch:
        assert len(batch) == 100_000
    assert len(queries) < 1000
    assert LoanLockHistory.objects.count() == 100_000


@pytest.mark.parametrize("bad", [itertools.count(), "L1", 5, ["ok", ""]])
def test_a_bad_list_is_refused_before_any_query(bad, django_assert_num_queries):
    with django_assert_num_queries(0), pytest.raises(InvalidLockRequest):
        take_many(bad)
