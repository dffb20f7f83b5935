import csv
from datetime import timedelta

import pytest
from django.utils import timezone

from reviewlocks.models import ReviewEvent
from tests.conftest import signed_in

from .helpers import exams, let_time_pass, reports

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
