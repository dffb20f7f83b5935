"""The loan admin in a browser. SCREENSHOTS=<directory> also saves a picture of each page."""

import os
import sys
from copy import deepcopy
from types import ModuleType

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import path
from playwright.sync_api import expect

from loanlocks import locks
from loanlocks.admin import LoanInvoiceLockAdmin, LoanLockHistoryAdmin
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from locksite.urls import urlpatterns
from tests.loans.helpers import fail, mending, outcomes, take

pytestmark = pytest.mark.any_backend

REASON = "The bank's desk says that the payment never reached them, and that it will not be sent."


def use_unfold(settings, monkeypatch):
    """A host with django-unfold, and without the site's admin template and content policy."""
    templates = deepcopy(settings.TEMPLATES)
    templates[0]["DIRS"] = []
    settings.TEMPLATES = templates
    monkeypatch.setattr("locksite.security.POLICY", "frame-ancestors 'none'")
    settings.INSTALLED_APPS = ["unfold.apps.BasicAppConfig", *settings.INSTALLED_APPS]
    from unfold.sites import UnfoldAdminSite

    site, urls = UnfoldAdminSite(), ModuleType("unfold_urls")
    site.register(LoanInvoiceLock, LoanInvoiceLockAdmin)
    site.register(LoanLockHistory, LoanLockHistoryAdmin)
    others = [each for each in urlpatterns if getattr(each, "namespace", "") != "admin"]
    urls.urlpatterns = [path("admin/", site.urls), *others]
    monkeypatch.setitem(sys.modules, urls.__name__, urls)
    settings.ROOT_URLCONF = urls.__name__


@pytest.mark.parametrize("look", ["en", "zh-CN", "unfold"])
def test_reconciling_forcing_and_correcting_with_double_clicks(
    visit, boss, settings, monkeypatch, look
):
    payout = {"hold_on_failure": True, "once": "loan", "reconcile": "tests.loans.helpers.mend"}
    settings.LOANLOCKS_TRADES = {"DISBURSE": settings.LOANLOCKS_TRADES["DISBURSE"] | payout}
    monkeypatch.setattr(mending, "action", fail_again)
    for loan_id in ("24", "25"):
        fail(take(loan_id, "DISBURSE", locked_by="worker 3"))
    take("26", "DISBURSE").hand_off()
    locks.sweep()

    options = {"viewport": {"width": 1280, "height": 800}, "locale": look.replace("unfold", "en")}
    page = visit(boss, "/", **options)
    if look == "unfold":
        use_unfold(settings, monkeypatch)
    page.goto("/admin/loanlocks/loaninvoicelock/")

    def look_at(name):
        if directory := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{directory}/on-call-{look}-{name}.png", full_page=True)
        if look != "unfold":  # whose own markup is not ours to mend
            found = Axe().run(page, options={"preload": False}).response["violations"]
            assert [v["id"] for v in found if v["impact"] in ("serious", "critical")] == [], name

    def press(selector, clicks=1):
        with page.expect_navigation():
            page.click(selector, click_count=clicks)
        page.wait_for_load_state("networkidle")

    look_at("locks")
    press("#result_list a:text-is('24')")
    expect(page.get_by_text("The bank is closed.")).to_be_visible()
    expect(page.locator("#content h1")).to_contain_text("24")
    look_at("hold")
    monkeypatch.setattr(mending, "action", locks.Lock.release)
    press(".loanlock-main", clicks=2)
    look_at("reconciled")
    assert outcomes("24") == ["completed"]

    page.goto("/admin/loanlocks/loaninvoicelock/")
    page.check("[name=_selected_action][value='25']")
    page.select_option("[name=action]", "force_release")
    press("[name=index]")
    page.check("[name=completed][value=no]")
    page.fill("[name=reason]", REASON)
    look_at("force")
    press(".loanlock-danger", clicks=2)
    expect(page.locator(".messagelist .error")).to_have_count(0)

    page.goto("/admin/loanlocks/loanlockhistory/")
    expect(page.get_by_text(REASON)).to_be_in_viewport(ratio=1)
    look_at("history")
    press("#result_list a:text-is('25')")
    press("a[href$='/correct/']")
    page.check("[name=completed][value=yes]")
    page.fill("[name=reason]", "It was paid and posted after all.")
    look_at("correct")
    press(".loanlock-main", clicks=2)
    look_at("corrected")
    assert outcomes("25") == ["forced", "corrected"]
    assert locks.status("25", trade_code="DISBURSE", serial_no="once") == "completed"


def fail_again(lock):
    raise ConnectionError("The bank is closed.")
