import csv
import re
from datetime import UTC, datetime

import pytest

from loanlocks import locks
from loanlocks.admin.base import CappedPaginator
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.conftest import signed_in

from .helpers import let_time_pass, outcomes, take, take_many

LOCKS = "/admin/loanlocks/loaninvoicelock/"
HISTORY = "/admin/loanlocks/loanlockhistory/"
FORCE = LOCKS + "force-release/"


def listed(client, query=""):
    return [row.loan_id for row in client.get(LOCKS + query).context["cl"].result_list]


def hidden(page, name):
    return re.findall(rf'name="{name}" value="([^"]*)"', page.text)


def test_counts_and_filters_tell_held_overdue_and_attention_apart(staff):
    take("free").release()
    take("late", "SHORT")
    with pytest.raises(OSError), take("kept", "KEEP"):
        raise OSError("<b>bank</b> down")
    take("busy", serial_no="needle")
    let_time_pass(120)
    page = staff.get(LOCKS)
    assert [count for *_, count in page.context["counts"]] == [3, 0, 1, 1]
    assert "&lt;b&gt;bank&lt;/b&gt; down" in page.text
    assert listed(staff) == ["busy", "kept", "late"]
    assert listed(staff, "?state=overdue") == listed(staff, "?trade=SHORT") == ["late"]
    assert listed(staff, "?state=attention") == ["kept"]
    assert listed(staff, "?state=free") == listed(staff, "?q=free") == ["free"]
    assert listed(staff, "?q=needle") == ["busy"]
    assert "does not seem to be running" not in page.text
    let_time_pass(900)
    assert "does not seem to be running" in staff.get(LOCKS).text


def test_a_selection_is_released_after_confirming_with_a_reason(staff):
    take("a")
    take("b/1:x", "PAY", serial_no="S")
    action = {"action": "force_release", "_selected_action": ["a", "b/1:x"]}
    holds = hidden(staff.post(LOCKS, action), "hold")
    errors = staff.post(FORCE, {"hold": holds}).context["form"].errors
    assert set(errors) == {"reason", "completed"}
    assert outcomes("a") == []
    done = staff.post(FORCE, {"hold": holds, "reason": "asked", "completed": "yes"}, follow=True)
    assert "Released 2 locks" in done.text
    rows = LoanLockHistory.objects.order_by("loan_id").values_list("forced_by", "completed")
    assert list(rows) == [("boss", None), ("boss", True)]


def test_force_release_from_a_stale_page_spares_the_new_holder(staff):
    old = take()
    shown = hidden(staff.get(LOCKS), "shown")
    old.release()
    new = take()
    from_list = {"action": "force_release", "_selected_action": "L1", "shown": shown}
    for url, data in [(LOCKS, from_list), (FORCE, {"hold": shown, "reason": "stuck"})]:
        assert "has changed since" in staff.post(url, data, follow=True).text
    assert locks.holder("L1").version == new.version


def test_force_release_has_its_own_permission(make_user):
    take()
    viewer = signed_in(make_user("viewer", "loanlocks.view_loaninvoicelock", is_staff=True))
    assert "force" not in viewer.get(LOCKS + "L1/change/").text.lower()
    assert viewer.post(FORCE, {"hold": "1:L1", "reason": "r"}).status_code == 403
    operator = signed_in(make_user("operator", "loanlocks.force_release", is_staff=True))
    assert operator.post(FORCE, {"hold": "1:L1", "reason": "r"}, follow=True).status_code == 200
    assert outcomes() == ["forced"]


@pytest.mark.parametrize("hold", ["", "L1", "x:L1", "1:", "1:\0"])
def test_a_malformed_hold_is_a_bad_request(staff, hold):
    assert staff.post(FORCE, {"hold": hold, "reason": "r"}).status_code == 400


def test_even_a_superuser_cannot_add_edit_or_delete(staff):
    take().release()
    for base, pk in [(LOCKS, "L1"), (HISTORY, LoanLockHistory.objects.get().pk)]:
        for url in ("add/", f"{pk}/change/", f"{pk}/delete/"):
            assert staff.post(base + url, {"post": "yes"}).status_code == 403
    assert LoanInvoiceLock.objects.count() == LoanLockHistory.objects.count() == 1


def test_the_timeline_answers_who_held_it_at_a_given_minute(staff, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    for name, minute in [("early", 10), ("wanted", 14), ("late", 15)]:
        take(locked_by=name).release()
        LoanLockHistory.objects.filter(locked_by=name).update(
            locked_at=datetime(2026, 3, 1, 18, minute, 20, tzinfo=UTC),
            ended_at=datetime(2026, 3, 1, 18, minute, 40, tzinfo=UTC),
        )
    take(locked_by="current")
    page = staff.get(LOCKS + "L1/change/?at=2026-03-02T02:14")
    assert [hold.locked_by for hold in page.context["page"]] == ["wanted"]
    assert not page.context["held_then"]
    assert "No recorded hold" in staff.get(LOCKS + "L1/change/?at=2026-03-02T02:12").text
    assert staff.get(LOCKS + "L1/change/?at=9999-12-31T23:59").context["form"].errors


def test_the_export_follows_the_filters_and_keeps_text_as_text(staff):
    take("=1+1", description="放款").release(failed=True)
    take("other").release()
    response = staff.get(HISTORY + "export/?outcome__exact=failed")
    (row,) = csv.DictReader(response.getvalue().decode("utf-8-sig").splitlines())
    assert (row["loan_id"], row["description"], row["outcome"]) == ("'=1+1", "放款", "failed")
    assert row["ended_at"].endswith("+00:00")


def test_a_long_list_says_that_its_count_is_a_floor_and_pages_past_it(staff, monkeypatch):
    monkeypatch.setattr(CappedPaginator, "cap", 60)
    take_many(range(170)).release()
    assert "60 rows or more" in staff.get(HISTORY).text
    assert len(staff.get(HISTORY + "?p=4").context["cl"].result_list) == 20


@pytest.mark.parametrize("url", [LOCKS + "?state=all", HISTORY, LOCKS + "0/change/"])
def test_pages_make_a_fixed_number_of_queries(staff, url, django_assert_max_num_queries):
    take_many(range(80)).release()
    take_many(range(40))
    with django_assert_max_num_queries(8):
        assert staff.get(url).status_code == 200
