"""What hurried hands do to the review page: none of it decides, and no character is lost."""

import pytest
from playwright.sync_api import expect

from locksite.exams.models import ExamReport
from reviewlocks.models import ReviewDraft, ReviewEvent
from tests.reviews.helpers import decisions, exams, reports, url
from tests.servers import eventually

from .helpers import banner, comment, heartbeat, press_next, settled

pytestmark = pytest.mark.any_backend

# It has each letter that is part of a shortcut, and the two keys that press a focused button.
PARAGRAPH = " Patient name is wrong, and the scar?\nSee a/c 12: right side.\n"
START = "Half a thought."


def fresh(page, boss):
    return ""


def with_the_focus_nowhere(page, boss):
    page.locator("h1").click()
    return ""


def with_the_focus_on_a_decision(page, boss):
    settled(page).get_by_role("button", name="Approve").focus()
    return ""


def reloaded(page, boss):
    page.keyboard.type(START)
    expect(page.get_by_text("Draft saved")).to_be_visible()
    page.reload()
    return START


def reloaded_before_the_draft_was_saved(page, boss):
    """The old page's last words arrive once the new page is made, and the user has typed on."""
    page.evaluate("navigator.sendBeacon = (url, body) => (sessionStorage.last = body)")
    held_back = []
    page.route("**/heartbeat/", lambda route: held_back.append(route))
    page.keyboard.type("Half a")
    page.reload()
    expect(comment(page)).to_have_value("")
    page.keyboard.type(" thought.")
    last_words = page.evaluate("sessionStorage.last")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert page.request.post(page.url + "heartbeat/", data=last_words, headers=form).ok
    page.unroute("**/heartbeat/")  # which lets them go
    return START


def claimed_again(page, boss):
    page.keyboard.type(START)
    (held,) = exams().who_holds().values()
    exams().force_release(held.record.id, token=held.record.token, by=boss, reason="Lunch")
    page.get_by_role("button", name="Claim again").click()
    expect(banner(page)).to_contain_text("You hold this report")
    return START


def after_escape(page, boss):
    page.keyboard.type(START)
    page.keyboard.press("Escape")
    return START


def after_the_help(page, boss):
    page.get_by_role("button", name="Shortcuts").click()
    page.keyboard.press("Escape")
    return ""


def after_a_composition(page, boss):
    """Keys that an input method takes, and the Esc with which Safari ends a composition."""
    settled(page)
    browser = page.context.new_cdp_session(page)

    def key(letter, **more):
        event = {"type": "rawKeyDown", "key": letter, "windowsVirtualKeyCode": 229}
        browser.send("Input.dispatchKeyEvent", event | more)

    for end, letter in enumerate("ars", 1):
        key(letter)
        composed = {"text": "ars"[:end], "selectionStart": end, "selectionEnd": end}
        browser.send("Input.imeSetComposition", composed)
    key("a", code="KeyA", modifiers=1)  # with Alt
    browser.send("Input.insertText", {"text": "左侧"})
    key("Escape")
    return "左侧"


@pytest.mark.parametrize(
    "state",
    [
        fresh,
        with_the_focus_nowhere,
        with_the_focus_on_a_decision,
        reloaded,
        reloaded_before_the_draft_was_saved,
        claimed_again,
        after_escape,
        after_the_help,
        after_a_composition,
    ],
)
def test_typing_a_paragraph_decides_nothing_and_loses_no_character(visit, alice, boss, state):
    first, _ = reports(2)
    page = press_next(visit(alice))
    before = state(page, boss)
    page.keyboard.type(PARAGRAPH)
    settled(page).keyboard.type(PARAGRAPH)
    expect(comment(page)).to_have_value(before + PARAGRAPH * 2)
    expect(page.get_by_text("Draft saved")).to_be_visible()
    assert not ReviewEvent.objects.exclude(kind__in=["opened", "forced"]).exists()
    assert exams().holder(first.pk).user_id == alice.pk


@pytest.mark.parametrize("how", ["click", "chord", "click without JavaScript"])
def test_a_second_press_within_a_second_leaves_the_next_report_undecided(visit, alice, how):
    gaps = [0, 50, 150, 400, 700, 950]  # in milliseconds
    waiting = reports(len(gaps) + 1)
    page = visit(alice, java_script_enabled=how != "click without JavaScript")
    page.get_by_role("button", name="Next report").click()
    approve = page.get_by_role("button", name="Approve")
    for number, gap in enumerate(gaps, 1):
        approve.click(trial=True)  # waits until a click would act
        box = approve.bounding_box()
        for pause in (gap, 0):
            if how == "chord":
                page.keyboard.press("Alt+a")
            else:
                page.mouse.click(box["x"] + 20, box["y"] + 20)
            page.wait_for_timeout(pause)
        expect(page.locator("h1")).to_have_text(str(waiting[number]))
        approve.click(trial=True)
        assert decisions().count() == number


def test_a_held_down_chord_decides_once(visit, alice):
    _, second, _ = reports(3)
    page = settled(press_next(visit(alice)))
    page.keyboard.down("Alt")
    page.keyboard.down("a")
    expect(page.locator("h1")).to_have_text(str(second))
    settled(page).keyboard.down("a")  # a repeat, as the key was never let go
    page.keyboard.up("a")
    page.keyboard.up("Alt")
    page.keyboard.type("Still here")
    expect(page.get_by_text("Draft saved")).to_be_visible()
    assert decisions().count() == 1


def test_a_save_under_way_shows_and_the_next_report_takes_one_request(visit, alice):
    first, second = reports(2)
    page = settled(press_next(visit(alice)))
    documents = []
    page.on("request", lambda r: r.is_navigation_request() and documents.append(r.url))
    note = "sessionStorage.said = document.querySelector('[data-draft-state]').textContent"
    page.evaluate(f"addEventListener('pagehide', () => {{ {note} }})")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_have_text(str(second))
    assert page.evaluate("sessionStorage.said") == "Saving…"
    assert len(documents) == 1 and documents[0].endswith(url(first))
    page.reload()
    expect(page.locator("h1")).to_have_text(str(second))
    assert page.url.endswith(url(second)) and decisions().count() == 1


def test_back_after_a_decision_decides_nothing(visit, alice, problems):
    _, second = reports(2)
    page = press_next(visit(alice))
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_have_text(str(second))
    with page.expect_response(lambda reply: reply.request.is_navigation_request()) as reply:
        page.go_back()
    expect(page.get_by_text("You have already decided this report.")).to_be_visible()
    assert reply.value.request.method == "GET" and decisions().count() == 1
    problems[:] = [text for text in problems if "404" not in text]


def test_a_long_paste_is_neither_cut_nor_lost(visit, alice):
    reports()
    page = press_next(visit(alice))
    longest = "123456789\n" * 999 + "1234567890"
    page.keyboard.insert_text(longest + "!")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("at most 10000 characters")).to_be_visible()
    expect(comment(page)).to_have_value(longest + "!")
    page.keyboard.press("Backspace")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("All done")).to_be_visible()
    assert ExamReport.objects.get().review_note == longest


def test_an_empty_second_tab_does_not_wipe_the_draft(visit, alice):
    (report,) = reports()
    first = press_next(visit(alice))
    second = first.context.new_page()
    second.route("**/heartbeat/", lambda route: route.fulfill(json={"state": "held"}))
    with heartbeat(second):
        second.goto(url(report))
    comment(first).fill(START)
    expect(first.get_by_text("Draft saved")).to_be_visible()
    second.locator(".leave summary").click()
    second.get_by_role("button", name="Release").click()
    eventually(lambda: second.title() and not exams().holder(report.pk))
    assert "Half+a+thought" in ReviewDraft.objects.get().data
