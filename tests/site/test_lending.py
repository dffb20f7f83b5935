"""The trades, as staff run them in the admin."""

from decimal import Decimal

import pytest
from django.db.models import Sum

from loanlocks import locks
from locksite import submissions
from locksite.lending import trades
from locksite.lending.models import Loan, Posting
from tests.actors import together
from tests.conftest import signed_in

from .conftest import state
from .pages import LOANS, POSTINGS, choose, entries, notices, run, save

TERMS = {"borrower": "Pat Specimen", "principal": "900", "annual_rate": "5", "due_on": "2099-01-01"}


def reverse(client, kind):
    return run(client, "reverse", Posting.objects.filter(kind=kind).last().pk, POSTINGS)


def test_staff_take_a_loan_through_every_trade(staff, make_loans):
    (loan,) = make_loans(status="approved")
    assert run(staff, "disburse", loan) == f"#{loan} Pat Specimen: Paid out and posted."
    assert "already been" in run(staff, "disburse", loan)
    assert "Booked a repayment of 500.10" in run(
        staff, "repay", loan, amount="500.1", reference="PAY-1"
    )
    assert "no more than the balance" in run(
        staff, "repay", loan, amount="99999", reference="PAY-2"
    )
    assert state(loan) == ("active", Decimal("35999.90"))
    run(staff, "write_off", loan)
    assert "not active" in run(staff, "write_off", loan)
    assert state(loan) == ("written_off", 0)
    assert "Reversed." in reverse(staff, "write_off")
    assert "already been done" in reverse(staff, "write_off")
    run(staff, "transfer", loan, buyer="Buyer Ltd")
    assert state(loan) == ("active", Posting.objects.aggregate(sum=Sum("amount"))["sum"])
    assert (Posting.objects.count(), Loan.objects.get().owner) == (5, "Buyer Ltd")


def test_trades_need_their_permission(staff, make_user, make_loans):
    (loan,) = make_loans()
    viewer = signed_in(make_user("viewer", "lending.view_loan", is_staff=True))
    choose(staff, "write_off", loan)(viewer)
    assert state(loan)[0] == "active"


def test_racing_write_offs_post_once(make_loans):
    together(trades.write_off, make_loans() * 8)
    assert Posting.objects.count() == 1


def test_a_loan_sent_several_times_at_once_is_added_once(transactional_db, staff, boss):
    form = entries(staff.get(LOANS + "add/")) | TERMS | {"second_loan": "on"}
    clients = [signed_in(boss) for _ in range(6)]
    pages = together(lambda client: client.post(LOANS + "add/", form, follow=True), clients)
    loan = Loan.objects.get()
    assert all(f"#{loan.pk}" in notices(page) for page in pages)
    assert sum("already sent" in notices(page) for page in pages) == 5


def test_the_same_loan_from_a_new_page_has_to_be_confirmed(transactional_db, staff):
    save(staff, LOANS + "add/", **TERMS)
    again = TERMS | {"borrower": "pat specimen"}
    assert "has the same terms" in save(staff, LOANS + "add/", **again).text
    assert Loan.objects.count() == 1
    for _ in range(2):
        save(staff, LOANS + "add/", **again, second_loan="on")
    assert Loan.objects.count() == 3
    assert "Pat Specimen" in staff.get(f"{LOANS}{Loan.objects.first().pk}/change/").text


def test_a_transfer_sent_several_times_at_once_posts_once_and_tells_all(staff, boss, make_loans):
    send = choose(staff, "transfer", make_loans(2))
    clients = [signed_in(boss) for _ in range(6)]
    said = together(lambda client: send(client, buyer="Example Lending"), clients)
    assert Posting.objects.count() == 2
    assert all(text.endswith("Transferred to “Example Lending”.") for text in said)


def test_a_form_sent_again_does_not_undo_a_colleagues_trade(staff, make_loans):
    sold, bad = make_loans(2)
    transfer, write_off = choose(staff, "transfer", sold), choose(staff, "write_off", bad)
    first = [transfer(buyer="Buyer Ltd"), write_off()]
    trades.transfer([sold], "Example Lending")
    trades.reverse(Posting.objects.get(kind="write_off").pk)
    for before, now in zip(first, [transfer(buyer="Buyer Ltd"), write_off()], strict=True):
        assert now.startswith("This form was already sent") and now.endswith(before)
    assert set(Loan.objects.values_list("status", "owner")) == {("active", "Example Lending")}


def test_a_form_that_broke_off_says_so_and_does_not_go_on(staff, make_loans, monkeypatch):
    first, second = make_loans(2)
    send, write_off = choose(staff, "write_off", [first, second]), trades.write_off

    def die_at_the_second(loan_id, *more):
        if loan_id == second:
            raise SystemExit
        write_off(loan_id, *more)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(trades, "write_off", die_at_the_second)
        send()
    monkeypatch.setattr(submissions, "WAIT_FOR_FIRST", 0)
    said = send()
    assert "broke off" in said and said.endswith(f"\n#{first} Pat Specimen: Written off.")
    assert state(second)[0] == "active"


@pytest.mark.parametrize("action", ["write_off", "transfer"])
def test_a_page_opened_before_a_colleagues_trade_is_refused(staff, make_loans, action):
    (loan,) = make_loans()
    send = choose(staff, action, loan)
    trades.transfer([loan], "Their Buyer")
    assert "has changed since the page showed it" in send(buyer="Our Buyer")
    assert Posting.objects.count() == 1


def test_a_loan_that_leaves_the_lists_filter_is_still_part_of_the_trade(staff, make_loans):
    stays, leaves = make_loans(2)
    active = LOANS + "?status__exact=active"
    transfer = choose(staff, "transfer", [stays, leaves], active)
    repay = choose(staff, "repay", leaves, active)
    trades.write_off(leaves)
    refusal = f"#{leaves} Pat Specimen: The loan is not active."
    assert transfer(buyer="Buyer Ltd").splitlines() == [
        refusal,
        f"#{stays} Pat Specimen: Nothing was done, as a pool moves whole or not at all.",
    ]
    assert repay(amount="5", reference="PAY-1") == refusal
    assert set(Loan.objects.values_list("owner", flat=True)) == {"Example Lending"}


def test_select_all_leaves_out_a_loan_that_the_page_did_not_show(staff, make_loans):
    shown = make_loans(2)
    chosen = {"action": "write_off", "_selected_action": shown[0], "select_across": 1, "index": 0}
    form = entries(staff.post(LOANS, chosen))
    (later,) = make_loans()
    staff.post(LOANS, form)
    assert [state(loan)[0] for loan in [*shown, later]] == ["written_off"] * 2 + ["active"]


def test_a_damaged_confirmation_does_nothing(staff, make_loans):
    assert "Nothing was done" in run(staff, "write_off", make_loans(), shown="damaged")
    assert not Posting.objects.exists()


def test_a_pools_refusal_names_the_held_loan_and_its_trade(staff, make_loans):
    pool = make_loans(3)
    lock = locks.acquire(pool[1], trade_code="REPAY", serial_no="P")
    since = f"{lock.locked_at:%Y-%m-%d %H:%M:%S}"
    said = run(staff, "transfer", pool, buyer="Buyer Ltd")
    assert said.startswith(f"#{pool[1]} Pat Specimen: Held by Repayment since {since}.")
    assert not Posting.objects.exists()


def test_a_reference_is_booked_once_until_it_is_reversed(staff, make_loans):
    (loan,) = make_loans()

    def repay(amount, reference="PAY-1", **more):
        return run(staff, "repay", loan, amount=amount, reference=reference, **more)

    repay("5000")
    for more in ({}, {"again": "on"}, {"reference": " pay-1 "}):
        assert "already booked, as a repayment of 5000.00" in repay("500", **more)
    reverse(staff, "repayment")
    assert "booked, then reversed" in repay("500")
    assert "Booked a repayment of 500.00" in repay("500", again="on")
    assert "already booked, as a repayment of 500.00" in repay("500", again="on")
    assert state(loan) == ("active", 36000)


@pytest.mark.parametrize("term", ["{}", "#{}"])
def test_loans_and_their_postings_are_found_by_number(staff, make_loans, term):
    loans = make_loans(3)
    for loan in loans:
        trades.repay(loan, Decimal(1), "PAY")
    for url, column in ((LOANS, "pk"), (POSTINGS, "loan")):
        found = staff.get(url, {"q": term.format(loans[1])}).context["cl"].result_list
        assert list(found.values_list(column, flat=True)) == [loans[1]]
