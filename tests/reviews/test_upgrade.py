"""Events, drafts and claims as the first release stored them."""

import json
from hashlib import sha256
from zlib import crc32

import pytest
from django.core.cache import caches
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from locksite.exams.models import ExamReport
from reviewlocks.exceptions import AlreadyClaimed, CannotUndo
from reviewlocks.store import client
from tests.conftest import signed_in

from .helpers import api, decide, decisions, exams, form_of, reports, url

TOKEN, HOUR = "a1" * 16, 3_600_000


@pytest.fixture
def first_models():
    first = [("reviewlocks", "0001_initial")]
    executor = MigrationExecutor(connection)
    executor.migrate(first)
    yield executor.loader.project_state(first).apps.get_app_config("reviewlocks").get_model
    call_command("migrate", verbosity=0)


def digest(*parts):
    return sha256(json.dumps(parts).encode()).hexdigest()


def test_old_events_are_in_the_history_the_board_and_the_feed(first_models, alice, boss, staff):
    (report,) = reports(status=ExamReport.Status.REJECTED)
    for kind, details in [
        ("skip", {"comment": "Blurred"}),
        ("forced", {"comment": "Idle", "holder_name": "Bob Sample"}),
        ("decision", {"comment": "Which side?", "decision": "reject", "decision_key": TOKEN}),
    ]:
        first_models("ReviewEvent").objects.create(
            kind=kind,
            queue="exams",
            report_id=report.pk,
            user_id=alice.pk,
            user_name="alice",
            token=TOKEN,
            seconds_held=4.5,
            **details,
        )
    call_command("migrate", verbosity=0)

    comments = ["Blurred", "Idle", "Which side?"]
    assert [event.comment for event in exams().history(report.pk)] == comments
    feed = api(boss).get("/api/review-events/").json()["results"]
    assert [event["comment"] for event in feed] == comments
    assert staff.get("/review/board/").context["reviewers"][0]["outcomes"] == [("Reject", 1)]
    assert "Bob Sample" in staff.get(f"/review/board/story/?report={report.pk}").text
    assert "Undo" not in signed_in(alice).get("/review/exams/").text
    with pytest.raises(CannotUndo):
        exams().undo(decisions().get(), alice)
    ExamReport.objects.update(status=ExamReport.Status.PENDING)
    decide(exams(), report.pk, alice)
    assert decisions().count() == 2


def test_an_old_claim_skip_and_draft_carry_on(first_models, alice, bob):
    skipped, report = reports(2)
    redis, user, key = client.redis(), str(alice.pk), str(report.pk)
    now = redis.time()[0] * 1000
    stem = caches[client.alias()].make_key("reviewlocks", version=0) + ":{exams.examreport}:"
    claim = {"id": key, "user": user, "token": TOKEN, "queue": "exams", "timeout": HOUR}
    claim |= {"since": now, "active": now, "expires": now + HOUR}
    redis.hset(stem + "claims", key, json.dumps(claim))
    redis.zadd(stem + "deadlines", {key: now + HOUR})
    redis.zadd(stem + "by-queue", {key: crc32(b"exams")})
    redis.zadd(stem + "by-user", {key: crc32(user.encode())})
    redis.zadd(f"{stem}skips:exams:{user}", {skipped.pk: now + HOUR})
    first_models("ReviewDraft").objects.create(
        key=digest("exams", key, user),
        data="comment=Half+a+thought",
        page="1_2",
        sequence=14,
        saved_at=timezone.now(),
    )
    call_command("migrate", verbosity=0)

    with pytest.raises(AlreadyClaimed):
        exams().claim(report.pk, bob)
    browser = signed_in(alice)
    page = browser.post("/review/exams/next/", follow=True)
    assert page.context["lock"].token == TOKEN
    assert [item["text"] for item in page.context["offered"]] == ["Half a thought"]
    old_page = {"token": TOKEN, "fingerprint": "0" * 64, "decision": "reject", "comment": "Typed"}
    page = browser.post(url(report), old_page)
    assert page.status_code == 409 and form_of(page)["comment"] == "Typed"
    page = browser.post(url(report), form_of(page) | {"decision": "reject"}, follow=True)
    assert "You have skipped every free report" in page.text
