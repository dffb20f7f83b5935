import io
import json

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.core.handlers.asgi import ASGIHandler
from django.db import OperationalError
from rest_framework.authtoken.models import Token
from rest_framework.test import APIClient

from loanlocks import locks
from loanlocks.engine import reads
from loanlocks.models import ApiAnswer, LoanLockHistory
from tests.actors import together

from .helpers import fail, outcomes, take, take_many

URL, BATCHES = "/api/loan-locks/", "/api/loan-lock-batches/"


def client_of(user):
    client = APIClient()
    client.default_format = "json"
    client.force_authenticate(user)
    return client


@pytest.fixture
def api(make_user):
    def connect(name="service", permission="loanlocks.acquire"):
        return client_of(make_user(name, permission))

    return connect


def mine(hold):
    return {name: hold[name] for name in ("serial_no", "version")}


def refusal(response):
    return response.status_code, response.json()["code"]


def test_take_renew_and_release(api):
    client, request = api(), {"loan_id": "a/b", "trade_code": "PAY", "serial_no": "S"}
    response = client.post(URL, request)
    hold = response.json()
    assert (response.status_code, hold["locked_by"]) == (201, "service")
    assert client.get(URL + "a/b/").json() == hold
    assert hold["idempotency_key"] == locks.holder("a/b").idempotency_key
    assert refusal(client.post(URL, request)) == (409, "lock_held")
    renewed = client.post(URL + "a/b/renew/", mine(hold) | {"timeout": 7200}).json()
    assert renewed["version"] == hold["version"] and renewed["expires_at"] > hold["expires_at"]
    stale = mine(hold) | {"version": 9}
    assert refusal(client.post(URL + "a/b/release/", stale)) == (409, "lock_lost")
    assert client.post(URL + "a/b/release/", mine(hold)).status_code == 204
    assert refusal(client.post(URL, request)) == (409, "already_completed")
    assert refusal(client.get(URL + "a/b/")) == (404, "not_held")


def test_only_the_user_who_took_a_lock_renews_or_releases_it(api):
    owner, rival = api(), api("rival")
    hold = owner.post(URL, {"loan_id": 1, "trade_code": "PLAIN", "locked_by": "rival"}).json()
    take(2, serial_no=hold["serial_no"], locked_by="rival")
    for path in ("1/renew/", "1/release/", "2/release/"):
        assert refusal(rival.post(URL + path, mine(hold))) == (403, "not_owner")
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
    assert batch.pop("skipped") == {"3": "lock_held"}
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


def key(value):
    return {"headers": {"Idempotency-Key": value}}


def test_a_409_gives_a_second_pod_nothing_to_carry_on_with(api):
    client, request = api(), {"loan_id": 1, "trade_code": "FIRST"}
    assert client.post(URL, request, **key("pod 1")).status_code == 201
    second = client.post(URL, request, **key("pod 2"))
    assert refusal(second) == (409, "lock_held")
    assert not {"version", "idempotency_key"} & second.json()["holder"].keys()


def test_a_repeated_request_gets_its_first_answer(api):
    client, request = api(), {"loan_id": 1, "trade_code": "KEEP"}
    hold = client.post(URL, request, **key("a")).json()
    for _ in range(2):
        assert client.post(URL + "1/release/", mine(hold), **key("b")).status_code == 204
        again = client.post(URL, request, **key("a"))
        assert (again.status_code, again.json()) == (201, hold)
    assert (locks.holder(1), outcomes("1")) == (None, ["completed"])
    other = client.post(URL, request | {"loan_id": 2}, **key("a"))
    assert refusal(other) == (400, "invalid_request")
    assert api("rival").post(URL, request, **key("a")).json()["version"] > hold["version"]

    ApiAnswer.objects.update(created_at="2020-01-01 00:00Z")
    locks.sweep()
    assert not ApiAnswer.objects.exists()


def test_a_repeated_skip_held_batch_orphans_no_lock(api):
    client, request = api(), {"loan_ids": [1, 2, 3], "trade_code": "PLAIN", "skip_held": True}
    take(3)
    first, second = (client.post(BATCHES, request | {"wait": 0.05}, **key("k")) for _ in range(2))
    assert first.json() == second.json()
    assert [member["loan_id"] for member in second.json()["locks"]] == ["1", "2"]


def test_repeats_that_arrive_together_get_one_answer(make_user):
    user, request = make_user("service", "loanlocks.acquire"), {"loan_id": 1, "trade_code": "KEEP"}
    answers = together(lambda _: client_of(user).post(URL, request, **key("k")).json(), range(8))
    assert answers == [answers[0]] * 8
    assert answers[0]["version"] == locks.holder(1).version


def test_a_request_with_a_key_waits_for_the_holder(api, other):
    client, lock = api(), take(1)
    request = {"loan_id": 1, "trade_code": "PLAIN", "wait": 10}
    waiting = other.start_waiting(client.post, URL, request, **key("k"))
    lock.release()
    assert waiting.result().status_code == 201


def test_a_mistyped_field_is_refused_and_nothing_is_recorded(api):
    client = api()
    hold = client.post(URL, {"loan_id": 1, "trade_code": "KEEP"}).json()
    response = client.post(URL + "1/release/", mine(hold) | {"faild": True})
    assert refusal(response) == (400, "invalid_request") and "faild" in response.json()["problems"]
    assert outcomes("1") == []


def test_a_callback_resumes_a_hold_that_was_handed_off(api):
    payer, callback = api(), api("callback", "loanlocks.resume")
    hold = payer.post(URL, {"loan_id": 1, "trade_code": "FIRST"}).json()
    status = f"{URL}1/status/?trade_code=FIRST&serial_no={hold['serial_no']}"
    assert payer.post(URL + "1/hand-off/", mine(hold) | {"timeout": 60}).status_code == 204
    assert payer.get(URL + "1/").json()["waiting"]
    assert refusal(payer.post(URL + "1/resume/", mine(hold))) == (403, "permission_denied")
    assert callback.get(status).json() == {"status": "held"}
    resumed = callback.post(URL + "1/resume/", mine(hold)).json()
    assert callback.post(URL + "1/release/", mine(resumed)).status_code == 204
    assert refusal(callback.post(URL + "1/resume/", mine(hold))) == (409, "lock_lost")
    assert callback.get(status).json() == {"status": "completed"}
    assert LoanLockHistory.objects.get().settled_by == "callback"
    assert refusal(callback.get(URL + "1/status/")) == (400, "invalid_request")


def test_a_hold_taken_or_resumed_over_http_is_not_kept_alive(api, settings):
    settings.LOANLOCKS_TRADES = {"PAY": {"hold_on_failure": True, "keep_alive": 1}}
    api().post(URL, {"loan_id": 1, "trade_code": "PAY"})
    fail(take(2, "PAY", serial_no="S"))
    api("callback", "loanlocks.resume").post(URL + "2/resume/", {"serial_no": "S"})
    assert [locks.holder(loan_id).keep_alive for loan_id in (1, 2)] == [None, None]


BODY = json.dumps({"loan_id": 1, "trade_code": "PLAIN"}).encode()


@pytest.mark.parametrize(("server_reads_chunks", "status"), [(True, 201), (False, 411)])
def test_a_body_with_no_length_is_read_or_refused(api, server_reads_chunks, status):
    environ = {"wsgi.input": io.BytesIO(BODY), "wsgi.input_terminated": server_reads_chunks}
    environ |= {"REQUEST_METHOD": "POST", "PATH_INFO": URL, "CONTENT_TYPE": "application/json"}
    response = api().request(**environ)
    assert response.status_code == status


def test_a_body_with_no_length_is_read_under_asgi(make_user):
    token = Token.objects.create(user=make_user("service", "loanlocks.acquire"))
    headers = {"authorization": f"Token {token}", "content-type": "application/json"}
    headers["host"] = "testserver"
    scope = {"type": "http", "method": "POST", "path": URL, "query_string": b""}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def post():
        link = ApplicationCommunicator(ASGIHandler(), scope)
        await link.send_input({"type": "http.request", "body": BODY[:9], "more_body": True})
        await link.send_input({"type": "http.request", "body": BODY[9:]})
        status = (await link.receive_output(60))["status"]
        await link.wait(60)
        return status

    assert async_to_sync(post)() == 201
