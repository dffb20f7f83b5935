"""Taking a decision back, through Python, the pages and the API, and against rivals."""

from datetime import timedelta

import pytest
import time_machine
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from locksite.exams.models import ExamReport
from reviewlocks import queues
from reviewlocks.exceptions import AlreadyClaimed, CannotUndo, ReviewLockError
from reviewlocks.models import ReviewEvent
from reviewlocks.store import client
from tests.actors import together, until_blocked
from tests.conftest import signed_in
from tests.testapp.models import Scan

from .helpers import Pause, api, decide, decisions, exams, form_of, kinds, refusal, reports, url

Status = ExamReport.Status


def second_review():
    return queues.get("second-review")


def test_undo_restores_the_report_and_gives_back_the_claim(alice, bob):
    (report,) = reports(impression="Left")
    before = ExamReport.objects.values().get()
    event = decide(exams(), report.pk, alice, "reject", comment="Wrong side", impression="Right")
    claim = exams().undo(event, alice)
    assert ExamReport.objects.values().get() == before
    assert (claim.report.impression, exams().holder(report.pk).token) == ("Left", claim.token)
    assert exams().claim_next(bob) is None and not decisions().exists()
    assert exams().undo(event.pk, alice).token == claim.token  # as on a double click
    exams().submit(report.pk, alice, claim.token, "approve")
    assert kinds(report) == ["opened", "decision", "undone", "decision"]
    with pytest.raises(CannotUndo, match="already been undone"):
        exams().undo(event, alice)


def test_only_ones_own_decision_is_undone_and_only_in_time(alice, bob):
    (report,) = reports()
    event = decide(exams(), report.pk, alice)
    opened = exams().history(report.pk)[0]
    for queue, what, user in [
        (exams(), event, bob),
        (exams(), opened, alice),
        (second_review(), event, alice),
    ]:
        with pytest.raises(CannotUndo, match="cannot be undone"):
            queue.undo(what, user)
    later = timezone.now() + timedelta(minutes=10, seconds=1)
    with time_machine.travel(later), pytest.raises(CannotUndo, match="too late"):
        exams().undo(event, alice)
    assert decisions().count() == 1 and exams().holder(report.pk) is None


@pytest.mark.parametrize("since", ["held", "opened", "decided", "changed", "deleted"])
def test_a_report_that_anybody_has_touched_since_is_not_undone(alice, bob, since):
    (report,) = reports(urgent=True)
    event = decide(exams(), report.pk, alice)
    if since in ("held", "opened"):
        second_review().claim(report.pk, bob)
    {
        "held": lambda: None,
        "opened": lambda: second_review().release(report.pk, bob),
        "decided": lambda: decide(second_review(), report.pk, bob, "reject", comment="No"),
        "changed": lambda: ExamReport.objects.update(findings="Rewritten"),
        "deleted": report.delete,
    }[since]()
    before = list(ExamReport.objects.values()), exams().store.read()[1]
    with pytest.raises(CannotUndo, match="claimed, changed or decided"):
        exams().undo(event, alice)
    assert (list(ExamReport.objects.values()), exams().store.read()[1]) == before
    assert decisions().filter(pk=event.pk).exists()


@pytest.mark.parametrize("error", [ValidationError, CannotUndo])
def test_a_revert_that_refuses_or_does_nothing_leaves_the_decision(define, alice, error):
    def revert(self, report, user, event):
        if error is ValidationError:
            self.restore(report, event)
            raise ValidationError("The letter has been sent.")

    queue, scan = define("scans", model=Scan, revert=revert), Scan.objects.create()
    event = decide(queue, scan.pk, alice)
    with pytest.raises(error):
        queue.undo(event, alice)
    assert Scan.objects.get().done and decisions().count() == 1 and not queue.store.read()[1]


def test_a_queue_without_revert_offers_no_undo(define, alice):
    queue, scan = define("scans", model=Scan), Scan.objects.create()
    browser = signed_in(alice)
    form = form_of(browser.post("/review/scans/next/", follow=True)) | {"decision": "approve"}
    assert "Undo" not in browser.post(url(scan, "scans"), form, follow=True).text
    with pytest.raises(CannotUndo):
        queue.undo(decisions().get(), alice)


def test_the_pages_offer_undo_bring_back_the_text_and_explain_a_refusal(alice):
    first, second = reports(2)
    browser, undo = signed_in(alice), "/review/exams/undo/"
    form = form_of(browser.post("/review/exams/next/", follow=True))
    page = browser.post(url(first), form | {"decision": "reject", "comment": "Oops"}, follow=True)
    button = f'name="event" value="{decisions().get().pk}"'
    assert button in page.text and button in browser.get("/review/exams/").text
    page = browser.post(undo, {"event": decisions().get().pk}, follow=True)
    assert form_of(page)["comment"] == "Oops" and page.context["lock"].held
    assert "Took back: Reject" in page.text and button not in browser.get("/review/exams/").text
    event = decide(exams(), second.pk, alice)
    ExamReport.objects.update(findings="Rewritten")
    assert "changed or decided" in browser.post(undo, {"event": event.pk}, follow=True).text
    assert "cannot be undone" in browser.post(undo, {"event": "9" * 30}, follow=True).text


def test_undo_over_http(alice, bob):
    (report,) = reports()
    request = {"event": decide(exams(), report.pk, alice).pk}
    address = "/api/review-queues/exams/undo/"
    assert refusal(api(bob).post(address, request)) == (409, "cannot_undo")
    assert api(alice).post(address, request).json()["token"] == exams().holder(report.pk).token


# Races. The report is urgent, so after Alice's approval Bob may take its second review.


def rejects(user, report):
    return decide(second_review(), report.pk, user, "reject", comment="No")


def test_a_report_that_is_being_taken_back_cannot_be_claimed(alice, bob, other, monkeypatch):
    (report,) = reports(urgent=True)
    event = decide(exams(), report.pk, alice)
    with Pause(monkeypatch, exams(), "revert") as pause:
        undoing = pause.reached_by(other, exams().undo, event, alice)
        with pytest.raises(AlreadyClaimed):
            second_review().claim(report.pk, bob)
    assert undoing.result(60).report.status == Status.PENDING


def test_an_undo_loses_to_a_decision_under_way_even_if_redis_forgets(
    alice, bob, actor, monkeypatch
):
    (report,) = reports(urgent=True)
    event = decide(exams(), report.pk, alice)
    with Pause(monkeypatch, second_review(), "decide") as pause:
        deciding = pause.reached_by(actor(), rejects, bob, report)
        client.redis().flushdb()
        undoing = actor().start(exams().undo, event, alice)
        until_blocked(undoing)
    assert isinstance(undoing.exception(60), CannotUndo)
    assert list(decisions().order_by("pk")) == [event, deciding.result(60)]
    assert ExamReport.objects.get().status == Status.REJECTED


def test_a_decision_loses_to_an_undo_under_way_even_if_redis_forgets(
    alice, bob, actor, monkeypatch
):
    (report,) = reports(urgent=True)
    event = decide(exams(), report.pk, alice)
    with Pause(monkeypatch, exams(), "revert") as pause:
        undoing = pause.reached_by(actor(), exams().undo, event, alice)
        client.redis().flushdb()
        deciding = actor().start(rejects, bob, report)
        until_blocked(deciding)
    assert isinstance(deciding.exception(60), ReviewLockError)
    undoing.exception(60)
    assert not decisions().exists() and ExamReport.objects.get().status == Status.PENDING


def test_two_undos_of_one_decision_revert_once_even_if_redis_forgets(alice, actor, monkeypatch):
    (report,) = reports()
    event = decide(exams(), report.pk, alice)
    with Pause(monkeypatch, exams(), "revert") as pause:
        first = pause.reached_by(actor(), exams().undo, event, alice)
        client.redis().flushdb()
        second = actor().start(exams().undo, event, alice)
        until_blocked(second)
    first.result(60), second.exception(60)
    assert kinds(report).count("undone") == 1


def test_an_undo_that_its_caller_rolls_back_blocks_nobody(alice, bob):
    (report,) = reports(urgent=True)
    event = decide(exams(), report.pk, alice)
    with transaction.atomic():
        exams().undo(event, alice)
        transaction.set_rollback(True)
    assert second_review().claim_next(bob).report == report


def test_of_an_undo_and_a_rival_started_together_at_most_one_wins(alice, bob):
    for report in reports(15, urgent=True):
        event = decide(exams(), report.pk, alice)
        calls = [(exams().undo, event, alice), (rejects, bob, report)]
        results = together(lambda call: call[0](*call[1:]), calls)
        undone, rejected = (not isinstance(result, ReviewLockError) for result in results)
        report.refresh_from_db()
        assert (
            undone,
            rejected,
            report.status,
            decisions().filter(report_id=report.pk).count(),
        ) in [
            (True, False, Status.PENDING, 0),
            (False, True, Status.REJECTED, 2),
            (False, False, Status.SECOND_REVIEW, 1),
        ], results
        exams().release(report.pk, alice)
    assert (
        ReviewEvent.objects.filter(kind="undone").count()
        == 15 - decisions().filter(user=alice).count()
    )
