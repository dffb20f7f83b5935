"""The site's own Sentinel and Cluster settings, on real servers."""

import runpy

import pytest
from django.core.cache import caches

from reviewlocks import checks
from reviewlocks.exceptions import LockStoreUnavailable
from reviewlocks.store import client
from tests.actors import together
from tests.conftest import signed_in
from tests.servers import ROOT, Cluster, SentinelSet, eventually

from .helpers import decisions, exams, hidden_fields, reports, url

pytestmark = [pytest.mark.real_redis, pytest.mark.any_backend]


def use(group, settings):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in group.environment.items():
            patch.setenv(name, value)
        settings.CACHES = runpy.run_path(str(ROOT / "locksite/settings.py"))["CACHES"]


@pytest.mark.parametrize("kind", [SentinelSet, Cluster])
def test_every_script_runs_and_nobody_shares_a_report(kind, settings, make_user, boss):
    waiting = reports(6)
    users = [make_user(f"user{number}", is_superuser=True) for number in range(8)]
    with kind() as group:
        use(group, settings)
        claims = [claim for claim in together(exams().claim_next, users) if claim]
        assert sorted(claim.report_id for claim in claims) == [report.pk for report in waiting]
        exams().force_release(claims[0].report_id, token=claims[0].token, by=boss, reason="test")
        browser, address = signed_in(boss), url(claims[0].report)
        form = hidden_fields(browser.post("/review/exams/next/", follow=True))
        assert browser.post(address + "heartbeat/", form | {"page": "p"}).json()["state"] == "held"
        exams().renew(claims[0].report_id, boss, form["token"])
        assert (
            "held by someone else"
            in browser.post(address, form | {"decision": "approve"}, follow=True).text
        )
        assert browser.get("/health/").status_code == 200
        assert checks.check_cache() == checks.check_eviction() == []
        caches["default"].set("plain", 1)
        assert caches["default"].get("plain") == 1


def test_reviewing_resumes_by_itself_after_a_failover(settings, alice):
    reports(1)
    with SentinelSet() as group:
        use(group, settings)
        exams().claim_next(alice)
        group.fail_over()
        claim = eventually(lambda: exams().claim_next(alice), ignoring=LockStoreUnavailable)
        exams().submit(claim.report_id, alice, claim.token, "approve")
    assert decisions().count() == 1


def test_options_for_the_sentinels_keep_the_timeouts(settings):
    with SentinelSet() as group:
        use(group, settings)
        cache = settings.CACHES["default"]
        options = cache["OPTIONS"] | {"SENTINEL_KWARGS": {"client_name": "ours"}}
        settings.CACHES = {"default": cache | {"OPTIONS": options}}
        sentinel = client.redis().connection_pool.sentinel_manager.sentinels[0]
        given = sentinel.connection_pool.connection_kwargs
        assert (given["client_name"], given["socket_timeout"]) == ("ours", 2)
