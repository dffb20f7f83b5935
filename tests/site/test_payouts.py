import pytest

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld
from locksite.lending import bank, trades
from locksite.lending.models import BankPayment, Posting

from .conftest import state
from .pages import LOANS, run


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
