from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from loanlocks import locks
from locksite.lending import interest, trades
from locksite.lending.models import MAX_BALANCE, InterestChunk, InterestRun, Loan, Posting
from tests.actors import together, worker
from tests.conftest import signed_in
from tests.servers import eventually

from .conftest import state
from .pages import LOANS, POSTINGS, entries, notices, run

DAY = date(2026, 3, 1)
RUNS = "/admin/lending/interestrun/"


def test_a_nightly_run_reports_and_spares_held_loans(make_loans):
    loans = make_loans(5000)
    held = [loans[0], loans[1234], loans[-1]]
    for loan in held:
        locks.acquire(loan, trade_code="WRITE_OFF")
    results = [interest.accrue(chunk, DAY) for chunk in interest.chunks()]
    assert [loan for result in results for loan in result.skipped] == held
    accrued = Loan.objects.filter(balance=36510, postings__amount=10)
    assert sum(result.done for result in results) == accrued.count() == 4997
    assert not Posting.objects.filter(loan__in=held).exists()


def test_each_charge_is_rounded_to_a_cent_and_posted_with_its_time(make_loans):
    (loan,) = make_loans(balance=Decimal("1277.50"), annual_rate=1, due_on=DAY - timedelta(1))
    before = timezone.now()
    interest.accrue([loan], DAY)
    postings = Posting.objects.filter(created_at__range=(before, timezone.now()))
    assert set(postings.values_list("kind", "amount", "serial_no")) == {
        ("interest", Decimal("0.04"), "interest-2026-03-01"),  # exactly 0.035
        ("penalty", Decimal("0.63"), "interest-2026-03-01"),
    }
    assert state(loan) == ("active", Decimal("1278.17"))


@pytest.mark.parametrize("fault", [{"annual_rate": None}, {"balance": MAX_BALANCE}])
def test_one_bad_loan_fails_alone_and_a_second_run_does_only_that(make_loans, fault):
    (good,), (bad,) = make_loans(), make_loans(**fault)
    first = interest.accrue([good, bad], DAY)
    assert (first.done, list(first.failed)) == (1, [bad])
    Loan.objects.filter(pk=bad).update(annual_rate=10, balance=36500)
    second = interest.accrue([good, bad], DAY)
    assert (second.done, second.already_done, second.failed) == (1, 1, {})
    assert state(good)[1] == state(bad)[1] == 36510


def test_a_loan_disbursed_after_the_days_first_run_accrues_in_the_next(staff, make_loans):
    (early,), (late,), (repaid,) = (make_loans(status=s) for s in ("active", "approved", "repaid"))
    loans, today = [early, late, repaid], timezone.localdate()
    run(staff, "accrue_interest", loans, day=today)
    trades.disburse(late)
    assert set(run(staff, "accrue_interest", loans, day=today).splitlines()) == {
        f"#{early} Pat Specimen: That day was accrued before.",
        f"#{late} Pat Specimen: The day's interest is posted.",
        f"#{repaid} Pat Specimen: No interest is due: "
        "the loan is not active, or was disbursed after that day.",
    }
    chunk = InterestChunk.objects.last()
    assert (chunk.done, chunk.already_done, chunk.not_due, state(late)[1]) == (1, 1, 1, 36510)


def test_no_interest_accrues_for_a_day_before_the_disbursement(staff, make_loans):
    (loan,) = make_loans(status="approved")
    trades.disburse(loan)
    yesterday = timezone.localdate() - timedelta(1)
    assert "No interest is due" in run(staff, "accrue_interest", loan, day=yesterday)
    assert state(loan)[1] == 36500 and not list(interest.chunks(yesterday))


def test_interest_can_be_reversed_but_not_below_zero(staff, make_loans):
    owing, repaid = make_loans(2)
    interest.accrue([owing, repaid], DAY)
    charges = list(Posting.objects.values_list("pk", flat=True))
    trades.repay(repaid, Decimal(36510), "PAY-1")
    assert f"(#{repaid}): The balance would be below zero" in run(
        staff, "reverse", charges, POSTINGS
    )
    assert [state(owing), state(repaid)] == [("active", 36500), ("repaid", 0)]


def test_a_chunk_delivered_several_times_accrues_and_counts_once(make_loans):
    loans, run_id = make_loans(20), InterestRun.objects.create(day=DAY).pk
    together(lambda _: interest.accrue(loans, DAY, run_id), range(4))
    interest.accrue(loans, DAY, run_id)
    chunk = InterestChunk.objects.get()
    assert chunk.done and Posting.objects.count() == 20
    assert chunk.done + chunk.already_done + len(chunk.skipped) == 20


def test_staff_start_a_full_run_and_see_which_loans_it_left_out(staff, make_loans):
    held, *_ = loans = make_loans(600)
    (bad,) = make_loans(annual_rate=None)
    locks.acquire(held, trade_code="WRITE_OFF")
    everything = {"action": "accrue_interest", "_selected_action": loans[0], "select_across": 1}
    assert "start an interest run" in notices(staff.post(LOANS, everything, follow=True))

    form = entries(staff.get(RUNS + "add/")) | {"day": DAY}
    for _ in range(2):
        page = staff.post(RUNS + "add/", form, follow=True)
        assert "The interest run has started." in notices(page)
    assert "Waiting for a worker" in page.text and "Refresh" in page
    with worker():
        eventually(lambda: "Finished" in staff.get(RUNS).text, 90)
    page = staff.get(f"{RUNS}{InterestRun.objects.get().pk}/change/")
    assert [(loan.pk, why) for loan, why in page.context["left_out"]] == [
        (held, "Skipped: held by Write-off."),
        (bad, "The loan has no interest rate."),
    ]
    assert Posting.objects.count() == 599 and "Refresh" not in page


def test_a_run_shows_how_far_it_is_and_when_it_has_stalled(staff, make_loans):
    loans, run_id = make_loans(5), InterestRun.objects.create(day=DAY, loans=5).pk
    interest.accrue(loans[:2], DAY, run_id)
    assert "Running: 2 of 5 loans" in staff.get(RUNS).text
    InterestChunk.objects.update(finished_at=timezone.now() - timedelta(hours=1))
    assert "Stalled" in staff.get(RUNS).text


def test_only_traders_start_a_run(transactional_db, make_user):
    auditor = signed_in(make_user("auditor", "lending.view_interestchunk", is_staff=True))
    assert auditor.get(RUNS).status_code == 200
    assert auditor.post(RUNS + "add/", {"day": DAY}).status_code == 403
