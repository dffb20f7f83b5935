"""One decision per claim, under races and Redis faults."""

import socket
import threading

import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.db import connection, transaction

from locksite.demo.private_redis import free_port
from locksite.exams.models import ExamReport
from reviewlocks import queues
from reviewlocks.exceptions import (
    AlreadyClaimed,
    ClaimLost,
    LockStoreUnavailable,
    NotReviewable,
    ReportChanged,
    StillInQueue,
)
from reviewlocks.store import Store, client
from tests.actors import together, until_blocked
from tests.conftest import signed_in
from tests.testapp.models import Case, Note, Scan

from .helpers import decisions, exams, isolation, redis_at, reports


@pytest.fixture
def crowd(make_user):
    return [make_user(f"user{number}", is_superuser=True) for number in range(20)]


def test_twenty_reviewers_get_ten_reports_and_the_rest_are_told_why(crowd):
    reports(10)
    browsers = [signed_in(user) for user in crowd]
    pages = together(lambda browser: browser.post("/review/exams/next/", follow=True), browsers)
    addresses = [page.redirect_chain[-1][0] for page in pages]
    assert len({address for address in addresses if "/report/" in address}) == 10
    assert sum("/report/" in address for address in addresses) == 10
    assert sum("held by someone else" in page.text for page in pages) == 10


def test_of_twenty_claims_on_one_report_one_wins(crowd):
    (report,) = reports()
    results = together(lambda user: exams().claim(report.pk, user), crowd)
    assert sum(isinstance(result, AlreadyClaimed) for result in results) == 19


def test_next_pressed_twice_at_once_claims_one_report(alice, bob, other, monkeypatch):
    (first,) = reports()
    survey = Store.survey

    def overtaken(*args):
        monkeypatch.setattr(Store, "survey", survey)
        seen = survey(*args)
        other.do(exams().claim_next, alice)
        other.do(reports, urgent=True)
        return seen

    monkeypatch.setattr(Store, "survey", overtaken)
    assert exams().claim_next(alice).report == first
    assert exams().ids_locked_by_others(bob) == {first.pk}


def test_a_crowd_works_through_a_backlog_deciding_each_report_once(crowd):
    reports(60)

    def work(user):
        while claim := exams().claim_next(user):
            exams().submit(claim.report_id, user, claim.token, "approve")

    assert together(work, crowd[:8]) == [None] * 8
    assert decisions().count() == decisions().values("report_id").distinct().count() == 60


@pytest.mark.parametrize("by_id", [False, True])
def test_a_report_decided_between_query_and_claim_is_not_served(
    alice, bob, other, monkeypatch, by_id
):
    first, second = reports(2)
    claim = Store.claim

    def decided_meanwhile(*args):
        monkeypatch.setattr(Store, "claim", claim)
        token = other.do(exams().claim, first.pk, bob).token
        other.do(exams().submit, first.pk, bob, token, "approve")
        return claim(*args)

    monkeypatch.setattr(Store, "claim", decided_meanwhile)
    if by_id:
        with pytest.raises(NotReviewable):
            exams().claim(first.pk, alice)
    else:
        assert exams().claim_next(alice).report == second


def test_a_decision_is_validated_applied_recorded_and_released(alice, bob):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    for decision, data in [
        ("maybe", {}),
        ("reject", {"comment": " "}),
        ("approve", {"comment": "\0"}),
    ]:
        with pytest.raises(ValidationError):
            exams().submit(report.pk, alice, token, decision, data)
    with pytest.raises(ClaimLost):
        exams().submit(report.pk, bob, token, "approve")
    event = exams().submit(report.pk, alice, token, "reject", {"comment": "Wrong side"})
    report.refresh_from_db()
    assert (report.status, event.decision, event.comment, event.user) == (
        3,
        "reject",
        "Wrong side",
        alice,
    )
    assert exams().store.read()[1] == []


def test_a_failing_decide_changes_nothing_and_keeps_the_claim(define, alice):
    def decide(self, scan, *args):
        Scan.objects.update(done=True)
        raise KeyError

    queue = define("scans", model=Scan, decide=decide)
    claim = queue.claim(Scan.objects.create().pk, alice)
    with pytest.raises(KeyError):
        queue.submit(claim.report_id, alice, claim.token, "approve")
    assert not decisions().exists()
    assert queue.holder(claim.report_id).token == claim.token


def test_a_token_decides_once_even_if_the_report_stays_and_the_release_fails(
    define, alice, monkeypatch
):
    queue = define(
        "notes",
        model=Scan,
        decide=lambda *args: None,
        decisions=[queues.Decision("approve", stays=True)],
    )
    claim = queue.claim(Scan.objects.create().pk, alice)

    def down(*args):
        raise LockStoreUnavailable

    with monkeypatch.context() as patch:
        patch.setattr(Store, "release", down)
        results = together(
            lambda t: queue.submit(claim.report_id, alice, t, "approve"), [claim.token] * 6
        )
    assert sum(isinstance(result, ClaimLost) for result in results) == 5
    assert decisions().count() == 1
    assert queue.claim_next(alice).token != claim.token


@pytest.mark.parametrize("level", ["read committed", "repeatable read", "serializable"])
@pytest.mark.parametrize("writes", ["the row", "a child row"])
def test_redis_losing_a_claim_mid_decision_costs_no_second_decision(
    define, alice, bob, actor, level, writes
):
    deciding, carry_on, calls = threading.Event(), threading.Event(), []

    def decide(self, case, user, decision, data):
        calls.append(user)
        if writes == "the row":
            Case.objects.update(done=True)
        else:
            Note.objects.create(case=case)
        deciding.set()
        carry_on.wait(60)

    def get_queryset(self, user):
        return Case.objects.filter(done=False, note=None)

    queue = define("cases", model=Case, decide=decide, get_queryset=get_queryset)
    pk, one, two = Case.objects.create().pk, actor(), actor()
    if connection.vendor != "sqlite":
        one.enter(isolation(level)), two.enter(isolation(level))
    first = one.start(queue.submit, pk, alice, queue.claim(pk, alice).token, "approve")
    deciding.wait(60)
    client.redis().flushdb()
    second = two.start(lambda: queue.submit(pk, bob, queue.claim(pk, bob).token, "approve"))
    until_blocked(second)
    carry_on.set()
    if first.exception() and (connection.vendor, level) == ("postgresql", "serializable"):
        # The server may end either one, since Bob's claim wrote an event that Alice had not seen.
        assert isinstance(first.exception(), ReportChanged)
        assert [second.result()] == list(decisions()) and Note.objects.count() <= 1
        return
    assert first.result().decision == "approve"
    assert isinstance(second.exception(), NotReviewable | ClaimLost)
    assert calls == [alice] and decisions().count() == 1


def test_a_decide_that_leaves_the_report_in_the_queue_is_rolled_back(define, alice):
    queue = define(
        "cases",
        model=Case,
        decisions=["approve", queues.Decision("note", stays=True)],
        decide=lambda self, case, *args: Note.objects.create(case=case),
    )
    claim = queue.claim(Case.objects.create().pk, alice)
    with pytest.raises(StillInQueue, match="stays=True"):
        queue.submit(claim.report_id, alice, claim.token, "approve")
    assert not Note.objects.exists() and not decisions().exists()
    form = {"token": claim.token, "fingerprint": queue.fingerprint(claim.report), "comment": "Mine"}
    browser, address = signed_in(alice), f"/review/cases/report/{claim.report_id}/"
    page = browser.post(address, form | {"decision": "approve"})
    assert "set up wrongly" in page.text and "Mine</textarea>" in page.text
    assert browser.post(address, form | {"decision": "note"}).url == "/review/cases/"
    assert Note.objects.count() == 1 and queue.claim(claim.report_id, alice)


def test_a_refusal_names_the_field_that_changed(alice):
    (report,) = reports()
    claim = exams().claim(report.pk, alice)
    shown = exams().fingerprint(claim.report)
    ExamReport.objects.update(findings="Rewritten")
    with pytest.raises(ReportChanged, match="findings") as refusal:
        exams().submit(report.pk, alice, claim.token, "approve", fingerprint=shown)
    assert refusal.value.fields == ["findings"]


def test_an_old_snapshot_cannot_decide_a_decided_report(alice, bob, other):
    if connection.vendor != "mysql":
        pytest.skip("only MariaDB locks a row that has changed since the snapshot")
    (report,) = reports()
    token = exams().claim(report.pk, bob).token
    connection.isolation_level = "repeatable read"
    connection.init_connection_state()
    try:
        with transaction.atomic(), pytest.raises(NotReviewable):
            assert ExamReport.objects.get().status == 1
            other.do(ExamReport.objects.update, status=2)
            exams().submit(report.pk, bob, token, "approve")
    finally:
        connection.close()


def test_guard_serves_a_hosts_view_with_a_queryset_that_cannot_be_locked(define, alice):
    def get_queryset(self, user):
        return Scan.objects.select_related("assignee").filter(done=False).distinct()

    queue = define("joined", model=Scan, get_queryset=get_queryset)
    Scan.objects.create()
    claim = queue.claim_next(alice)
    with queue.guard(claim.report_id, alice, claim.token) as scan:
        assert connection.in_atomic_block and scan == claim.report
    queue.release(claim.report_id, alice)
    with pytest.raises(ClaimLost), queue.guard(claim.report_id, alice, claim.token):
        pytest.fail("ran without the claim")


def test_custom_decisions_and_form(define, alice):
    class Grade(forms.Form):
        grade = forms.IntegerField()

    seen = []
    queue = define(
        "graded",
        model=Scan,
        form_class=Grade,
        decisions=["reject", ("resend", "Send back"), queues.Decision("sign", needs_comment=True)],
        decide=lambda self, scan, user, *rest: (seen.append(rest), Scan.objects.update(done=True)),
    )
    assert [(d.key, d.needs_comment) for d in queue.choices.values()] == [
        ("r", True), ("e", False), ("i", True),
    ]  # fmt: skip
    claim = queue.claim(Scan.objects.create().pk, alice)
    with pytest.raises(ValidationError) as error:
        queue.submit(claim.report_id, alice, claim.token, "sign")
    assert set(error.value.error_dict) == {"grade", "comment"}
    queue.submit(claim.report_id, alice, claim.token, "resend", {"grade": "3"})
    assert seen == [("resend", {"grade": 3, "comment": ""})]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("fault", ["refuses", "never answers"])
def test_redis_down_fails_closed_with_a_page_that_says_so(settings, alice, fault):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    browser = signed_in(alice)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        redis_at(settings, free_port() if fault == "refuses" else silent.getsockname()[1])
        with pytest.raises(LockStoreUnavailable):
            exams().submit(report.pk, alice, token, "approve")
        page = browser.post("/review/exams/next/")
        assert page.status_code == 503 and "lock service is not answering" in page.text
        assert browser.post("/accounts/logout/").status_code == 302
    assert ExamReport.objects.get().status == 1
