import csv
import json
from datetime import timedelta
from io import BytesIO

import pytest
from django.utils import timezone
from openpyxl import load_workbook

from reviewlocks import queues
from reviewlocks.models import ReviewEvent
from tests.conftest import signed_in
from tests.testapp.models import Scan

from .helpers import api, decide, exams, let_time_pass, reports

BOARD = "/review/board/"


@pytest.fixture
def lead(make_user):
    return signed_in(make_user("lead", "reviewlocks.view_board"))


def decided(user, seconds, days_ago=0, **fields):
    when = timezone.now() - timedelta(days=days_ago)
    ReviewEvent.objects.create(
        kind="decision",
        user=user,
        user_name=user.username,
        seconds_held=seconds,
        created_at=when,
        **fields,
    )


def test_the_board_shows_backlog_holders_skips_and_medians(
    lead, alice, bob, django_assert_max_num_queries
):
    first, _ = reports(2)
    for user, reason in [(alice, "Blurred"), (bob, "")]:
        exams().claim(first.pk, user)
        exams().skip(first.pk, user, reason)
    let_time_pass(400)
    for user, times in [(alice, [5, 100, 7]), (bob, [10, 20, 1, 500])]:
        for seconds in times:
            decided(user, seconds)
    decided(alice, 9, days_ago=3)
    with django_assert_max_num_queries(20):
        page = lead.get(BOARD)
    queue = page.context["queues"][0]
    assert (queue["backlog"]["number"], queue["held"], round(queue["oldest"] / 600)) == (2, 1, 6)
    assert [(claim.holder_name, claim.idle) for claim in page.context["claims"]] == [
        ("alice", True)
    ]
    assert [(row["skips"], row["reason"]) for row in page.context["skipped"]] == [(2, "Blurred")]
    assert [tuple(row.values())[:3] for row in page.context["reviewers"]] == [
        ("bob", 4, 15),
        ("alice", 3, 7),
    ]
    assert first.patient_name not in page.text
    week = lead.get(BOARD + "?days=7").context["chart"]
    assert [bar["count"] for bar in week["bars"]] == [0, 0, 0, 0, 1, 0, 0, 7]


def test_the_board_and_its_force_release_need_their_own_permissions(lead, staff, alice):
    (report,) = reports()
    form = {"claim": exams().claim(report.pk, alice).token, "reason": "idle"}
    assert signed_in(alice).get(BOARD).status_code == 403
    assert lead.post(BOARD + "release/", form).status_code == 403
    assert "Released 1 lock." in staff.post(BOARD + "release/", form, follow=True).text
    assert exams().holder(report.pk) is None


def test_the_export_keeps_text_as_text_and_has_no_token(lead, alice):
    decided(alice, 3, comment="=HYPERLINK(1)", token="f" * 32)
    text = lead.get(BOARD + "events.csv").getvalue().decode("utf-8-sig")
    assert [row["comment"] for row in csv.DictReader(text.splitlines())] == ["'=HYPERLINK(1)"]
    assert "f" * 32 not in text


def test_outcomes_have_their_labels_and_an_undone_decision_counts_nowhere(lead, alice, bob):
    first, second, third = reports(3, urgent=True)
    decide(exams(), first.pk, alice)
    decide(queues.get("second-review"), first.pk, bob, "confirm", clinician_told=True)
    decide(exams(), second.pk, alice, "reject", comment="No")
    exams().undo(decide(exams(), third.pk, alice), alice)
    board = lead.get(BOARD).context
    both = [("Approve", 1), ("Reject", 1)]
    assert [sorted(queue["outcomes"]) for queue in board["queues"]] == [both, [("Confirm", 1)]]
    assert [sorted(row["outcomes"]) for row in board["reviewers"]] == [both, [("Confirm", 1)]]
    assert board["chart"]["total"] == 3
    board = lead.get(BOARD + "?queue=second-review").context
    assert ([row["name"] for row in board["reviewers"]], len(board["claims"])) == (["bob"], 0)


def exported(client, query=""):
    text = client.get(f"{BOARD}events.csv{query}").getvalue().decode("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))


def test_the_board_and_its_exports_follow_the_queue_and_the_dates(lead, alice):
    for days_ago, queue in [(0, "exams"), (40, "exams"), (40, "second-review"), (400, "exams")]:
        decided(alice, 1, days_ago, queue=queue)
    day = timezone.localdate() - timedelta(days=40)
    for query, count in [
        ("", 1),
        (f"?first={day}&last={day}", 2),
        (f"?first={day}&queue=exams", 2),
        ("?first=1971-01-01&last=2999-01-01", 4),
    ]:
        assert lead.get(BOARD + query).context["chart"]["total"] == count
        assert len(exported(lead, query)) == count
    for bad in ("?first=0001-01-01", "?first=2999-01-01", "?queue=none", "?last=x", "?days=2"):
        assert "errorlist" in lead.get(f"{BOARD}events.xlsx{bad}", follow=True).text


def test_24_hours_exported_at_the_same_time_each_day_leaves_no_gap(lead, alice):
    decided(alice, 1, days_ago=0.9999)
    assert len(exported(lead)) == 1


def test_the_spreadsheet_keeps_ids_as_text_and_has_local_dates_and_the_forms_data(
    lead, alice, settings
):
    settings.TIME_ZONE = "Asia/Shanghai"
    long = {"text": "左" * 40_000}
    decided(alice, 3, report_id="000123456789012345678", comment="=1+1", data=long)
    book = load_workbook(BytesIO(lead.get(BOARD + "events.xlsx").getvalue()))
    (zone, *names), (time, *cells) = book.active.rows
    row = {name.value: cell for name, cell in zip(names, cells, strict=True)}
    local = timezone.localtime(ReviewEvent.objects.get().created_at).replace(tzinfo=None)
    assert "Asia/Shanghai" in zone.value and abs(time.value - local) < timedelta(seconds=1)
    assert (row["report_id"].value, row["comment"].data_type) == ("000123456789012345678", "s")
    assert json.loads(cells[-2].value + cells[-1].value) == long
    assert json.loads(exported(lead)[0]["data"]) == long


def test_a_lead_sees_exports_and_frees_only_their_own_queues(define, make_user, alice):
    scans = define("scans", model=Scan, board_permission="testapp.view_scan")
    scan, another, (report, other) = Scan.objects.create(), Scan.objects.create(), reports(2)
    decide(scans, another.pk, alice, comment="scans")
    decide(exams(), other.pk, alice, comment="exams")
    tokens = {"scans": scans.claim(scan.pk, alice).token, "exams": exams().claim_next(alice).token}
    for mine, permission, (theirs, held, done) in [
        ("scans", "testapp.view_scan", ("exams", report, other)),
        ("exams", "reviewlocks.view_board", ("scans", scan, another)),
    ]:
        user = make_user(mine, permission, "reviewlocks.force_release")
        client = signed_in(user)
        assert [claim.queue.name for claim in client.get(BOARD).context["claims"]] == [mine]
        feed = api(user).get("/api/review-events/").json()["results"]
        assert {row["queue"] for row in exported(client) + feed} == {mine}
        assert not client.get(f"{BOARD}story/?report={done.pk}").context["reports"]
        client.post(BOARD + "release/", {"claim": tokens[theirs], "reason": "r"})
        assert queues.get(theirs).holder(held.pk)
    force = f"/api/review-queues/scans/reports/{scan.pk}/force-release/"
    assert api(user).post(force, {"token": tokens["scans"], "reason": "r"}).status_code == 403


def test_a_notice_does_not_come_back_on_a_reload(staff, alice):
    (report,) = reports()
    form = {"claim": exams().claim(report.pk, alice).token, "reason": "idle"}
    page = staff.post(BOARD + "release/", form, follow=True)
    assert "Released" in page.text and "Released" not in staff.get(page.redirect_chain[0][0]).text
