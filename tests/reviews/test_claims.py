import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from locksite.exams.models import ExamReport
from reviewlocks import oversight, queues
from reviewlocks.exceptions import AlreadyClaimed, ClaimLost, NotReviewable, TooManyClaims
from reviewlocks.models import ReviewEvent
from reviewlocks.store import client, records
from tests.conftest import signed_in
from tests.servers import eventually
from tests.testapp.models import ChildScan, Letter, Page, Price, Scan, ScanProxy, Slot

from .helpers import exams, hidden_fields, let_time_pass, reports


def test_a_claim_has_one_holder_and_claiming_again_keeps_the_token(alice, bob):
    (report,) = reports()
    claim = exams().claim(report.pk, alice)
    assert (claim.report, claim.report_id, claim.user_id) == (report, report.pk, alice.pk)
    assert abs(claim.expires_at - timezone.now() - timedelta(hours=1)) < timedelta(minutes=1)
    with pytest.raises(AlreadyClaimed) as refusal:
        exams().claim(f"0{report.pk}", bob)
    assert refusal.value.holder.user_id == alice.pk
    assert exams().ids_locked_by_others(bob) == {report.pk}
    assert exams().ids_locked_by_others(alice) == set()
    assert exams().is_locked_by_other(report.pk, bob)
    assert not exams().is_locked_by_other(report.pk, alice)
    let_time_pass(600)
    again = exams().claim(report.pk, alice)
    assert again.token == claim.token and again.expires_at >= claim.expires_at


def test_only_the_holder_renews_or_releases_and_nothing_revives_a_lock(alice, bob):
    (report,) = reports()
    token = exams().claim(report.pk, alice).token
    for user, wrong in [(bob, token), (alice, "0" * 32), (alice, "")]:
        with pytest.raises(ClaimLost):
            exams().renew(report.pk, user, wrong)
        assert not exams().release(report.pk, user, wrong)
    let_time_pass(3000)
    exams().renew(report.pk, alice, token)
    let_time_pass(3000)
    assert exams().release(report.pk, alice)
    with pytest.raises(ClaimLost):
        exams().renew(report.pk, alice, token)


def test_a_lapsed_lock_is_gone_everywhere_with_no_clean_up_job(alice, bob, monkeypatch):
    short, long = reports(2)
    exams().claim(long.pk, alice)
    monkeypatch.setattr(exams(), "timeout", 0.2)
    token = exams().claim(short.pk, alice).token
    eventually(lambda: exams().holder(short.pk) is None)
    assert [claim.record.id for claim in oversight.live_claims()] == [str(long.pk)]
    with pytest.raises(ClaimLost):
        exams().renew(short.pk, alice, token)
    assert exams().claim_next(bob).report == short


def test_the_cap_holds_and_stale_claims_do_not_count(alice):
    waiting = reports(10)
    for report in waiting[:5]:
        exams().claim(report.pk, alice)
    for report in waiting[5:]:
        with pytest.raises(TooManyClaims):
            exams().claim(report.pk, alice)
    ExamReport.objects.filter(pk=waiting[0].pk).update(del_flag="1")
    assert exams().claim(waiting[5].pk, alice)


def test_next_is_the_first_free_report_even_one_just_saved(alice, bob, boss):
    first, second = reports(2)
    assert exams().claim_next(alice).report == exams().claim_next(alice).report == first
    (urgent,) = reports(urgent=True)
    assert exams().claim_next(bob).report == urgent
    assert exams().claim_next(boss).report == second


def test_a_skip_is_for_one_user_and_ends(alice, bob):
    second, third = reports(2)
    (urgent,) = reports(urgent=True)
    assert exams().claim_next(alice).report == urgent
    claim = exams().claim_next(alice, previous=urgent.pk)
    assert claim.report == second
    assert exams().claim_next(bob).report == urgent
    exams().release(urgent.pk, bob)
    exams().submit(second.pk, alice, claim.token, "approve")
    assert exams().claim_next(alice).report == third
    assert exams().claim_next(alice, third.pk) is None
    let_time_pass(3601)
    assert exams().claim_next(alice).report == urgent


def test_skips_are_bounded_and_never_free_anothers_lock(alice, bob, monkeypatch):
    monkeypatch.setattr(records, "MOST_SKIPS", 2)
    waiting = reports(4)
    exams().claim(waiting[0].pk, bob)
    for report in waiting:
        exams().claim_next(alice, report.pk)
    assert len(exams().survey(alice).skipped) == 2
    assert exams().holder(waiting[0].pk).user_id == bob.pk
    exams().clear_skips(alice)
    assert exams().survey(alice).skipped == []


@pytest.mark.parametrize("previous", [10**30, "x", 999])
def test_skipping_a_key_that_names_no_report_does_not_break_next(alice, previous):
    (report,) = reports()
    assert exams().claim_next(alice, previous).report == report


def test_next_costs_one_read_and_one_event_whatever_is_held(
    make_user, alice, django_assert_num_queries
):
    waiting = reports(31)
    for number, report in enumerate(waiting[:30]):
        exams().claim(report.pk, make_user(f"user{number}", is_superuser=True))
    exams().check(alice)
    with django_assert_num_queries(2):
        assert exams().claim_next(alice).report == waiting[30]


def test_a_claim_on_a_report_that_left_its_queue_blocks_nothing(alice, bob):
    first, later = reports(2, urgent=True)
    exams().claim(first.pk, alice)
    ExamReport.objects.update(status=ExamReport.Status.SECOND_REVIEW)
    assert queues.get("second-review").claim_next(bob).report == first
    assert exams().holder(later.pk) is None


def test_a_report_reassigned_within_a_queue_is_served_to_its_new_reviewer(define, alice, bob):
    queue = define("mine", model=Scan, get_queryset=lambda _, u: Scan.objects.filter(assignee=u))
    scan = Scan.objects.create(assignee=alice)
    queue.claim(scan.pk, alice)
    Scan.objects.update(assignee=bob)
    assert queue.claim_next(bob).report == scan


def test_queues_and_proxies_of_one_model_share_the_lock(define, alice, bob):
    plain = define("plain", model=Scan, ordering=["title"])
    proxy = define("proxy", model=ScanProxy, ordering=["title"])
    first, second = (Scan.objects.create(title=title) for title in "ab")
    plain.claim(first.pk.hex.upper(), alice)
    with pytest.raises(AlreadyClaimed):
        proxy.claim(first.pk, bob)
    assert proxy.claim_next(bob).report_id == second.pk


ODD = ["a:b}{", "..", "贷 /?#%2F~", "9" * 25, '"\\,[]', "NULL", "a\nb"]


@pytest.mark.parametrize(
    ("model", "pks"),
    [
        (Scan, [uuid.UUID(int=1), uuid.UUID(int=2)]),
        (Letter, ODD),
        (Page, [("a,b", 2**53 + 1), ("a,b", 2**53 + 2)]),
    ],
)
def test_any_primary_key_type_works(define, make_user, alice, model, pks):
    queue = define("any", model=model)
    for number, pk in enumerate(pks):
        model.objects.create(pk=pk)
        assert queue.claim_next(make_user(f"u{number}", is_superuser=True)).report_id == pk
    assert queue.ids_locked_by_others(alice) == set(pks)
    assert queue.claim_next(alice) is None
    let_time_pass(4000, queue)
    browser = signed_in(alice)
    page = browser.post("/review/any/next/", follow=True)
    for _ in pks:
        form = hidden_fields(page) | {"decision": "approve"}
        page = browser.post(page.redirect_chain[-1][0], form, follow=True)
    assert not model.objects.filter(done=False).exists()


@pytest.mark.parametrize("pk", ["x", None, 10**30, "\0", 999])
def test_a_key_that_names_no_report_is_not_reviewable(alice, pk):
    with pytest.raises(NotReviewable):
        exams().claim(pk, alice)
    assert exams().holder(pk) is None


def test_the_permission_and_the_queryset_gate_every_claim(make_user, alice):
    (report,) = reports(author=alice)
    inactive = make_user("gone", is_superuser=True, is_active=False)
    for user in (make_user("nobody"), AnonymousUser(), inactive):
        for call in (
            lambda user: exams().claim(report.pk, user),
            lambda user: exams().claim_next(user),
            lambda user: exams().submit(report.pk, user, "0" * 32, "approve"),
        ):
            with pytest.raises(PermissionDenied):
                call(user)
    with pytest.raises(NotReviewable):
        exams().claim(report.pk, alice)
    assert exams().claim_next(alice) is None


def test_force_release_frees_exactly_that_claim_and_records_it(alice, bob, boss):
    (report,) = reports()
    old = exams().claim(report.pk, alice).token
    with pytest.raises(ValidationError):
        exams().force_release(report.pk, token=old, by=boss, reason=" ")
    exams().force_release(report.pk, token=old, by=boss, reason="lunch")
    exams().claim(report.pk, bob)
    with pytest.raises(ClaimLost):
        exams().force_release(report.pk, token=old, by=boss, reason="again")
    assert exams().holder(report.pk).user_id == bob.pk
    event = ReviewEvent.objects.get(kind="forced")
    assert (event.kind, event.user, event.holder_name) == ("forced", boss, "alice")


def test_a_script_sent_twice_does_no_harm(alice, boss, monkeypatch):
    run = client.run
    monkeypatch.setattr(client, "run", lambda *args: (run(*args), run(*args))[1])
    first, second, _ = reports(3)
    assert exams().claim_next(alice).report == first
    claim = exams().claim_next(alice, first.pk)
    assert claim.report == second
    assert exams().ids_locked_by_others(boss) == {second.pk}
    exams().force_release(second.pk, token=claim.token, by=boss, reason="twice")
    assert [event.kind for event in exams().history(second.pk)] == ["opened", "forced"]


def test_every_key_is_prefixed_tagged_and_expires(alice, boss):
    first, second, _ = reports(3)
    token = exams().claim_next(alice, first.pk).token
    exams().store.beat(str(second.pk), str(alice.pk), token, "exams", "page", False, 0)
    exams().force_release(second.pk, token=token, by=boss, reason="r")
    exams().claim_next(alice)
    keys = client.redis().keys()
    assert len(keys) == 9
    for key in keys:
        assert key.startswith(b"locksite:0:reviewlocks:{exams.examreport}:")
        assert client.redis().pttl(key) > 0


def test_a_parent_model_and_its_child_share_the_lock(define, alice, bob):
    parents, children = define("parents", model=Scan), define("children", model=ChildScan)
    row = ChildScan.objects.create()
    parents.claim(row.pk, alice)
    with pytest.raises(AlreadyClaimed):
        children.claim(row.pk, bob)
    assert children.claim_next(bob) is None


NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("model", "stored", "spelled"),
    [
        (Price, Decimal("1.50"), Decimal("1.5")),
        (Price, Decimal("100.00"), "1e2"),
        (Slot, NOON, NOON.astimezone(ZoneInfo("Asia/Shanghai"))),
        (Letter, "abc", "ABC"),
    ],
)
def test_every_spelling_of_a_key_names_one_lock(define, alice, bob, model, stored, spelled):
    queue = define("any", model=model)
    model.objects.create(pk=stored)
    if not model.objects.filter(pk=spelled).exists():
        pytest.skip("this database tells the two spellings apart")
    token = queue.claim(spelled, alice).token
    assert queue.holder(stored).token == queue.holder(spelled).token == token
    assert queue.claim_next(bob) is None
    queue.renew(spelled, alice, token)
    assert queue.submit(spelled, alice, token, "approve") in queue.history(stored)


@pytest.mark.parametrize("how", ["deactivated", "deleted", "updated", "permission"])
@pytest.mark.parametrize("by_id", [False, True])
def test_a_claim_ends_when_its_holder_may_no_longer_review(alice, bob, how, by_id):
    (report,) = reports()
    exams().claim(report.pk, alice)
    if how == "deactivated":
        alice.is_active = False
        alice.save()
    elif how == "deleted":
        alice.delete()
    elif how == "updated":
        User.objects.filter(pk=alice.pk).update(is_active=False)
    else:
        alice.user_permissions.clear()
    assert exams().holder(report.pk) is None
    assert (exams().claim(report.pk, bob) if by_id else exams().claim_next(bob)).report == report


def test_a_deactivated_holders_report_is_next_even_while_others_are_free(alice, bob):
    first, _ = reports(2)
    exams().claim_next(alice)
    alice.is_active = False
    alice.save()
    assert exams().claim_next(bob).report == first


def test_a_claim_of_a_user_that_this_site_cannot_have_blocks_nothing(staff, boss):
    (report,) = reports()
    exams().store.claim([str(report.pk)], "not-a-number", "exams", 60_000)
    for address in ("/review/exams/", "/review/board/", "/metrics/"):
        assert staff.get(address).status_code == 200
    assert exams().claim_next(boss).report == report


@pytest.mark.parametrize("own_reports_only", [False, True])
def test_pages_make_as_many_queries_with_5000_claims_as_with_50(
    define, staff, boss, own_reports_only
):
    def get_queryset(self, user):
        waiting = Scan.objects.filter(done=False)
        return waiting.filter(assignee=user) if own_reports_only and user != boss else waiting

    queue = define("scans", model=Scan, get_queryset=get_queryset, ordering=["title"])
    calls = [
        lambda: queue.claim_next(boss),
        lambda: staff.get("/review/scans/"),
        lambda: staff.get("/review/board/"),
    ]

    def queries_after_adding(count):
        pks = range(count * 10**4, count * 10**4 + count // 5)
        users = [User(pk=pk, username=pk, is_superuser=True) for pk in pks]
        User.objects.bulk_create(users)
        scans = (Scan(assignee=user, title=user.pk) for user in users for _ in range(5))
        for scan in Scan.objects.bulk_create(scans):
            queue.store.claim([str(scan.pk)], str(scan.assignee_id), "scans", 600_000)
        counts = []
        for call in calls:
            with CaptureQueriesContext(connection) as queries:
                call()
            counts.append(len(queries))
        return counts

    assert queries_after_adding(50) == queries_after_adding(4950)
    assert queue.claim_next(boss) is None
    assert len(queue.ids_locked_by_others(boss)) == 5000
    assert len(staff.get("/review/board/").context["claims"]) == 50
