"""A report's events: in Python, on its pages, as a signal and as a feed."""

import pytest
from django.db import transaction

from reviewlocks import events, queues
from reviewlocks.models import ReviewEvent
from reviewlocks.signals import event_recorded
from tests.actors import together
from tests.conftest import signed_in
from tests.testapp.models import Letter, Scan

from .helpers import api, decide, exams, form_of, kinds, refusal, reports, url

FEED = "/api/review-events/"


def test_the_history_has_every_kind_of_event_from_every_queue(alice, bob, boss, staff):
    report, another = reports(2, urgent=True)
    queue, pk = exams(), report.pk
    decide(queue, another.pk, alice)
    queue.claim(pk, alice), queue.claim(pk, alice), queue.release(pk, alice)
    queue.claim(pk, alice), queue.skip(pk, alice)
    queue.force_release(pk, token=queue.claim(pk, alice).token, by=boss, reason="Idle")
    queue.hand_over(pk, bob, queue.claim(pk, bob).token, to=alice)
    queue.undo(decide(queue, pk, alice), alice)
    decide(queue, pk, alice, impression="Corrected")
    decide(queues.get("second-review"), pk, bob, "confirm", clinician_told=True)
    address = f"/admin/exams/examreport/{pk}/change/"
    staff.post(address, form_of(staff.get(address)) | {"findings": "Rewritten"})
    assert " ".join(kinds(report)) == (
        "opened released opened skip opened forced opened handed_over opened decision undone "
        "decision opened decision opened edited"
    )
    answers = [event.data for event in queue.history(pk) if event.kind == "decision"]
    assert answers == [None, {"impression": "Corrected"}, {"clinician_told": True}]
    for page in (
        signed_in(bob).get(url(report)),
        staff.get(f"/review/board/story/?report=%23{pk}"),
    ):
        for text in ("<ins>Corrected</ins>", "Handed over to alice", "Idle", "Findings"):
            assert text in page.text


def test_a_history_has_nothing_of_other_reports(define, alice, staff):
    letters, scans = define("letters", model=Letter), define("scans", model=Scan)
    (report,) = reports(pk=25)
    decide(letters, Letter.objects.create(code="25").pk, alice, comment="About a letter")
    decide(exams(), reports(pk=125)[0].pk, alice, comment="About 125")
    exams().claim(report.pk, alice)
    assert kinds(report) == ["opened"] and scans.history("25") == []
    page = staff.get("/review/board/story/?report=25&queue=exams").text
    assert "alice holds this report" in page and "About" not in page


def test_history_over_http_is_for_leads_and_the_reports_reviewers(alice, bob, make_user):
    (report,) = reports()
    address = f"/api/review-queues/exams/reports/{report.pk}/history/"
    assert api(bob).get(address).json() == []
    decide(exams(), report.pk, alice, comment="Fine")
    for user in (alice, make_user("lead", "reviewlocks.view_board")):
        assert [event["comment"] for event in api(user).get(address).json()] == ["", "Fine"]
    assert refusal(api(bob).get(address)) == (404, "not_reviewable")
    assert refusal(api(make_user("nobody")).get(address)) == (403, "permission_denied")


@pytest.fixture
def heard():
    found = []

    def failing(**kwargs):
        raise RuntimeError

    def listen(event, **kwargs):
        found.append(event.kind)

    for receiver in (failing, listen):
        event_recorded.connect(receiver)
    yield found
    for receiver in (failing, listen):
        event_recorded.disconnect(receiver)


def test_the_signal_follows_the_commit_and_a_failing_receiver_stops_nothing(alice, heard):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    for commits in (False, True):
        with transaction.atomic():
            exams().submit(report.pk, alice, token, "approve")
            assert heard == ["opened"]
            transaction.set_rollback(not commits)
    assert heard == ["opened", "decision"] and exams().store.read()[1] == []


def follow(user, after=0):
    """The ids of the events after the cursor, and the new cursor."""
    found, address = [], f"{FEED}?after={after}"
    while address:
        page = api(user).get(address).json()
        found += [event["id"] for event in page["results"]]
        address = page["next"]
    return found, page["after"]


def add_events(count):
    ReviewEvent.objects.bulk_create(ReviewEvent(kind="skip", queue="exams") for _ in range(count))


def all_ids():
    return sorted(ReviewEvent.objects.values_list("pk", flat=True))


def test_the_feed_is_paged_and_carries_on_from_its_cursor(boss, alice):
    add_events(events.NUMBERED_AT_ONCE + 150)
    found, after = follow(boss)
    assert found == all_ids() and follow(boss, after) == ([], after)
    add_events(1)
    assert follow(boss, after)[0] == all_ids()[-1:]
    assert refusal(api(alice).get(FEED)) == (403, "permission_denied")
    assert refusal(api(boss).get(FEED + "?after=x")) == (400, "invalid_request")


@pytest.mark.row_locks
def test_the_feed_misses_no_event_that_commits_after_a_later_one(boss, other):
    other.enter(transaction.atomic())
    other.do(add_events, 1)
    add_events(1)
    first, after = follow(boss)
    other.commit()
    assert follow(boss, after)[0] + first == all_ids() and len(first) == 1


def test_readers_and_writers_at_once_each_see_every_event_once(boss):
    def write_and_read(_):
        seen, after = [], 0
        for _ in range(15):
            add_events(3)
            found, after = follow(boss, after)
            seen += found
        return seen, after

    for result in together(write_and_read, range(4)):
        assert not isinstance(result, Exception), result
        assert sorted(result[0] + follow(boss, result[1])[0]) == all_ids()
