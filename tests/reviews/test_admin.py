import pytest

from locksite.demo.private_redis import free_port
from reviewlocks.models import ReviewEvent
from reviewlocks.store import client
from tests.actors import until_blocked
from tests.conftest import signed_in
from tests.testapp.models import Scan

from .helpers import decide, exams, form_of, hidden_fields, let_time_pass, redis_at, reports

LOCKS, SCANS = "/admin/reviewlocks/reviewlock/", "/custom/testapp/scan/"


def test_live_locks_are_listed_and_released_after_confirming(staff, alice, bob):
    first, second = reports(2)
    tokens = [exams().claim(first.pk, alice).token, exams().claim(second.pk, alice).token]
    assert len(staff.get(LOCKS + "?q=ALI").context["page"]) == 2
    assert staff.post(LOCKS, {"claim": tokens, "reason": ""}).context["step"].form.errors
    exams().release(second.pk, alice)
    exams().claim(second.pk, bob)
    page = staff.post(LOCKS, {"claim": tokens, "reason": "gone home"}, follow=True)
    assert "Released 1 lock." in page.text and "1 lock had already ended" in page.text
    again = staff.post(LOCKS, {"claim": tokens[0], "reason": "gone home"}, follow=True)
    assert "Released 1 lock." in again.text and "already ended" not in again.text
    assert exams().ids_locked_by_others(alice) == {second.pk}
    events = "/admin/reviewlocks/reviewevent/"
    assert "gone home" in staff.get(events + "?q=boss&queue=exams").text
    for address in ("add/", f"{ReviewEvent.objects.first().pk}/delete/"):
        assert staff.post(events + address, {"post": "yes"}).status_code == 403


def test_force_release_has_its_own_permission(make_user, alice):
    token = exams().claim(reports()[0].pk, alice).token
    viewer = signed_in(make_user("viewer", "reviewlocks.view_reviewlock", is_staff=True))
    assert token not in viewer.get(LOCKS).text
    assert viewer.post(LOCKS, {"claim": token, "reason": "r"}).status_code == 403


@pytest.fixture
def scan():
    return Scan.objects.create(title="Before")


@pytest.fixture
def queue(define):
    return define("scans", model=Scan)


def test_the_change_page_takes_the_queues_lock_and_saving_frees_it(staff, boss, alice, scan, queue):
    page = staff.get(f"{SCANS}{scan.pk}/change/")
    assert "The host's own form" in page.text and "You hold this report" in page.text
    assert queue.holder(scan.pk).user_id == boss.pk
    assert queue.claim_next(alice) is None
    beat = {"page": "p", "token": hidden_fields(page)["token"]}
    assert staff.post(f"{SCANS}{scan.pk}/review-lock/", beat).json()["state"] == "held"
    assert staff.post(f"{SCANS}{scan.pk}/change/", {"title": "After"}).status_code == 302
    assert queue.claim_next(alice).report.title == "After"


def test_others_get_it_read_only_and_a_refused_save_keeps_the_text(staff, alice, scan, queue):
    queue.claim(scan.pk, alice)
    page = staff.get(f"{SCANS}{scan.pk}/change/")
    assert "alice holds this report" in page.text and 'name="title"' not in page.text
    page = staff.post(f"{SCANS}{scan.pk}/change/", {"title": "Typed"})
    assert "Not saved. alice holds" in page.text and 'value="Typed"' in page.text
    assert Scan.objects.get().title == "Before"


def test_delete_bulk_actions_and_list_editing_are_refused_by_name(staff, alice, scan, queue):
    free = Scan.objects.create(title="Free")
    queue.claim(scan.pk, alice)
    formset = {"form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 1, "form-0-id": scan.pk}
    for address, data in [
        (f"{SCANS}{scan.pk}/delete/", {"post": "yes"}),
        (SCANS, {"action": "finish", "index": 0, "_selected_action": [free.pk, scan.pk]}),
        (SCANS, {"action": "finish", "index": 0, "_selected_action": free.pk, "select_across": 1}),
        (SCANS, {"action": "delete_selected", "_selected_action": scan.pk, "post": "yes"}),
        (SCANS, {"_save": 1, "form-0-title": "Edited", **formset}),
    ]:
        assert "is locked by alice" in staff.post(address, data, follow=True).text
    assert set(Scan.objects.values_list("title", "done")) == {("Before", False), ("Free", False)}
    staff.post(SCANS, {"action": "finish", "index": 0, "_selected_action": free.pk})
    assert Scan.objects.get(done=True) == free


def test_an_action_that_only_reads_runs_on_a_held_row(staff, alice, scan, queue):
    queue.claim(scan.pk, alice)
    action = {"action": "count", "index": 0, "_selected_action": scan.pk}
    assert "Counted 1" in staff.post(SCANS, action, follow=True).text


@pytest.mark.row_locks
def test_a_bulk_action_waits_for_a_decision_that_is_under_way(staff, alice, scan, queue, actor):
    token, reviewer = queue.claim(scan.pk, alice).token, actor()
    reviewer.enter(queue.guard(scan.pk, alice, token))
    client.redis().flushdb()
    action = {"action": "finish", "index": 0, "_selected_action": scan.pk}
    acting = actor().start(staff.post, SCANS, action, follow=True)
    until_blocked(acting)
    queue.claim(scan.pk, alice)
    reviewer.commit()
    assert "is locked by alice" in acting.result().text and not Scan.objects.get().done


def test_the_holder_keeps_their_claim_through_an_admin_save(staff, boss, scan, queue):
    token = queue.claim(scan.pk, boss).token
    form = form_of(staff.get(f"{SCANS}{scan.pk}/change/"))
    staff.post(f"{SCANS}{scan.pk}/change/", form | {"title": "After"})
    staff.post(f"{SCANS}{scan.pk}/review-lock/", {"page": "p", "token": token, "leaving": 1})
    let_time_pass(600, queue)
    assert (queue.holder(scan.pk).token, queue.holder(scan.pk).queue) == (token, "scans")


def test_admin_tabs_do_not_count_towards_the_limit(staff, boss, queue):
    for scan in [Scan.objects.create() for _ in range(6)][:5]:
        staff.get(f"{SCANS}{scan.pk}/change/")
    assert queue.claim_next(boss)


def test_a_change_page_that_never_beats_frees_the_row_within_3_minutes(staff, scan, queue):
    staff.get(f"{SCANS}{scan.pk}/change/")
    let_time_pass(180, queue)
    assert queue.holder(scan.pk) is None


def test_events_are_found_by_report_and_a_wild_date_is_no_error(staff, make_user):
    first, second = reports(2)
    decide(exams(), first.pk, make_user("ann", is_superuser=True))
    decide(exams(), second.pk, make_user(f"user{first.pk}", is_superuser=True))
    events = "/admin/reviewlocks/reviewevent/"
    for search in (f"%23{first.pk}", first.pk):
        found = staff.get(f"{events}?q={search}").context["cl"].result_list
        assert [event.user_name for event in found] == ["ann", "ann"]
    assert staff.get(events + "export.csv?q=ann&kind__exact=decision").getvalue().count(b"\n") == 2
    wild = staff.get(events, {"created_at__gte": "0001-01-01 00:00:00+08:00"})
    assert wild.status_code in (200, 302)


def test_viewing_takes_no_lock(make_user, scan, queue):
    viewer = signed_in(make_user("viewer", "testapp.view_scan", is_staff=True))
    assert viewer.get(f"{SCANS}{scan.pk}/change/").status_code == 200
    viewer.post(f"{SCANS}{scan.pk}/review-lock/", {"page": "p", "claim": 1})
    assert queue.holder(scan.pk) is None


def test_the_locked_by_column_costs_one_redis_call(staff, alice, queue, monkeypatch):
    for _ in range(5):
        queue.claim(Scan.objects.create().pk, alice)
    calls, run = [], client.run
    monkeypatch.setattr(client, "run", lambda *args: calls.append(args) or run(*args))
    assert staff.get(SCANS).text.count('review_lock_holder">alice<') == 5
    assert len(calls) == 1


def test_with_redis_down_the_admin_reads_but_does_not_write(staff, scan, settings):
    redis_at(settings, free_port())
    assert "unknown" in staff.get(SCANS).text
    assert staff.get(LOCKS).status_code == 503
    assert "not answering" in staff.post(f"{SCANS}{scan.pk}/change/", {"title": "After"}).text
    assert Scan.objects.get().title == "Before"
