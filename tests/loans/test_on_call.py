"""Settling a hold in the admin and from the command line, and the metrics that say to."""

import io
import json
import threading

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted
from loanlocks.metrics import LoanLockCollector
from loanlocks.models import LoanLockHistory
from tests.conftest import signed_in
from tests.testapp.models import Counter

from .helpers import fail, force, let_time_pass, mending, outcomes, take
from .test_admin import FORCE, HISTORY, LOCKS

RECONCILE, PAGE = LOCKS + "reconcile/", LOCKS + "L1/change/"


def post(lock):
    with lock.complete():
        Counter.objects.create()


def time_out(lock):
    raise TimeoutError("the bank is still down")


@pytest.fixture
def broken_off(monkeypatch):
    monkeypatch.setattr(mending, "action", post)
    fail(take(trade_code="MEND"))


def said(response):
    return " ".join(map(str, response.context["messages"]))


def test_a_holds_page_says_where_it_ran_what_was_tried_and_what_comes_next(staff, broken_off):
    mending.action = time_out
    locks.sweep()
    page = staff.get(PAGE).text
    hold = locks.holder("L1")
    for fact in (hold.origin, "no answer from the bank", "still down", hold.idempotency_key):
        assert fact in page
    assert f"{hold.reconcile_at:%Y-%m-%d %H:%M:%S}" in page
    assert page.index("Reconcile now") < page.index("Force release")


def test_reconcile_now_posts_once_and_a_repeat_reports_the_same(staff, broken_off, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    for _ in range(2):
        assert said(staff.post(RECONCILE, {"hold": "1:L1"}, follow=True)) == (
            "The trade has completed."
        )
    assert Counter.objects.count() == 1
    assert LoanLockHistory.objects.get().settled_by == "boss"


def test_a_second_click_during_the_bank_call_waits_for_the_first(boss, broken_off, actor):
    at_the_bank, answered = threading.Event(), threading.Event()
    mending.action = lambda lock: (at_the_bank.set(), answered.wait(60), post(lock))
    click = (RECONCILE, {"hold": "1:L1"})
    first = actor().start(signed_in(boss).post, *click, follow=True)
    assert at_the_bank.wait(60)
    second = actor().start_waiting(signed_in(boss).post, *click, follow=True)
    answered.set()
    assert said(first.result(60)) == said(second.result(60)) == "The trade has completed."
    assert Counter.objects.count() == 1


def test_reconcile_now_says_why_it_failed(staff, broken_off):
    mending.action = time_out
    assert "still down" in said(staff.post(RECONCILE, {"hold": "1:L1"}, follow=True))
    assert locks.holder("L1").needs_attention


def test_reconcile_now_needs_a_tick_once_the_bank_may_have_forgotten_the_key(staff, broken_off):
    let_time_pass(13 * 3600)
    assert "Ask the bank" in said(staff.post(RECONCILE, {"hold": "1:L1"}, follow=True))
    assert not Counter.objects.exists()
    staff.post(RECONCILE, {"hold": "1:L1", "late": "on"})
    assert outcomes() == ["completed"]


def test_reconcile_now_has_its_own_permission(make_user, broken_off):
    forcer = signed_in(make_user("forcer", "loanlocks.force_release", is_staff=True))
    assert "Reconcile now" not in forcer.get(PAGE).text
    assert forcer.post(RECONCILE, {"hold": "1:L1"}).status_code == 403
    operator = signed_in(make_user("operator", "loanlocks.reconcile", is_staff=True))
    assert "completed" in said(operator.post(RECONCILE, {"hold": "1:L1"}, follow=True))


def test_a_paid_but_unposted_hold_is_not_force_released(staff, broken_off):
    page = staff.post(FORCE, {"hold": "1:L1", "reason": "it paid", "completed": "unposted"})
    assert "Then keep the lock" in page.text
    assert "choose Reconcile now" in page.text
    assert locks.holder("L1").needs_attention


def test_a_force_release_sent_twice_reports_the_first(staff, broken_off):
    form = {"hold": "1:L1", "reason": "asked\r\nthe bank", "completed": "no"}
    for _ in range(2):
        assert said(staff.post(FORCE, form, follow=True)) == "Released 1 lock."
    assert outcomes() == ["forced"]


def test_a_mistaken_answer_is_corrected_once_and_both_are_shown(staff, broken_off):
    force(completed=False)
    url = f"{HISTORY}{LoanLockHistory.objects.get().pk}/correct/"
    assert url in staff.get(PAGE).text
    assert set(staff.post(url, {"completed": "yes"}).context["form"].errors) == {"reason"}
    for _ in range(2):
        page = staff.post(url, {"completed": "yes", "reason": "misread"}, follow=True)
        assert "now has that answer" in said(page)
    assert "me: test" in page.text and "boss: misread" in page.text
    stale = staff.post(url, {"completed": "no", "reason": "from an old page"}, follow=True)
    assert "Nothing was changed" in said(stale)
    assert LoanLockHistory.objects.count() == 2
    with pytest.raises(AlreadyCompleted):
        take(trade_code="MEND")


def command(*arguments):
    out = io.StringIO()
    call_command("loan_locks", *arguments, stdout=out)
    return json.loads(out.getvalue()) if "--json" in arguments else out.getvalue()


def test_the_command_lists_and_shows(broken_off):
    take("L2", locked_by="teller 7").release()
    take("L2", description="\x1b[2Jtwo\nlines")
    assert [hold["loan_id"] for hold in command("list", "--json")] == ["L1", "L2"]
    assert [hold["loan_id"] for hold in command("--json", "list", "--trade", "PLAIN")] == ["L2"]
    _heading, line = command("list", "--state", "attention").splitlines()
    assert line.split()[:3] == ["L1", "attention", "MEND"]
    shown = command("show", "L2", "--json")
    assert (shown["hold"]["version"], shown["history"][0]["outcome"]) == (3, "completed")
    assert "[2Jtwo lines" in command("show", "L2") and "\x1b" not in command("show", "L2")
    assert command("show", "unknown", "--json") == {"hold": None, "history": []}


def test_the_command_reconciles_and_fails_if_that_settles_nothing(broken_off):
    mending.action = time_out
    with pytest.raises(CommandError, match="still down"):
        command("reconcile", "L1")
    mending.action = post
    assert command("reconcile", "L1", "--by", "ann", "--json")["result"] == "completed"
    assert LoanLockHistory.objects.get().settled_by == "ann"


def test_the_command_force_releases_only_the_hold_named_and_corrects_it(broken_off):
    def verdict(action, version, *more):
        return command(action, "L1", "--hold-version", version, "--reason", "asked", *more)

    with pytest.raises(CommandError, match="changed hands"):
        verdict("force-release", "9", "--completed", "no")
    with pytest.raises(CommandError, match="say whether"):
        verdict("force-release", "1")
    verdict("force-release", "1", "--completed", "No")
    verdict("correct", "1", "--completed", "yes")
    assert locks.status("L1", trade_code="MEND", serial_no="once") == "completed"


def test_the_metrics_count_waiting_holds_and_failing_reconciles(broken_off):
    mending.action = time_out
    locks.sweep()
    take("L2", "MEND").hand_off()
    fail(take("L3", "MEND"))
    values = {
        sample.name.removeprefix("loanlocks_"): sample.value
        for gauge in LoanLockCollector().collect()
        for sample in gauge.samples
        if sample.labels == {"trade": "MEND"}
    }
    assert values.pop("oldest_hold_seconds") > 0
    assert values == {
        "held": 3,
        "overdue": 0,
        "needing_attention": 2,
        "waiting": 1,
        "reconcile_failing": 1,
    }
