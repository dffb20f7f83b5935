"""The queue pages, without JavaScript."""

import pytest
from django.test import Client

from locksite.demo.private_redis import free_port
from locksite.exams.models import ExamReport
from reviewlocks import queues
from reviewlocks.models import ReviewDraft, ReviewEvent
from tests.conftest import signed_in

from .helpers import decisions, exams, hidden_fields, redis_at, reports, url

LIST, NEXT = "/review/exams/", "/review/exams/next/"
TYPED = "Wrong side </textarea><script>"
SHOWN = "Wrong side &lt;/textarea&gt;&lt;script&gt;"


@pytest.fixture
def browser(alice):
    return signed_in(alice)


def open_next(browser, address=NEXT):
    return hidden_fields(browser.post(address, follow=True))


def test_a_decision_leads_straight_to_the_next_report(browser):
    first, second = reports(2)
    page = browser.post(url(first), open_next(browser) | {"decision": "approve"}, follow=True)
    assert page.redirect_chain[-1][0].startswith(url(second))
    assert f"Saved for report {first.pk}: Approve." in page.text
    page = browser.post(url(second), hidden_fields(page) | {"decision": "approve"}, follow=True)
    assert "All done" in page.text and f"#{second.pk} · Approve" in page.text


def test_a_form_sent_twice_decides_once_and_leaves_the_next_undecided(browser):
    first, second = reports(2)
    form = open_next(browser) | {"decision": "approve", "comment": "Fine\r\nby me"}
    assert browser.post(url(first), form).url == browser.post(url(first), form).url
    other_tab = browser.post(url(first), form | {"comment": TYPED})
    assert "already decided" in other_tab.text and SHOWN in other_tab.text
    assert decisions().count() == 1
    assert ExamReport.objects.get(pk=second.pk).status == 1
    assert not ReviewDraft.objects.exists()


def test_a_reject_needs_a_comment(browser):
    (report,) = reports()
    page = browser.post(url(report), open_next(browser) | {"decision": "reject", "comment": ""})
    assert "Say why in a comment." in page.text and page.context["lock"].held


def test_a_freed_lock_refuses_the_decision_says_why_and_keeps_the_text(browser, boss):
    (report,) = reports()
    form = open_next(browser) | {"comment": TYPED}
    exams().force_release(report.pk, token=form["token"], by=boss, reason="shift over")
    page = browser.post(url(report), form | {"decision": "reject"})
    assert page.status_code == 409 and SHOWN in page.text
    assert "boss released your lock: “shift over”" in page.text
    page = browser.post(url(report), form | {"action": "claim"})
    assert SHOWN in page.text
    browser.post(url(report), form | hidden_fields(page) | {"decision": "reject"})
    assert ExamReport.objects.get().review_note == TYPED


def test_a_decision_on_changed_content_is_refused_once(browser):
    (report,) = reports()
    form = open_next(browser) | {"decision": "approve", "comment": TYPED}
    ExamReport.objects.update(findings="Rewritten")
    page = browser.post(url(report), form)
    assert "changed after you opened it" in page.text and SHOWN in page.text
    assert browser.post(url(report), form | {"fingerprint": ""}).status_code == 409
    assert browser.post(url(report), form | hidden_fields(page)).status_code == 302


def test_text_comes_back_without_the_content_when_the_report_has_left(browser):
    (report,) = reports()
    form = open_next(browser) | {"decision": "approve", "comment": TYPED}
    ExamReport.objects.update(del_flag="1")
    page = browser.post(url(report), form)
    assert SHOWN in page.text and "no longer in your queue" in page.text
    assert report.findings not in page.text and report.patient_name not in page.text


def test_text_survives_an_outage(browser, settings):
    (report,) = reports()
    form = open_next(browser) | {"decision": "reject", "comment": TYPED}
    caches = settings.CACHES
    redis_at(settings, free_port())
    page = browser.post(url(report), form)
    assert page.status_code == 503 and SHOWN in page.text
    assert browser.get(url(report)).status_code == 503
    settings.CACHES = caches
    assert browser.post(url(report), form | hidden_fields(page)).status_code == 302


def test_skipping_everything_is_said_and_undone_and_others_are_served(browser, bob):
    (report,) = reports()
    form = open_next(browser) | {"action": "skip", "skip_reason": "Not my field", "comment": TYPED}
    page = browser.post(url(report), form, follow=True)
    assert "You have skipped every free report" in page.text
    assert ReviewEvent.objects.get(kind="skip").comment == "Not my field"
    assert exams().claim_next(bob).report == report
    page = browser.get(LIST)
    assert "held by someone else" in page.text and "All done" not in page.text
    exams().release(report.pk, bob)
    assert SHOWN in browser.post(NEXT, {"again": 1}, follow=True).text


def test_the_list_pages_searches_and_claims(browser, alice, bob, django_assert_max_num_queries):
    waiting = reports(30)
    exams().claim(waiting[0].pk, bob)
    assert browser.post(url(waiting[1]), {"action": "claim"}).url == url(waiting[1])
    with django_assert_max_num_queries(22):
        rows = browser.get(LIST).context["rows"]
    assert [row["holder"] for row in rows[:3]] == ["bob", "alice", False]
    assert (len(rows), len(browser.get(LIST + "?page=2").context["rows"])) == (25, 5)
    for search in ("findings+PATIENT+29", f"%23{waiting[29].pk}"):
        assert url(waiting[29]) in [
            r["url"] for r in browser.get(f"{LIST}?q={search}").context["rows"]
        ]
    assert "No report matches" in browser.get(LIST + "?q=%25%00&page=999999999999999").text
    assert (
        "bob holds this report"
        in browser.post(url(waiting[0]), {"action": "claim"}, follow=True).text
    )
    browser.post(
        url(waiting[1]), hidden_fields(browser.get(url(waiting[1]))) | {"action": "release"}
    )
    assert exams().ids_locked_by_others(bob) == set()


def test_no_get_takes_or_frees_a_lock(browser, alice, bob):
    held, free = reports(2)
    exams().claim(held.pk, alice)
    for address in (
        LIST,
        url(free) + "?action=claim",
        url(held) + "?action=release",
        url(free) + "heartbeat/",
    ):
        assert browser.get(address).status_code == 200
    assert browser.get(NEXT).url == LIST
    assert exams().ids_locked_by_others(bob) == {held.pk}


def test_pages_are_gated(make_user, alice):
    (report,) = reports(author=alice)
    outsider = signed_in(make_user("outsider"))
    for address in (LIST, url(report)):
        assert "/accounts/login/" in Client().get(address).url
        assert outsider.get(address).status_code == 403
    assert "no review queues" in outsider.get("/review/").text
    assert signed_in(alice).get(url(report)).status_code == 404
    assert signed_in(alice, enforce_csrf_checks=True).post(NEXT).status_code == 403


def test_neither_author_nor_first_reviewer_takes_the_second_review(browser, bob, boss):
    (report,) = reports(urgent=True, author=bob)
    browser.post(url(report), open_next(browser) | {"decision": "approve"})
    second = url(report, "second-review")
    for refused in (browser, signed_in(bob)):
        assert "/report/" not in refused.post("/review/second-review/next/").url
        assert refused.get(second).status_code == 404
        refused.post(second, {"action": "claim"})
    assert queues.get("second-review").holder(report.pk) is None
    third = signed_in(boss)
    form = open_next(third, "/review/second-review/next/") | {"decision": "confirm"}
    assert "Tell the clinician" in third.post(second, form).text
    third.post(second, form | {"clinician_told": "on"})
    assert ExamReport.objects.get().status == ExamReport.Status.APPROVED


def test_a_rejected_report_is_corrected_and_comes_back(browser, staff):
    (report,) = reports()
    browser.post(url(report), open_next(browser) | {"decision": "reject", "comment": "Which side?"})
    correction = {"patient_name": "P", "modality": "CT", "findings": "Left side", "del_flag": "0"}
    staff.post(f"/admin/exams/examreport/{report.pk}/change/", correction)
    page = browser.post(NEXT, follow=True)
    assert "Left side" in page.text and "Which side?" in page.text


def test_signing_out_frees_the_users_locks_alone(browser, alice, bob, boss):
    first, second, third = reports(3)
    for report, user in [(first, alice), (second, alice), (third, bob)]:
        exams().claim(report.pk, user)
    browser.post("/accounts/logout/")
    assert exams().ids_locked_by_others(boss) == {third.pk}
