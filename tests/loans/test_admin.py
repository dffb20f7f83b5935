import csv
import io
import re
from datetime import UTC, datetime

import openpyxl
import pytest

from loanlocks import locks
from loanlocks.admin import export
from loanlocks.admin.base import CappedPaginator
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from tests.conftest import signed_in

from .helpers import fail, force, let_time_pass, outcomes, take, take_many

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


def test_a_spreadsheet_keeps_ids_as_text_and_times_in_the_pages_zone(staff, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    take(1234567890123456789, serial_no="007", description="=1+1").release()
    LoanLockHistory.objects.update(ended_at=datetime(2026, 3, 1, 18, tzinfo=UTC))
    file = io.BytesIO(staff.get(HISTORY + "export-xlsx/").getvalue())
    row = {name.value: cell for name, cell in openpyxl.load_workbook(file).active.columns}
    texts = [row[name] for name in ("loan_id", "serial_no", "description")]
    assert [cell.value for cell in texts] == ["1234567890123456789", "007", "=1+1"]
    assert {cell.data_type for cell in texts} == {"s"}
    assert row["ended_at"].value == datetime(2026, 3, 2, 2)


def test_more_rows_than_a_sheet_holds_get_a_message(staff, monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 3)
    take_many(range(3)).release()
    assert staff.get(HISTORY + "export-xlsx/").getvalue().startswith(b"PK")
    take().release()
    assert "A sheet holds 3 rows" in staff.get(HISTORY + "export-xlsx/", follow=True).text


def test_last_months_forced_releases_can_be_selected_and_exported(staff, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    for name, month, day, hour in [("jan", 1, 31, 15), ("feb1", 1, 31, 16), ("feb28", 2, 28, 15)]:
        take(name).release()
        take(name)
        force(name)
        ended = datetime(2026, month, day, hour, 30, tzinfo=UTC)
        LoanLockHistory.objects.filter(loan_id=name).update(ended_at=ended)
    query = "?since=2026-02-01&until=2026-02-28&outcome__exact=forced"
    rows = staff.get(HISTORY + query).context["cl"].result_list
    assert [row.loan_id for row in rows] == ["feb28", "feb1"]
    assert staff.get(HISTORY + "export/" + query).getvalue().count(b"\n") == 3
    assert "Enter a valid date" in staff.get(HISTORY + "?since=soon").text


@pytest.mark.parametrize("typed", ["1", "%231", "+1+"])
def test_searching_for_a_loans_id_finds_that_loan_alone(staff, typed):
    take_many(range(1, 26))
    assert listed(staff, f"?q={typed}") == ["1"]


def test_a_user_who_may_see_only_the_history_can_follow_its_links(make_user):
    fail(take(trade_code="ONCE", serial_no="S"))
    take(serial_no="current-serial")
    auditor = signed_in(make_user("auditor", "loanlocks.view_loanlockhistory", is_staff=True))
    assert LOCKS + "L1/change/" in auditor.get(HISTORY).text
    page = auditor.get(LOCKS + "L1/change/")
    assert "no answer from the bank" in page.text
    assert "current-serial" not in page.text


def test_the_history_shows_a_trades_label_and_is_translated(staff):
    take(trade_code="PAY", serial_no="S")
    force(completed=True)
    page = staff.get(HISTORY, headers={"Accept-Language": "zh-hans"}).text
    assert "Pay out" in page
    assert not any(word in page for word in ("Forced", "trade completed", "Ended from"))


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
