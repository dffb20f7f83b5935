"""axe and the console on every page and state. SCREENSHOTS=<directory> also saves a picture."""

import os

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.auth.models import User
from playwright.sync_api import expect

from locksite.demo import sample
from locksite.demo.private_redis import free_port
from locksite.exams.models import ExamReport
from reviewlocks.models import ReviewEvent
from tests.reviews.helpers import exams, let_time_pass, redis_at, url

from .conftest import sign_in
from .helpers import open_other_actions, settled

pytestmark = pytest.mark.any_backend

# Preloading injects styles, which the Content-Security-Policy would report.
AXE_OPTIONS = {"resultTypes": ["violations"], "preload": False}
PHONE = {"has_touch": True, "viewport": {"width": 390, "height": 844}}
LOOKS = {
    "en-light": {"locale": "en", "viewport": {"width": 1280, "height": 800}},
    "zh-dark-phone": {"locale": "zh-CN", "color_scheme": "dark", **PHONE},
}
if os.environ.get("SCREENSHOTS"):
    LOOKS["en-light-phone"] = {"locale": "en", **PHONE}
    LOOKS["zh-dark"] = LOOKS["en-light"] | {"locale": "zh-CN", "color_scheme": "dark"}


def tour(page, boss, bob, settings):
    """Yields a name at each stop."""

    def go(*paths):
        for path in paths:
            page.goto(path)
            yield path.strip("/").replace("/", "-").replace("?", "") or "home"

    def click(selector):
        with page.expect_navigation():
            page.click(selector)

    yield "login"
    sign_in(page, boss)
    for decision in ("approve", "approve", "reject"):
        claim = exams().claim_next(bob)
        exams().submit(claim.report_id, bob, claim.token, decision, {"comment": "Which side?"})
    theirs = exams().skip(exams().claim_next(bob).report_id, bob, "Needs a specialist").report
    let_time_pass(400)
    yield from go("/", "/review/", "/review/exams/", url(theirs))
    page.goto("/review/exams/")
    click("[data-key=n]")
    yield "review"
    settled(page).keyboard.press("Alt+Shift+Slash")
    yield "help"
    page.keyboard.press("Escape")
    page.fill("[name=impression]", "No change since the last exam.")
    click("[value=approve]")
    yield "decided"
    click("[form=undo]")
    open_other_actions(page)
    yield "undone"
    click("[value=hand_over]")
    yield "hand-over"
    mine = exams().claim(ReviewEvent.objects.filter(undone=True).latest("pk").report_id, boss)
    ExamReport.objects.filter(pk=mine.report_id).update(impression="Rewritten by its author.")
    page.goto(url(mine.report))
    yield "offered"
    exams().force_release(mine.report_id, token=mine.token, by=bob, reason="Needed at the desk")
    page.fill("[name=comment]", "The nodule's size differs from the image.")
    expect(page.locator("[data-state=lost]")).to_be_visible()
    yield "lost"
    page.goto("/review/second-review/")
    click("[data-key=n]")
    click("[value=confirm]")
    yield "form-error"
    while "/report/" in page.url:
        open_other_actions(page)
        click("[value=skip]")
        page.wait_for_load_state()
    yield "all-skipped"
    yield from go(f"/review/board/story/?report={mine.report_id}", "/review/board/")
    page.check("[name=claim]")
    click("form[action*=release] button")
    yield "board-release"
    loans, reports = "/admin/loanlocks/loaninvoicelock/", "/admin/exams/examreport/"
    yield from go(loans, "/admin/loanlocks/loanlockhistory/", loans + "?state=attention")
    click("#result_list tbody a")
    yield "timeline"
    click("a[href*=force-release]")
    yield "loan-release"
    yield from go("/admin/lending/loan/")
    page.check("[name=_selected_action]")
    page.select_option("[name=action]", "repay")
    click("[name=index]")
    yield "repayment"
    yield from go(reports, f"{reports}{theirs.pk}/change/", f"{reports}{mine.report_id}/change/")
    page.fill("[name=impression]", "My correction.")
    ExamReport.objects.filter(pk=mine.report_id).update(impression="A colleague's correction.")
    click("[name=_save]")
    yield "conflict"
    yield from go("/admin/reviewlocks/reviewevent/", "/admin/reviewlocks/reviewlock/")
    page.check("[name=claim]")
    click(".review-locks form[method=post] [type=submit]")
    yield "review-release"
    page.goto("/api/docs/")  # Swagger UI's markup is not ours, so only its console is checked
    expect(page.get_by_text("/api/loan-locks/").first).to_be_visible()
    ExamReport.objects.exclude(pk=theirs.pk).update(del_flag="1")
    yield from go("/review/exams/?held", "/review/second-review/?done", url(mine.report) + "?left")
    redis_at(settings, free_port())
    yield from go("/review/?down")


@pytest.mark.parametrize("look", LOOKS)
def test_no_page_has_a_serious_violation(visit, settings, problems, look):
    sample.create({name: f"pass-{name}" for name in sample.ACCOUNTS})
    boss, bob = User.objects.get(username="admin"), User.objects.get(username="bob")
    page = visit(None, "/", **LOOKS[look])
    violations = []
    for number, name in enumerate(tour(page, boss, bob, settings)):
        if directory := os.environ.get("SCREENSHOTS"):
            path = f"{directory}/{look}-{number:02}-{name}.png"
            page.screenshot(path=path, caret="initial", full_page=True, animations="disabled")
        too_wide = "document.documentElement.scrollWidth > innerWidth"
        if "/review/" in page.url and page.evaluate(too_wide):
            violations.append((name, "wider than the screen"))
        violations += [
            (name, found["id"], node["html"][:120])
            for found in Axe().run(page, options=AXE_OPTIONS).response["violations"]
            for node in found["nodes"][:2]
            if found["impact"] in ("serious", "critical")
        ]
    assert not violations, "\n".join(map(str, violations))
    for status in ("404", "503"):  # the last two stops
        problems.remove(next(text for text in problems if status in text))
