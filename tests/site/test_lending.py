from datetime import date
from decimal import Decimal

import pytest
from django.db.models import Sum

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld
from locksite.lending import bank, interest, trades
from locksite.lending.models import BankPayment, Loan, Posting
from tests.actors import together
from tests.conftest import signed_in

LOANS = "/admin/lending/loan/"
DAY = date(2026, 3, 1)


def run(client, action, ids, url=LOANS, **form):
    data = {"action": action, "_selected_action": ids}
    assert 'name="confirmed"' in client.post(url, data | {"index": 0}).text
    return client.post(url, data | {"confirmed": 1} | form, follow=True).text


def state(loan_id):
    return Loan.objects.values_list("status", "balance").get(pk=loan_id)


def test_staff_take_a_loan_through_every_trade(staff, make_loans):
    (loan,) = make_loans(status="approved")
    assert "done" in run(staff, "disburse", loan)
    assert "already been done" in run(staff, "disburse", loan)
    for _ in range(2):
        run(staff, "repay", loan, amount="500.10", reference="PAY-1")
    assert "no more than the balance" in run(
        staff, "repay", loan, amount="99999", reference="PAY-2"
    )
    assert state(loan) == ("active", Decimal("35999.90"))
    run(staff, "write_off", loan)
    assert "not active" in run(staff, "write_off", loan)
    assert state(loan) == ("written_off", 0)
    for _ in range(2):
        run(staff, "reverse", Posting.objects.get(kind="write_off").pk, "/admin/lending/posting/")
    run(staff, "transfer", loan, buyer="Buyer Ltd")
    assert state(loan) == ("active", Posting.objects.aggregate(sum=Sum("amount"))["sum"])
    assert (Posting.objects.count(), Loan.objects.get().owner) == (5, "Buyer Ltd")


def test_a_pool_moves_whole_or_not_at_all_and_a_refusal_names_the_trade(staff, make_loans):
    pool = make_loans(3)
    lock = locks.acquire(pool[1], trade_code="REPAY", serial_no="P")
    text = run(staff, "transfer", pool, buyer="Buyer Ltd")
    assert f"Loan #{pool[1]} is held by Repayment since {lock.locked_at:%Y-%m-%d %H:%M:%S}" in text
    lock.release()
    assert "must be active" in run(staff, "transfer", pool + make_loans(status="repaid"), buyer="B")
    assert set(Loan.objects.values_list("owner", flat=True)) == {"Example Lending"}


def test_trades_need_their_permission(make_user, make_loans):
    (loan,) = make_loans()
    viewer = signed_in(make_user("viewer", "lending.view_loan", is_staff=True))
    viewer.post(LOANS, {"action": "write_off", "_selected_action": loan, "confirmed": 1})
    assert state(loan)[0] == "active"


def test_racing_write_offs_post_once(make_loans):
    together(trades.write_off, make_loans() * 8)
    assert Posting.objects.count() == 1


@pytest.mark.parametrize("paid", [True, False])
@pytest.mark.parametrize("forced", [True, False])
def test_settling_follows_the_bank(staff, make_loans, monkeypatch, paid, forced):
    (loan,) = make_loans(status="approved")
    pay = bank.pay

    def time_out(*args, **kwargs):
        if paid:
            pay(*args, **kwargs)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(bank, "pay", time_out)
        trades.disburse(loan)
    assert "needs attention" in staff.get(LOANS).text
    if forced:
        locks.force_release(loan, version=1, by="boss", reason="asked the bank", completed=paid)
    run(staff, "settle", loan)
    assert state(loan)[0] == ("active" if paid else "approved")
    run(staff, "disburse", loan)
    assert (Posting.objects.count(), BankPayment.objects.get().requests) == (1, 1)
    with pytest.raises(AlreadyCompleted):
        trades.disburse(loan)


def test_settling_leaves_a_running_disbursement_alone(make_loans):
    (loan,) = make_loans(status="approved")
    locks.acquire(loan, trade_code="DISBURSE", serial_no=trades.disbursement_serial(loan))
    with pytest.raises(LockHeld):
        trades.settle(loan)


def test_a_nightly_run_reports_and_spares_held_loans(make_loans):
    loans = make_loans(5000)
    held = [loans[0], loans[1234], loans[-1]]
    for loan in held:
        locks.acquire(loan, trade_code="WRITE_OFF")
    results = [interest.accrue(chunk, DAY) for chunk in interest.chunks()]
    assert [int(loan) for result in results for loan in result.skipped] == held
    assert (
        sum(result.done for result in results) == Loan.objects.filter(balance=36510).count() == 4997
    )
    assert not Posting.objects.filter(loan__in=held).exists()


def test_one_bad_loan_fails_alone_and_a_second_run_does_only_that(staff, make_loans):
    (late,) = make_loans(due_on=date(2026, 2, 1))
    (bad,) = make_loans(annual_rate=None)
    first = interest.accrue([late, bad], DAY)
    assert (first.done, list(first.failed)) == (1, [bad])
    assert "no interest rate" in staff.get("/admin/lending/interestchunk/").text
    Loan.objects.update(annual_rate=10)
    second = interest.accrue([late, bad], DAY)
    assert (second.done, second.already_done, second.failed) == (1, 1, {})
    assert (state(late)[1], state(bad)[1]) == (36528, 36510)
