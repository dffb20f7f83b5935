"""Passing a claim to a colleague."""

from threading import Barrier

import pytest
from django.core.exceptions import ValidationError

from locksite.exams.models import ExamReport
from reviewlocks.exceptions import AlreadyClaimed, ClaimLost, ReviewLockError
from reviewlocks.store import Store
from tests.actors import together, until_blocked
from tests.conftest import signed_in

from .helpers import (
    Pause,
    api,
    decisions,
    exams,
    form_of,
    kinds,
    let_time_pass,
    refusal,
    reports,
    url,
)

HOUR = 3600


def test_the_colleagues_next_gives_it_first_and_the_old_token_is_void(alice, bob, boss):
    first, second = reports(2)
    exams().claim(first.pk, bob)
    token = exams().claim(second.pk, alice).token
    holder = exams().hand_over(second.pk, alice, token, to=bob, note="Your field")
    assert holder.user_id == bob.pk and holder.token != token
    with pytest.raises(ClaimLost):
        exams().submit(second.pk, alice, token, "approve")
    with pytest.raises(AlreadyClaimed):
        exams().claim(second.pk, boss)
    assert exams().claim_next(bob, filters={"modality": "MR"}).report == second
    _, handed, opened = exams().history(second.pk)
    assert (handed.user, handed.receiver_name, handed.comment) == (alice, "bob", "Your field")
    assert (opened.kind, opened.user) == ("opened", bob)


def test_it_waits_8_hours_through_a_sign_out_and_the_givers_closing_page(alice, bob):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    exams().hand_over(report.pk, alice, token, to=bob)
    signed_in(alice).post(url(report) + "heartbeat/", {"page": "p", "token": token, "leaving": 1})
    signed_in(bob).post("/accounts/logout/")
    let_time_pass(8 * HOUR - 60)
    assert exams().holder(report.pk).user_id == bob.pk
    let_time_pass(61)
    assert exams().claim_next(alice).report == report


def test_it_goes_only_to_somebody_who_may_review_that_report(alice, bob, make_user):
    (report,) = reports(author=bob)
    token = exams().claim(report.pk, alice).token
    retired = make_user("retired", "exams.review_examreport", is_active=False)
    for colleague in (alice, bob, retired, make_user("outsider")):
        with pytest.raises(ValidationError, match="cannot take this report over"):
            exams().hand_over(report.pk, alice, token, to=colleague)
    with pytest.raises(ClaimLost):
        exams().hand_over(report.pk, bob, token, to=make_user("friend", is_superuser=True))
    assert exams().holder(report.pk).token == token and kinds(report) == ["opened"]


def test_a_report_that_has_left_the_queue_is_not_blamed_on_the_colleague(alice, bob):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    ExamReport.objects.update(del_flag="1")
    with pytest.raises(ClaimLost):
        exams().hand_over(report.pk, alice, token, to=bob)


def test_the_page_hands_over_once_and_the_colleague_sees_the_note(alice, bob):
    (report,) = reports()
    browser, address = signed_in(alice), url(report) + "hand-over/"
    form = form_of(browser.post("/review/exams/next/", follow=True))
    page = browser.post(url(report), form | {"action": "hand_over"}, follow=True)
    form = form_of(page) | {"to": bob.pk, "note": "<Yours>"}
    for _ in range(2):
        assert "is handed over to bob" in browser.post(address, form, follow=True).text
    assert kinds(report) == ["opened", "handed_over"]
    assert "alice handed this report to bob" in browser.get(url(report)).text
    theirs = signed_in(bob)
    assert "Handed to you" in theirs.get("/review/exams/").text
    assert "&lt;Yours&gt;" in theirs.post("/review/exams/next/", follow=True).text


def test_a_handover_after_the_lock_has_ended_keeps_the_note(alice, bob):
    (report,) = reports()
    form = {"token": exams().claim(report.pk, alice).token, "to": bob.pk, "note": "Long note"}
    let_time_pass(HOUR + 1)
    page = signed_in(alice).post(url(report) + "hand-over/", form)
    assert page.status_code == 409 and "Long note" in page.text


def test_a_lead_hands_over_from_the_board(alice, bob, make_user):
    (report,) = reports()
    exams().claim(report.pk, alice)
    lead = signed_in(make_user("lead", "reviewlocks.view_board", "reviewlocks.force_release"))
    address = url(report) + "hand-over/?board=1"
    assert address in lead.get("/review/board/").text
    page = lead.get(address)
    assert report.patient_name not in page.text
    page = lead.post(address, form_of(page) | {"to": bob.pk}, follow=True)
    assert "Handed over, not opened yet" in page.text
    assert "lead handed this report to bob" in signed_in(alice).get(url(report)).text


def test_handover_over_http(alice, bob):
    (report,) = reports()
    client, queue = api(alice), "/api/review-queues/exams/"
    assert client.get(queue + "colleagues/").json() == [{"id": str(bob.pk), "name": "bob"}]
    address = f"{queue}reports/{report.pk}/hand-over/"
    request = {"token": exams().claim(report.pk, alice).token, "to": bob.pk}
    for nobody in ("x", "9" * 30, "0"):
        assert refusal(client.post(address, request | {"to": nobody})) == (400, "invalid_request")
    holder = client.post(address, request).json()
    assert (holder["user_id"], holder["token"]) == (str(bob.pk), None)
    assert refusal(client.post(address, request)) == (409, "claim_lost")


# Races


def rivals(report, alice, bob, boss):
    token = exams().claim(report.pk, alice).token
    return {
        "hand_over": lambda: exams().hand_over(report.pk, alice, token, to=bob),
        "force_release": lambda: exams().force_release(report.pk, token=token, by=boss, reason="r"),
    }


def outcome(report):
    holder = exams().holder(report.pk)
    return kinds(report)[1:], holder and holder.user_id


@pytest.mark.row_locks
@pytest.mark.parametrize("slow", ["hand_over", "force_release"])
def test_a_handover_or_force_release_that_is_overtaken_leaves_no_trace(
    alice, bob, boss, other, monkeypatch, slow
):
    (report,) = reports()
    calls = rivals(report, alice, bob, boss)
    with Pause(monkeypatch, exams().store, slow) as pause:
        overtaken = pause.reached_by(other, calls.pop(slow))
        calls.popitem()[1]()
    assert isinstance(overtaken.exception(60), ClaimLost)
    assert outcome(report) == (
        (["forced"], None) if slow == "hand_over" else (["handed_over"], bob.pk)
    )


def test_of_a_handover_and_a_force_release_that_both_saw_the_claim_one_wins(
    alice, bob, boss, monkeypatch
):
    read = Store.read
    for report in reports(5):
        calls, both_have_read = rivals(report, alice, bob, boss), Barrier(2, timeout=60)

        def read_together(*args, barrier=both_have_read):
            found = read(*args)
            barrier.wait()
            return found

        with monkeypatch.context() as patch:
            patch.setattr(Store, "read", read_together)
            results = together(lambda call: call(), calls.values())
        assert sum(isinstance(result, ClaimLost) for result in results) == 1, results
        assert outcome(report) in [(["forced"], None), (["handed_over"], bob.pk)]


@pytest.mark.row_locks
def test_a_lead_hands_over_during_the_holders_decision_and_only_that_one_stands(
    alice, bob, boss, actor, monkeypatch
):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token

    def hand_over_and_decide():
        holder = exams().hand_over(report.pk, boss, token, to=bob)
        exams().submit(report.pk, bob, holder.token, "approve")

    with Pause(monkeypatch, exams(), "decide") as pause:
        first = pause.reached_by(actor(), exams().submit, report.pk, alice, token, "approve")
        second = actor().start(hand_over_and_decide)
        until_blocked(second)
    assert isinstance(second.exception(60), ReviewLockError)
    assert list(decisions()) == [first.result(60)]
