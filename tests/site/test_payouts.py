"""A payout happens once, whatever the bank does and whatever staff then say."""

import pytest

from loanlocks import locks
from loanlocks.exceptions import InvalidLockRequest
from locksite.lending import bank, tasks, trades
from locksite.lending.models import BankPayment, Loan, Posting
from tests.actors import together

from .conftest import state
from .pages import LOANS, run


def paid_and_posted_once(loan):
    payment, posting = BankPayment.objects.get(), Posting.objects.get()
    assert (payment.requests, posting.serial_no) == (1, payment.idempotency_key)
    return state(loan) == ("active", 36500) and locks.holder(loan) is None


def test_racing_disbursements_pay_once(make_loans):
    (loan,) = make_loans(status="approved")
    together(trades.disburse, [loan] * 8)
    assert paid_and_posted_once(loan)


def test_the_banks_failure_on_one_loan_is_reported_and_settles_itself(staff, make_loans):
    (troubled,) = make_loans(status="approved", borrower="Tim Timeout")
    (other,) = make_loans(status="approved")
    broke_off, paid = run(staff, "disburse", [troubled, other]).splitlines()
    assert broke_off.startswith(f"#{troubled} Tim Timeout: The payout broke off with TimeoutError.")
    assert paid == f"#{other} Pat Specimen: Paid out and posted."
    page = f"/admin/loanlocks/loaninvoicelock/{troubled}/change/"
    assert f'href="{page}">Disbursement (needs attention)' in staff.get(LOANS).text
    assert "Reconcile now" in staff.get(page).text
    key = locks.holder(troubled).idempotency_key

    locks.sweep()
    assert state(troubled) == ("active", 36500) and locks.holder(troubled) is None
    assert BankPayment.objects.count() == 2 and bank.has_paid(key)


def test_a_payout_that_never_reached_the_bank_is_made_when_it_is_back(make_loans):
    (loan,) = make_loans(status="approved", borrower="Olly Offline")
    with pytest.raises(TimeoutError):
        trades.disburse(loan)
    locks.sweep()
    assert locks.holder(loan).needs_attention and not BankPayment.objects.exists()
    Loan.objects.update(borrower="Olly Online")
    assert locks.reconcile(loan, by="boss") == "completed"
    assert paid_and_posted_once(loan)


def test_a_running_payout_and_a_loan_that_is_not_approved_are_left_alone(staff, make_loans):
    (running,), (active,) = make_loans(status="approved"), make_loans()
    locks.acquire(running, trade_code="DISBURSE")
    locks.sweep()
    with pytest.raises(InvalidLockRequest):
        locks.reconcile(running)
    said = run(staff, "disburse", [running, active])
    assert "Held by Disbursement" in said and "Only an approved loan" in said
    assert not BankPayment.objects.exists() and locks.holder(active) is None


@pytest.fixture
def break_off(make_loans, settings):
    """Leaves a payout broken off: as today, or as when the serial was the bank's key."""

    def break_off(earlier, paid=True):
        (loan,) = make_loans(status="approved")
        serial, today = None, settings.LOANLOCKS_TRADES
        if earlier:
            serial = f"disburse-{loan}"
            Loan.objects.update(earlier_bank_key=serial)
            settings.LOANLOCKS_TRADES = {"DISBURSE": {"hold_on_failure": True, "once": True}}
        with (
            pytest.raises(TimeoutError),
            locks.acquire(loan, trade_code="DISBURSE", serial_no=serial) as lock,
        ):
            if paid:
                bank.pay(Loan.objects.get(), serial or lock.idempotency_key)
            raise TimeoutError
        settings.LOANLOCKS_TRADES = today
        return loan

    return break_off


@pytest.mark.parametrize("paid", [True, False])
def test_an_earlier_payout_is_settled_as_the_bank_says(break_off, paid):
    loan = break_off(earlier=True, paid=paid)
    locks.sweep()
    assert locks.holder(loan).needs_attention
    assert together(lambda _: tasks.reconcile_earlier_payouts(), range(4)) == [None] * 4
    if not paid:
        assert not BankPayment.objects.exists()
        trades.disburse(loan)
    assert paid_and_posted_once(loan) and bank.has_paid(f"disburse-{loan}")


@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize("paid", [True, False])
@pytest.mark.parametrize("answer", [True, False])
def test_no_answer_at_a_force_release_pays_a_loan_twice(staff, break_off, earlier, paid, answer):
    loan = break_off(earlier, paid)
    signed = {"version": locks.holder(loan).version, "by": "boss", "reason": "Asked the bank"}
    locks.force_release(loan, completed=answer, **signed)
    if answer:
        assert "but nothing is posted" in run(staff, "disburse", loan)
        locks.correct(loan, completed=False, **signed)
    assert "Paid out and posted." in run(staff, "disburse", loan)
    assert "already been paid out" in run(staff, "disburse", loan)
    assert paid_and_posted_once(loan)
