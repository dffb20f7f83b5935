import pytest
from django.db import OperationalError
from rest_framework.test import APIClient

from loanlocks import locks, reads

from .helpers import outcomes, take, take_many

URL, BATCHES = "/api/loan-locks/", "/api/loan-lock-batches/"


@pytest.fixture
def api(make_user):
    def connect(name="service", permission="loanlocks.acquire"):
        client = APIClient()
        client.default_format = "json"
        client.force_authenticate(make_user(name, permission))
        return client

    return connect


def refusal(response):
    return response.status_code, response.json()["code"]


def test_take_renew_and_release(api):
    client, request = api(), {"loan_id": "a/b", "trade_code": "PAY", "serial_no": "S"}
    response = client.post(URL, request)
    hold = response.json()
    assert (response.status_code, hold["locked_by"]) == (201, "service")
    assert client.get(URL + "a/b/").json() == hold == client.post(URL, request).json()["holder"]
    assert refusal(client.post(URL, request)) == (409, "lock_held")
    renewed = client.post(URL + "a/b/renew/", hold | {"timeout": 7200}).json()
    assert renewed["version"] == hold["version"] and renewed["expires_at"] > hold["expires_at"]
    assert refusal(client.post(URL + "a/b/release/", hold | {"version": 9})) == (409, "lock_lost")
    assert client.post(URL + "a/b/release/", hold).status_code == 204
    assert refusal(client.post(URL, request)) == (409, "already_completed")
    assert refusal(client.get(URL + "a/b/")) == (404, "not_held")


def test_only_the_user_who_took_a_lock_renews_or_releases_it(api):
    owner, rival = api(), api("rival")
    hold = owner.post(URL, {"loan_id": 1, "trade_code": "PLAIN", "locked_by": "rival"}).json()
    take(2, serial_no=hold["serial_no"], locked_by="rival")
    for path in ("1/renew/", "1/release/", "2/release/"):
        assert refusal(rival.post(URL + path, hold)) == (403, "not_owner")
    assert locks.holder(1) and locks.holder(2)


def test_a_viewer_reads_a_paged_list_and_takes_nothing(api):
    viewer = api("viewer", "loanlocks.view_loaninvoicelock")
    take_many(range(130))
    first = viewer.get(URL).json()
    second = viewer.get(first["next"]).json()
    assert len({hold["loan_id"] for hold in first["results"] + second["results"]}) == 130
    assert viewer.get(URL + "?trade_code=PAY").json()["results"] == []
    assert viewer.post(URL, {"loan_id": "x", "trade_code": "PLAIN"}).status_code == 403
    assert refusal(APIClient().get(URL)) == (401, "not_authenticated")


def test_a_batch_reports_a_lost_lock_and_releases_the_rest(api):
    client, request = api(), {"loan_ids": [1, 2, 3], "trade_code": "PLAIN"}
    take(3)
    assert client.post(BATCHES, request).json()["loan_ids"] == ["3"]
    batch = client.post(BATCHES, request | {"skip_held": True}).json()
    assert batch["skipped"] == {"3": "lock_held"}
    assert client.post(BATCHES + "renew/", batch).status_code == 204
    locks.force_release(2, version=1, by="me", reason="test")
    assert client.post(BATCHES + "release/", batch).json()["loan_ids"] == ["2"]
    assert outcomes("1") == ["completed"]


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        "[" * 100_000,
        " " * 2_000_001,
        '{"loan_ids": [" a"], "trade_code": "PLAIN"}',
        '{"loan_ids": [1], "trade_code": "NOPE"}',
        '{"loan_ids": [1], "trade_code": "PLAIN", "wait": 11}',
        '{"loan_ids": [1], "trade_code": "PLAIN", "timeout": "nan"}',
        '{"loan_ids": [1], "trade_code": "PLAIN", "description": "\\ud800"}',
        f'{{"loan_ids": {list(range(10_001))}, "trade_code": "PLAIN"}}',
    ],
    ids=lambda body: body[-30:],
)
def test_malformed_input_is_a_400(api, body):
    response = api().post(BATCHES, body, content_type="application/json")
    assert refusal(response) == (400, "invalid_request")


def test_an_outage_is_a_503(api, monkeypatch):
    def outage(*args):
        raise OperationalError("password authentication failed")

    monkeypatch.setattr(reads, "holds", outage)
    response = api().get(URL + "1/")
    assert refusal(response) == (503, "database_unavailable") and "password" not in response.text
