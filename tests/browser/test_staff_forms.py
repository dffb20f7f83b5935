"""Each staff form is clicked twice, and sent again after a colleague's change."""

import threading
from contextlib import contextmanager
from decimal import Decimal

import pytest
from django.core.signals import request_started
from playwright.sync_api import expect

from locksite.exams.models import ExamReport
from locksite.lending import trades
from locksite.lending.models import BankPayment, InterestRun, Loan, Posting
from tests.site.conftest import make_loans  # noqa: F401
from tests.site.pages import LOANS, POSTINGS

pytestmark = [
    pytest.mark.any_backend,
    # The browser hangs up on the first of two requests.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning"),
]

CLICK_TWICE = "button => { button.click(); setTimeout(() => button.click(), 200); }"
MESSAGES = ".messagelist li"


@contextmanager
def both_posts_at_once():
    """Holds a POST until the next arrives. A quick answer would take the page away first."""
    both = threading.Barrier(2)

    def wait(environ, **kwargs):
        if environ["REQUEST_METHOD"] == "POST":
            both.wait(30)

    request_started.connect(wait)
    try:
        yield
    finally:
        request_started.disconnect(wait)
    assert not both.broken


def fill(page, typed):
    for name, value in typed.items():
        page.fill(f"[name={name}]", value)


def click_twice(page, button):
    """Returns a function that sends the very same request again, as a reload would."""
    with (
        both_posts_at_once(),
        page.expect_request(lambda request: request.method == "POST") as sent,
    ):
        page.eval_on_selector(button, CLICK_TWICE)
        expect(page.locator(MESSAGES).first).to_be_visible()
    url, body = sent.value.url, sent.value.post_data

    def send_again():
        with page.expect_navigation():
            page.evaluate(
                """([action, body]) => {
                    const form = document.createElement("form");
                    for (const [name, value] of new URLSearchParams(body))
                        form.append(Object.assign(document.createElement("input"), {name, value}));
                    form.setAttribute("action", action);
                    form.method = "post";
                    document.body.appendChild(form).submit();
                }""",
                [url, body],
            )
        expect(page.locator(MESSAGES).first).to_contain_text("already sent")

    return send_again


def book():
    rows = (Loan, Posting, BankPayment, InterestRun, ExamReport)
    return [list(model.objects.values_list()) for model in rows]


def reverse_the_last_posting(loan):
    trades.reverse(Posting.objects.last().pk)


# Each has what is typed, what the page then says, and what a colleague does next.
ACTIONS = {
    "disburse": ({}, "Paid out and posted.", trades.write_off),
    "repay": (
        {"amount": "50", "reference": "PAY-1"},
        "Booked a repayment of 50.00.",
        reverse_the_last_posting,
    ),
    "write_off": ({}, "Written off.", reverse_the_last_posting),
    "transfer": (
        {"buyer": "Buyer Ltd"},
        "Transferred to “Buyer Ltd”.",
        lambda loan: trades.transfer([loan], "Example Lending"),
    ),
    "accrue_interest": ({}, "The day's interest is posted.", reverse_the_last_posting),
    "reverse": ({}, "Reversed.", trades.write_off),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_a_trade_posts_once(visit, boss, make_loans, action):  # noqa: F811
    typed, result, colleague = ACTIONS[action]
    (loan,) = make_loans(status="approved" if action == "disburse" else "active")
    if action == "reverse":
        trades.repay(loan, Decimal(50), "PAY-1")
    before = Posting.objects.count()
    page = visit(boss, POSTINGS if action == "reverse" else LOANS)
    page.check("[name=_selected_action]")
    page.select_option("[name=action]", action)
    page.click("[name=index]")
    page.wait_for_selector("[name=confirmed]")
    fill(page, typed)

    send_again = click_twice(page, "[name=confirmed]")
    expect(page.locator(MESSAGES).last).to_contain_text(result)
    expect(page.locator(".messagelist .error")).to_have_count(0)
    assert Posting.objects.count() == before + 1

    colleague(loan)
    settled = book()
    send_again()
    expect(page.locator(MESSAGES).last).to_contain_text(result)
    assert book() == settled


ADD_PAGES = {
    Loan: {"borrower": "Pat", "principal": "900", "annual_rate": "5", "due_on": "2099-01-01"},
    ExamReport: {"patient_name": "Pat", "modality": "CT", "findings": "None."},
    InterestRun: {},
}


@pytest.mark.parametrize("model", ADD_PAGES)
def test_an_add_page_adds_once(visit, boss, model):
    page = visit(boss, f"/admin/{model._meta.app_label}/{model._meta.model_name}/add/")
    fill(page, ADD_PAGES[model])
    send_again = click_twice(page, "#content [type=submit]")
    expect(page.locator(".messagelist .success")).to_have_count(1)
    if model is Loan:
        trades.disburse(Loan.objects.get().pk)
    send_again()
    assert model.objects.count() == 1


def test_a_double_click_changes_the_password_and_says_so(visit, alice):
    page, new = visit(alice, "/accounts/password/"), "a longer pass phrase"
    fill(page, {"old_password": "pass-alice", "new_password1": new, "new_password2": new})
    second_click = """button => {
        button.click();
        return button.form.dispatchEvent(new Event("submit", {cancelable: true}));
    }"""
    assert page.eval_on_selector("main button", second_click) is False  # it was not sent
    expect(page.get_by_role("heading")).to_have_text("Your password is changed")
