import itertools
from contextlib import suppress

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from loanlocks import locks
from loanlocks.exceptions import (
    AlreadyCompleted,
    InvalidLockRequest,
    LockHeld,
    LockLost,
    OutcomeMissing,
)
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.testapp.models import Counter

from .helpers import force, let_time_pass, outcomes, take, take_many


def held():
    return sorted(LoanInvoiceLock.objects.held().values_list("pk", flat=True))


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
        batch.release()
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
    assert [outcomes(key) for key in "123"] == [["completed"], ["failed"], ["completed"]]


def test_a_batch_whose_transaction_rolled_back_can_be_run_again():
    with take_many([1, 2], "KEEP") as batch:
        for works in (False, True):
            with transaction.atomic():
                with batch.complete():
                    assert batch.loan_ids == [1, 2]
                transaction.set_rollback(not works)
    assert outcomes("1") == outcomes("2") == ["completed"]


def test_a_loan_released_by_itself_leaves_the_batch():
    with take_many([1, 2, 3]) as batch:
        next(iter(batch)).release()
        take(1)
        with batch.guard():
            assert [lock.loan_id for lock in batch] == batch.loan_ids == [2, 3]
            assert len(batch) == 2


@pytest.mark.parametrize("block", ["guard", "complete"])
def test_one_loan_that_fails_halfway_takes_only_its_own_posting_with_it(block):
    def run(bad):
        batch = take_many([1, 2, 3], "ONCE", serial_no="S", skip_held=True)
        with batch, getattr(batch, block)():
            for lock in batch:
                try:
                    with lock.complete():
                        Counter.objects.create(value=lock.loan_id)
                        assert lock.loan_id != bad
                except AssertionError:
                    lock.release(failed=True)

    run(bad=2)
    run(bad=None)
    assert [counter.value for counter in Counter.objects.order_by("pk")] == [1, 3, 2]
    assert outcomes("2") == ["failed", "completed"]


def test_a_batch_never_completes_a_loan_whose_own_posting_rolled_back():
    with pytest.raises(OutcomeMissing) as missing, take_many([1, 2], "KEEP") as batch:
        with batch.complete():
            with suppress(KeyError), next(iter(batch)).complete():
                raise KeyError
            assert batch.loan_ids == [1, 2]
    assert missing.value.loan_ids == [1]
    assert (locks.holder(1).error, outcomes("2")) == ("KeyError", ["completed"])


def test_each_loan_of_a_batch_has_a_key_of_its_own():
    assert len({lock.idempotency_key for lock in take_many([1, 2, 3], serial_no="S")}) == 3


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
    assert len(queries) < 1500
    assert LoanLockHistory.objects.count() == 100_000


@pytest.mark.parametrize("bad", [itertools.count(), "L1", 5, ["ok", ""]])
def test_a_bad_list_is_refused_before_any_query(bad, django_assert_num_queries):
    with django_assert_num_queries(0), pytest.raises(InvalidLockRequest):
        take_many(bad)
