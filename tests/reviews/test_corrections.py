"""A ModelForm as the decision's form, and what becomes of typed text."""

import pytest
from django import forms
from django.contrib.auth.models import Permission
from django.core.exceptions import ValidationError
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from locksite.exams.models import ExamReport
from reviewlocks.models import ReviewDraft
from reviewlocks.store import client
from tests.conftest import signed_in
from tests.testapp.models import Case, Code

from .helpers import decide, decisions, exams, form_of, reports, url

NEXT = "/review/exams/next/"


class CaseForm(forms.ModelForm):
    class Meta:
        model = Case
        fields = ["text", "grade", "flagged", "codes", "details", "seen_at"]

    class Media:
        js = ["editor.js"]

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.fields["text"].help_text = f"{self.user} corrects {self.report}"


@pytest.fixture
def cases(define):
    def revert(self, report, user, event):
        self.restore(report, event)

    return define("cases", model=Case, form_class=CaseForm, revert=revert)


@pytest.fixture
def case():
    made = Case.objects.create(text=" Two\nlines ", flagged=True, details={"dose": 2})
    made.codes.create(code="A")
    return made


def stored():
    return Case.objects.values().get() | {"codes": [str(c) for c in Case.objects.get().codes.all()]}


@pytest.fixture
def browser(alice):
    return signed_in(alice)


def test_an_untouched_form_changes_nothing(cases, case, browser, alice):
    before = stored()
    page = browser.post("/review/cases/next/", follow=True)
    assert f"alice corrects {case}" in page.text and "editor.js" in page.text
    browser.post(url(case, "cases"), form_of(page) | {"decision": "approve"})
    assert stored() == before | {"done": True} and decisions().get().data is None
    cases.undo(decisions().get(), alice)
    decide(cases, case.pk, alice, grade=2)  # a call may leave fields out
    assert stored() == before | {"done": True, "grade": 2}


def test_corrections_are_saved_recorded_undone_and_offered_again(cases, case, browser, alice):
    before, other_code = stored(), Code.objects.create(code="B")
    form = form_of(browser.post("/review/cases/next/", follow=True))
    del form["flagged"]
    form |= {"text": "New", "codes": [str(other_code.pk)], "details": '{"dose": 3}'}
    browser.post(url(case, "cases"), form | {"decision": "approve"})
    changes = {"text": "New", "flagged": False, "details": {"dose": 3}}
    assert stored() == before | changes | {"done": True, "codes": ["B"]}
    assert decisions().get().data == changes | {"codes": [other_code.pk]}
    cases.undo(decisions().get(), alice)
    assert stored() == before
    again = form_of(browser.get(url(case, "cases")))
    assert {name: again.get(name) for name in CaseForm.base_fields} == {
        name: form.get(name) for name in CaseForm.base_fields
    }


def test_an_invalid_correction_saves_nothing(cases, case, alice):
    before = stored()
    for bad in ({"grade": 9}, {"text": "\ud800"}, {"details": "{"}):
        with pytest.raises(ValidationError):
            decide(cases, case.pk, alice, **bad)
    assert stored() == before


def test_a_correction_is_not_written_over_a_rewritten_report(browser):
    (report,) = reports(impression="First")
    form = form_of(browser.post(NEXT, follow=True)) | {"impression": "My correction"}
    browser.post(url(report), form | {"action": "release"})
    ExamReport.objects.update(impression="Rewritten")
    page = browser.post(NEXT, follow=True)
    assert [item["text"] for item in page.context["offered"]] == ["My correction"]
    assert "draft is restored" not in page.text
    browser.post(url(report), form_of(page) | {"decision": "approve"})
    assert ExamReport.objects.get().impression == "Rewritten"


def test_a_correction_to_content_that_changes_under_the_page_is_offered(browser):
    (report,) = reports(impression="First")
    form = form_of(browser.post(NEXT, follow=True)) | {"impression": "Mine", "comment": "Why"}
    ExamReport.objects.update(impression="Rewritten")
    page = browser.post(url(report), form | {"decision": "approve"})
    assert (form_of(page)["impression"], form_of(page)["comment"]) == ("Rewritten", "Why")
    assert [item["text"] for item in page.context["offered"]] == ["Mine"]


def test_a_draft_from_the_first_round_is_offered_in_the_second(browser, bob):
    (report,) = reports()
    form = form_of(browser.post(NEXT, follow=True)) | {"comment": "Round one"}
    browser.post(url(report), form | {"action": "release"})
    decide(exams(), report.pk, bob, "reject", comment="No")
    ExamReport.objects.update(status=ExamReport.Status.PENDING)
    page = browser.post(NEXT, follow=True)
    assert form_of(page)["comment"] == "" and page.context["offered"][0]["text"] == "Round one"


def test_an_empty_form_replaces_no_draft(browser):
    (report,) = reports(impression="Shown")
    empty = form_of(browser.post(NEXT, follow=True))
    beat = empty | {"page": "first", "draft": "comment=Mine", "sequence": 1}
    browser.post(url(report) + "heartbeat/", beat)
    browser.post(url(report) + "heartbeat/", beat | {"page": "second", "draft": "comment="})
    browser.post(url(report), empty | {"action": "release"})
    assert ReviewDraft.objects.get().data == "comment=Mine"


def test_after_a_colleagues_decision_a_reload_shows_who_decided_and_the_text(browser, alice, bob):
    (report,) = reports()
    form = form_of(browser.post(NEXT, follow=True)) | {"comment": "My long thought"}
    browser.post(url(report), form | {"action": "release"})
    decide(exams(), report.pk, bob)
    page = browser.get(url(report)).text
    assert "bob has decided this report: Approve" in page and "My long thought" in page


def test_the_page_says_why_a_lock_ended_also_after_a_reload(browser, alice, boss):
    (report,) = reports()
    exams().force_release(report.pk, token=exams().claim_next(alice).token, by=boss, reason="Late")
    assert "boss released your lock: “Late”" in browser.get(url(report)).text
    beat = {"page": "p", "token": exams().claim_next(alice).token}
    client.redis().flushdb()
    assert "lock service was restarted" in browser.get(url(report)).text
    alice.user_permissions.remove(Permission.objects.get(codename="review_examreport"))
    reply = browser.post(url(report) + "heartbeat/", beat).json()
    assert "no longer have the permission" in reply["message"]


def test_an_old_tab_and_an_expired_sign_in_lead_to_a_page(alice):
    (report,) = reports()
    old_tab = signed_in(alice, enforce_csrf_checks=True)
    page = old_tab.post(url(report), {"decision": "approve", "comment": "Typed"})
    assert "opened before you last signed in" in page.text and "Typed" in page.text
    for address in (NEXT, "/review/exams/undo/", url(report) + "hand-over/"):
        back_to = Client().post(address).url.partition("next=")[2]
        assert old_tab.get(back_to, follow=True).status_code == 200


def test_a_hosts_own_page_refuses_changed_content_and_a_missing_claim(browser, alice):
    (report,) = reports()
    address, typed = f"/own/{report.pk}/", {"impression": "Typed"}
    page = browser.post(address, form_of(browser.get(address)) | typed)
    assert page.status_code == 409 and "do not hold" in page.text and "Typed" in page.text
    exams().claim(report.pk, alice)
    form = form_of(browser.get(address)) | typed
    ExamReport.objects.update(findings="Rewritten")
    assert "changed after you opened it" in browser.post(address, form).text
    assert browser.post(address, form_of(browser.get(address)) | typed).status_code == 200
    assert ExamReport.objects.get().impression == "Typed"


def test_deciding_and_seeing_the_next_report_is_one_request_of_20_queries_at_most(browser):
    first, second = reports(2)
    form = form_of(browser.post(NEXT, follow=True)) | {"decision": "approve", "scripted": 1}
    with CaptureQueriesContext(connection) as queries:
        page = browser.post(url(first), form | {"comment": "Fine"})
    assert page.context["report"] == second and page.context["lock"].held
    assert len(queries) <= 20, "\n".join(query["sql"][:150] for query in queries)
