"""Which report comes next: skips, filters and deadlines."""

from datetime import datetime, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from locksite.exams.models import ExamReport
from reviewlocks.metrics import ReviewLockCollector
from reviewlocks.models import ReviewEvent
from tests.conftest import signed_in
from tests.testapp.models import Case, Code

from .helpers import api, decide, exams, form_of, let_time_pass, refusal, reports, url

LIST, QUEUE, HOUR = "/review/exams/", "/api/review-queues/exams/", 3600


def test_skipped_reports_stay_away_after_a_decision(alice):
    *skipped, fourth = reports(4)
    exams().claim_next(alice)
    for report in skipped:
        exams().skip(report.pk, alice)
    decide(exams(), fourth.pk, alice)
    assert exams().claim_next(alice) is None
    exams().claim(skipped[1].pk, alice)  # asking for it ends its skip
    exams().release(skipped[1].pk, alice)
    assert exams().claim_next(alice).report == skipped[1]


def test_a_skip_lasts_until_the_time_given(alice):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    for days in (-1, 367):
        with pytest.raises(ValidationError):
            exams().skip(report.pk, alice, until=timezone.now() + timedelta(days=days))
    assert exams().holder(report.pk).token == token
    exams().skip(report.pk, alice, until=timezone.now() + timedelta(hours=5))
    let_time_pass(5 * HOUR - 60)
    assert exams().claim_next(alice) is None
    let_time_pass(61)
    assert exams().claim_next(alice).report == report


def test_later_comes_back_and_not_for_me_does_not(alice):
    first, second = reports(2)
    browser = signed_in(alice)
    page = browser.post(LIST + "next/", follow=True)
    for report, action in [(first, "not_for_me"), (second, "skip")]:
        page = browser.post(url(report), form_of(page) | {"action": action}, follow=True)
    let_time_pass(30 * 24 * HOUR)
    assert exams().claim_next(alice).report == second


def test_both_ways_of_skipping_over_http_are_recorded(alice):
    first, second, third = reports(3)
    client = api(alice)
    client.post(QUEUE + "next/")
    client.post(QUEUE + "next/", {"previous": first.pk})
    request = {"reason": "Blurred", "until": timezone.now() + timedelta(days=1)}
    claim = client.post(f"{QUEUE}reports/{second.pk}/skip/", request).json()["claim"]
    skips = ReviewEvent.objects.filter(kind="skip").order_by("pk")
    assert [skip.comment for skip in skips] == ["", "Blurred"]
    assert claim["report_id"] == str(third.pk)


def test_next_keeps_the_filter_through_decisions_and_skips(alice):
    reports(1)
    first, second, third = reports(3, modality="MR & CT")
    browser, query = signed_in(alice), "?modality=MR+%26+CT"
    assert len(browser.get(LIST + query).context["rows"]) == 3
    page = browser.post(LIST + "next/" + query, follow=True)
    for report, button in [(first, "approve"), (second, "skip"), (third, "approve")]:
        assert page.context["address"] == url(report) + query
        name = "action" if button == "skip" else "decision"
        page = browser.post(page.context["address"], form_of(page) | {name: button}, follow=True)
    assert "You have skipped every free report" in page.text


def test_filters_on_choices_flags_and_relations(define, alice):
    names = ["grade", "flagged", "codes", "codes__title"]
    queue = define("cases", model=Case, filter_fields=names)
    Case.objects.create()
    case = Case.objects.create(grade=2, flagged=True)
    code, _ = (case.codes.create(code=code, title="Knee") for code in "AB")
    for name, value in zip(names, ["2", "true", code, "Knee"], strict=True):
        assert list(queue.reports(alice, {name: value})) == [case]
    assert queue.claim_next(alice, filters={"codes": Code.objects.create()}) is None
    for bad in ({"title": "x"}, {"grade": "x"}, {"grade": 10**30}, {"codes__title": "\0"}):
        with pytest.raises(ValidationError):
            queue.claim_next(alice, filters=bad)
    page = signed_in(alice).get("/review/cases/?grade=2")
    assert [[label for _, label in each["choices"]] for each in page.context["filters"]] == [
        ["Mild", "Severe"],
        ["Yes", "No"],
        ["A", "B"],
        ["Knee"],
    ]


def test_filters_over_http(alice):
    reports(1)
    (report,) = reports(modality="MR")
    client = api(alice)
    assert len(client.get(QUEUE + "reports/?modality=MR").json()["results"]) == 1
    claim = client.post(QUEUE + "next/", {"filters": {"modality": "MR"}}).json()["claim"]
    assert claim["report_id"] == str(report.pk)
    for bad in ({"filters": {"status": 2}}, {"filters": {"modality": ["MR"]}}):
        assert refusal(client.post(QUEUE + "next/", bad)) == (400, "invalid_request")


def test_the_list_finds_a_shown_label_and_puts_a_full_name_first(define, alice):
    define("cases", model=Case, fields=["title", "grade"])
    Case.objects.create(title="Ann Smith and Lee Wong")
    exact = Case.objects.create(title="Ann Lee", grade=2)
    for search, count in [("severe", 1), ("ann+lee", 2)]:
        rows = signed_in(alice).get(f"/review/cases/?q={search}").context["rows"]
        assert (rows[0]["heading"], len(rows)) == (str(exact), count)


def test_overdue_reports_are_marked_and_counted_everywhere(alice, boss, staff, monkeypatch):
    monkeypatch.setattr(exams(), "due_within", timedelta(hours=24))
    waits = [(True, 1.1), (True, 0.9), (False, 25), (False, 23)]
    made = [
        reports(urgent=urgent, queued_at=timezone.now() - timedelta(hours=hours))[0]
        for urgent, hours in waits
    ]
    rows = staff.get(LIST).context["rows"]
    assert [row["overdue"] for row in rows] == [True, False, True, False]
    assert ["Overdue since" in staff.get(url(r)).text for r in made] == [True, False, True, False]
    assert staff.get("/review/board/").context["queues"][0]["overdue"]["number"] == 2
    gauges = {family.name: family.samples for family in ReviewLockCollector(boss).collect()}
    assert gauges["reviewlocks_overdue"][0][1:3] == ({"queue": "exams"}, 2)
    due = api(alice).get(f"{QUEUE}reports/{made[1].pk}/").json()["due_at"]
    assert datetime.fromisoformat(due) == made[1].queued_at + timedelta(hours=1)


def test_the_second_queues_wait_counts_from_the_first_decision(alice, staff):
    (report,) = reports(urgent=True)
    ExamReport.objects.update(created_at=timezone.now() - timedelta(days=2))
    decide(exams(), report.pk, alice)
    assert staff.get("/review/board/").context["queues"][1]["oldest"] < HOUR
