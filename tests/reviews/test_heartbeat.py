"""The heartbeat's protocol, in each order that its messages can arrive."""

from datetime import timedelta

import pytest
from django.utils import timezone

from locksite.demo.private_redis import free_port
from reviewlocks import drafts, tasks
from reviewlocks.models import ReviewDraft
from tests.conftest import signed_in

from .helpers import GRACE, exams, let_time_pass, redis_at, reports, url


@pytest.fixture
def report():
    return reports()[0]


@pytest.fixture
def beat(alice, report):
    browser, token = signed_in(alice), exams().claim(report.pk, alice).token

    def beat(page="one", **fields):
        data = {"page": page, "token": token, "user": alice.pk, **fields}
        return browser.post(url(report) + "heartbeat/", data).json()

    beat.token, beat.browser = token, browser
    return beat


def test_leaving_frees_within_15_seconds_even_if_a_beat_comes_late(beat, report):
    beat()
    beat(leaving=1)
    beat()
    assert exams().holder(report.pk)
    let_time_pass(15)
    assert exams().holder(report.pk) is None


@pytest.mark.parametrize("goodbye_last", [False, True])
def test_a_reload_or_second_tab_keeps_the_lock(beat, report, goodbye_last):
    beat("old")
    steps = [lambda: beat("old", leaving=1), lambda: beat("new")]
    for step in steps[:: -1 if goodbye_last else 1]:
        step()
    let_time_pass(GRACE + 60)
    assert exams().holder(report.pk).token == beat.token


def test_a_dead_browser_frees_within_3_minutes(beat, report):
    beat()
    let_time_pass(180)
    assert beat()["state"] == "lost"
    assert exams().holder(report.pk) is None


def test_an_untouched_tab_is_warned_and_lapses_at_the_timeout(beat):
    states = []
    for minute in range(0, 62, 2):
        states.append(beat(quiet=minute * 60_000)["state"])
        let_time_pass(120)
    assert states == ["held"] * 28 + ["idle"] * 2 + ["lost"]


def test_a_lost_lock_says_who_has_it_and_can_be_claimed_again(beat, report, bob):
    let_time_pass(4000)
    exams().claim(report.pk, bob)
    assert "bob holds this report" in beat(claim=1)["message"]
    exams().release(report.pk, bob)
    reply = beat(claim=1)
    assert reply["state"] == "held" and reply["token"] == beat()["token"] != beat.token


def test_a_draft_is_kept_in_order_privately_and_through_an_outage(beat, report, bob, settings):
    beat(draft="comment=later", sequence=2)
    beat(draft="comment=earlier", sequence=1)
    assert "later</textarea>" in beat.browser.get(url(report)).text
    assert "later</textarea>" not in signed_in(bob).get(url(report)).text
    redis_at(settings, free_port())
    reply = beat(draft="comment=meanwhile", sequence=3)
    assert (reply["state"], reply["saved"]) == ("unavailable", 3)
    assert beat("new", pull=1)["draft"] == "comment=meanwhile"


def test_an_autosave_after_the_decision_leaves_no_draft(beat, report, alice):
    beat(draft="comment=x", sequence=1)
    exams().submit(report.pk, alice, beat.token, "approve")
    assert beat(draft="comment=xy", sequence=2)["state"] == "gone"
    # One that had passed the view's checks before the decision committed.
    drafts.save("exams", str(report.pk), alice, "comment=xyz", "topic", beat.token)
    assert not ReviewDraft.objects.exists()


def test_drafts_expire(beat):
    beat(draft="comment=x", sequence=1)
    ReviewDraft.objects.update(saved_at=timezone.now() - timedelta(days=4))
    assert beat(pull=1)["draft"] is None
    tasks.delete_expired_drafts()
    assert not ReviewDraft.objects.exists()


def test_a_page_left_open_does_not_act_for_the_next_user(beat, bob):
    beat.browser.force_login(bob, "django.contrib.auth.backends.ModelBackend")
    assert beat(draft="comment=alice's", sequence=1) == {"state": "signed-out"}
    assert not ReviewDraft.objects.exists()


@pytest.mark.parametrize(
    "bad",
    [{"page": ""}, {"token": "{x}"}, {"quiet": -1}, {"draft": "x" * 1_000_001, "sequence": 1}],
)
def test_a_malformed_beat_names_its_field(beat, bad):
    assert list(beat(**bad)["errors"]) == list(bad)[:1]
