"""Undo, handover, filters and the pages that refresh themselves."""

import pytest
from playwright.sync_api import expect

from locksite.exams.models import ExamReport
from tests.reviews.helpers import decide, decisions, exams, let_time_pass, reports

from .helpers import banner, comment, heartbeat, open_other_actions, press_next

pytestmark = pytest.mark.any_backend


def test_a_mistake_is_undone_from_its_notice_with_the_text_and_the_correction(visit, alice):
    first, second = reports(2, impression="Left")
    page = press_next(visit(alice))
    page.get_by_label("Impression").fill("Right")
    comment(page).fill("Sides swapped")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_have_text(str(second))
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1")).to_have_text(str(first))
    expect(comment(page)).to_have_value("Sides swapped")
    expect(page.get_by_label("Impression")).to_have_value("Right")
    expect(page.get_by_role("article")).to_contain_text("Left")
    expect(page.get_by_role("region", name="History")).to_contain_text("Took back: Approve")
    page.get_by_label("Stop after this one").check()
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("button", name=f"Undo #{first.pk}")).to_be_visible()
    assert list(decisions().values_list("decision", flat=True)) == ["reject"]


def test_a_report_is_handed_over_with_a_note(visit, alice, bob):
    _, second = reports(2)
    page = visit(alice)
    with heartbeat(page):
        page.get_by_role("button", name=f"Claim {second}").click()
    open_other_actions(page)
    page.get_by_role("button", name="Hand over").click()
    page.get_by_label("Colleague").select_option(label="bob")
    page.get_by_label("Note").fill("Your field")
    page.get_by_role("button", name="Hand over").dblclick()
    expect(page.get_by_text(f"Report {second.pk} is handed over to bob.")).to_be_visible()
    let_time_pass(3 * 3600)
    theirs = press_next(visit(bob))
    expect(theirs.locator("h1")).to_have_text(str(second))
    expect(theirs.get_by_role("region", name="History")).to_contain_text("Your field")


def test_next_keeps_the_lists_filter(visit, alice):
    reports(2)
    first, second = reports(2, modality="MR", patient_name="Magnetic")
    page = visit(alice)
    with page.expect_navigation():
        page.get_by_label("Modality").select_option("MR")
    press_next(page)
    for report in (first, second):
        expect(page.locator("h1")).to_have_text(str(report))
        page.reload()
        page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("No report matches these filters")).to_be_visible()


def test_a_draft_about_rewritten_content_is_offered_and_not_filled_in(visit, alice):
    reports(impression="First")
    page = press_next(visit(alice))
    comment(page).fill("About the first")
    expect(page.get_by_text("Draft saved")).to_be_visible()
    ExamReport.objects.update(impression="Second")
    with heartbeat(page):
        page.reload()
    expect(comment(page)).to_have_value("")
    expect(page.get_by_label("Impression")).to_have_value("Second")
    page.get_by_role("button", name="Use it").click()
    expect(comment(page)).to_have_value("About the first")


def test_an_empty_list_shows_new_work_in_the_page_and_its_title(visit, alice):
    page = visit(alice, fake_timers=True)
    expect(page.get_by_text("All done")).to_be_visible()
    (report,) = reports(urgent=True)
    page.clock.run_for(10_000)
    expect(page.get_by_role("row").last).to_contain_text(f"{report} Urgent")
    expect(page).to_have_title("(1) Exam reports")
    with heartbeat(page):
        page.get_by_role("button", name="Claim").click()
    expect(banner(page)).to_contain_text("You hold this report")


def test_the_board_refreshes_itself_and_keeps_what_is_ticked(visit, boss, alice, bob):
    first, second = reports(2)
    exams().claim(first.pk, alice)
    page = visit(boss, "/review/board/", fake_timers=True)
    page.get_by_role("checkbox", name="alice").check()
    decide(exams(), second.pk, bob)
    page.clock.run_for(10_000)
    expect(page.locator("#people")).to_contain_text("bob")
    expect(page.get_by_role("checkbox", name="alice")).to_be_checked()


def test_an_untouched_list_stops_polling_until_it_is_touched(visit, alice):
    page = visit(alice, fake_timers=True)
    requests = []
    page.on(
        "request", lambda request: request.resource_type == "fetch" and requests.append(request)
    )
    page.clock.fast_forward("31:00")
    expect(page.get_by_text("This page has stopped refreshing")).to_be_visible()
    page.clock.run_for("05:00")
    reports()
    assert requests == []
    page.keyboard.press("Shift")
    expect(page).to_have_title("(1) Exam reports")


def test_an_untouched_report_stops_polling_once_its_lock_has_lapsed(visit, alice):
    reports()
    page = press_next(visit(alice, fake_timers=True))
    let_time_pass(3601)
    page.clock.fast_forward("01:00:01")
    expect(banner(page)).to_contain_text("Your lock expired")
    requests = []
    page.on(
        "request", lambda request: request.resource_type == "fetch" and requests.append(request)
    )
    page.clock.run_for("10:00")
    assert requests == []
    with heartbeat(page):
        page.keyboard.press("Shift")


def test_claim_and_the_holder_are_on_a_phones_screen(visit, alice, bob):
    first, _ = reports(2)
    exams().claim(first.pk, bob)
    page = visit(alice, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    expect(page.get_by_role("button", name="Claim")).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("bob")).to_be_in_viewport(ratio=1)


def test_a_long_skip_reason_does_not_widen_the_board(visit, boss, alice):
    reports()
    exams().skip(exams().claim_next(alice).report_id, alice, "W" * 1000)
    page = visit(boss, "/review/board/", viewport={"width": 360, "height": 740})
    expect(page.locator("#people")).to_contain_text("WWW")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
