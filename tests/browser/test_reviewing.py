import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from loanlocks import locks
from locksite.exams.models import ExamReport
from reviewlocks.models import ReviewDraft, ReviewEvent
from tests.reviews.helpers import GRACE, decisions, exams, let_time_pass, reports, url
from tests.servers import eventually

from .conftest import sign_in
from .helpers import banner, heartbeat, open_other_actions, pages_seen, press_next, settled

pytestmark = pytest.mark.any_backend


def test_two_reviewers_decide_different_reports_and_staff_free_both_kinds(visit, alice, bob, boss):
    reports(4)
    locks.acquire("LN-7", trade_code="TRANSFER")
    a, b = press_next(visit(alice)), press_next(visit(bob))
    assert a.url != b.url
    a.get_by_role("button", name="Approve").click()
    b.get_by_label("Comment").fill("Wrong patient")
    b.get_by_role("button", name="Reject").click()
    for page in (a, b):
        expect(page.get_by_text("Saved for report")).to_be_visible()
    assert sorted(ExamReport.objects.values_list("status", flat=True)) == [1, 1, 2, 3]

    admin = visit(boss, "/admin/reviewlocks/reviewlock/")
    admin.get_by_role("checkbox", name="alice").check()
    admin.get_by_role("button", name="Force-release the selected locks").click()
    admin.get_by_label("Reason").fill("Gone home")
    admin.get_by_role("button", name="Force release").click()
    expect(admin.get_by_text("Released 1 lock.")).to_be_visible()
    admin.goto("/admin/loanlocks/loaninvoicelock/")
    admin.get_by_role("link", name="LN-7").click()
    admin.get_by_role("link", name="Force release").click()
    admin.get_by_label("Reason").fill("The worker is gone")
    admin.get_by_role("button", name="Force release").click()
    expect(admin.get_by_text("Released 1 lock.")).to_be_visible()
    assert locks.holder("LN-7") is None and exams().ids_locked_by_others(bob) == set()


def test_a_queue_is_worked_through_by_keyboard(visit, alice):
    waiting = reports(4)
    page = visit(alice)
    keys = page.keyboard
    with page.expect_navigation():
        keys.press("n")
    settled(page)
    keys.press("Alt+Shift+Slash")
    expect(page.get_by_role("dialog")).to_be_visible()
    keys.press("Alt+a")
    keys.press("Escape")
    for number, report in enumerate(waiting):
        expect(page.locator("h1")).to_have_text(str(report))
        settled(page)
        if number % 2:
            keys.press("Alt+a")
            continue
        keys.press("Alt+r")
        expect(page.get_by_text("Say why in a comment.")).to_be_visible()
        keys.type("a scar?")
        keys.press("Alt+r")
    expect(page.get_by_text("All done")).to_be_visible()
    made = decisions().order_by("pk").values_list("decision", "comment")
    assert list(made) == [("reject", "a scar?"), ("approve", "")] * 2
    assert not ReviewDraft.objects.exists()


def test_enter_in_the_skip_reason_does_nothing_and_the_chord_skips(visit, alice):
    reports(1)
    page = settled(press_next(visit(alice)))
    open_other_actions(page)
    page.get_by_label("Reason for skipping").fill("Not my")
    page.keyboard.press("Enter")
    page.keyboard.type(" field")
    page.keyboard.press("Alt+s")
    expect(page.get_by_text("You have skipped every free report")).to_be_visible()
    events = ReviewEvent.objects.order_by("pk").values_list("kind", "comment")
    assert list(events) == [("opened", ""), ("skip", "Not my field")]


def test_a_freed_lock_is_told_within_a_heartbeat_and_claimed_again_with_the_text(
    visit, alice, boss
):
    (report,) = reports()
    page = press_next(visit(alice, fake_timers=True))
    page.get_by_label("Comment").fill("Half a thought")
    expect(page.get_by_text("Draft saved")).to_be_visible()
    exams().force_release(
        report.pk, token=exams().holder(report.pk).token, by=boss, reason="<Lunch>"
    )
    page.clock.run_for(15_000)
    expect(banner(page)).to_contain_text("boss released your lock: “<Lunch>”", timeout=5000)
    expect(page.get_by_role("button", name="Reject")).to_be_disabled()
    page.get_by_role("button", name="Claim again").click()
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("All done")).to_be_visible()
    assert ExamReport.objects.get().review_note == "Half a thought"


def test_one_of_two_tabs_closes_and_the_other_saves(visit, alice):
    (report,) = reports()
    first = press_next(visit(alice))
    second = first.context.new_page()
    with heartbeat(second):
        second.goto(url(report))
    first.close(run_before_unload=True)
    eventually(lambda: second.title() and pages_seen() == [False, True])
    let_time_pass(GRACE + 30)
    second.get_by_role("button", name="Approve").click()
    expect(second.get_by_text("All done")).to_be_visible()


def test_a_second_tab_that_closes_at_once_does_not_take_the_first_ones_lock(visit, alice):
    (report,) = reports()
    first = press_next(visit(alice))
    second = first.context.new_page()
    with heartbeat(second):
        second.goto(url(report))
    second.close(run_before_unload=True)
    eventually(lambda: first.title() and pages_seen() == [False, True])
    let_time_pass(GRACE + 30)
    assert exams().holder(report.pk).user_id == alice.pk


def test_a_reload_keeps_the_lock_and_the_last_keystroke(visit, alice):
    (report,) = reports()
    page = press_next(visit(alice))
    token = exams().holder(report.pk).token
    page.get_by_label("Comment").fill("Typed just now")
    page.reload()
    expect(page.get_by_label("Comment")).to_have_value("Typed just now")
    eventually(lambda: pages_seen() == [False, True])
    let_time_pass(GRACE + 30)
    assert exams().holder(report.pk).token == token
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


@pytest.mark.parametrize("how", ["closes the tab", "navigates away", "signs out"])
def test_leaving_frees_the_report_within_15_seconds(visit, alice, how, problems):
    (report,) = reports()
    page = press_next(visit(alice))
    if how == "closes the tab":
        page.close(run_before_unload=True)
    elif how == "navigates away":
        page.get_by_role("link", name="Queues").click()
    else:
        page.get_by_role("button", name="Sign out").click()
    eventually(lambda: pages_seen() == [False] or not exams().holder(report.pk))
    let_time_pass(13)
    assert exams().holder(report.pk) is None
    if how == "signs out":
        problems.clear()  # its goodbye may be answered with 401


def test_a_hidden_tab_with_slowed_timers_keeps_the_lock(visit, alice):
    (report,) = reports()
    page = press_next(visit(alice, fake_timers=True))
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    for _ in range(10):
        let_time_pass(60)
        with heartbeat(page):
            page.clock.fast_forward(60_000)  # fires each timer once, as a throttled tab does
    assert exams().holder(report.pk).user_id == alice.pk


def test_an_untouched_tab_is_warned_and_lapses_unless_touched(visit, alice, monkeypatch):
    monkeypatch.setattr(exams(), "timeout", 6)
    (report,) = reports()
    page = press_next(visit(alice))
    expect(banner(page)).to_contain_text("Still there?")
    page.keyboard.press("Shift")
    expect(banner(page)).to_contain_text("You hold this report")
    expect(banner(page)).to_contain_text("Your lock expired")
    assert exams().holder(report.pk) is None


def test_the_draft_is_back_after_an_expired_login(visit, alice, problems):
    reports()
    page = press_next(visit(alice))
    page.get_by_label("Comment").fill("Before")
    expect(page.get_by_text("Draft saved")).to_be_visible()
    Session.objects.all().delete()
    page.reload()
    sign_in(page, alice)
    expect(page.get_by_label("Comment")).to_have_value("Before")

    Session.objects.all().delete()
    page.get_by_label("Comment").fill("Before and after")
    page.get_by_role("button", name="Reject").click()
    expect(banner(page)).to_contain_text("You have been signed out")
    with page.context.expect_page() as tab:
        banner(page).get_by_role("link", name="Sign in").click()
    sign_in(tab.value, alice)
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("All done")).to_be_visible()
    assert ExamReport.objects.get().review_note == "Before and after"
    problems[:] = [text for text in problems if "401" not in text and "403" not in text]


def test_text_typed_during_an_outage_is_saved_when_it_ends(visit, alice, problems):
    reports()
    page = press_next(visit(alice))
    page.context.set_offline(True)
    page.get_by_label("Comment").fill("Offline")
    page.get_by_role("button", name="Approve").click()
    expect(banner(page)).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.get_by_text("Draft saved")).to_be_visible()
    assert ReviewDraft.objects.get().data == "comment=Offline"
    problems[:] = [text for text in problems if "DISCONNECTED" not in text]


def test_the_list_refreshes_its_holders(visit, alice, bob):
    (report,) = reports()
    page = visit(alice, fake_timers=True)
    exams().claim(report.pk, bob)
    page.clock.run_for(10_000)
    expect(page.get_by_role("cell", name="bob")).to_be_visible()


def test_it_works_without_javascript(visit, alice):
    reports()
    page = visit(alice, java_script_enabled=False)
    page.get_by_role("button", name="Claim").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("All done")).to_be_visible()


def test_the_admins_change_page_beats_and_frees_on_leaving(visit, boss):
    (report,) = reports()
    page = visit(boss, "/admin/exams/examreport/")
    with heartbeat(page):
        page.get_by_role("link", name=str(report)).click()
    page.goto("/admin/")
    eventually(lambda: pages_seen() == [False])
    let_time_pass(13)
    assert exams().holder(report.pk) is None


def test_the_template_tag_gives_a_hosts_page_the_banner_and_token(visit, alice):
    (report,) = reports()
    page = visit(alice, f"/own/{report.pk}/")
    page.get_by_role("button", name="Claim").click()
    expect(banner(page)).to_contain_text("You hold this report")
    assert page.input_value("form [name=token]") == exams().holder(report.pk).token
