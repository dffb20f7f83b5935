"""RemoteQueue against a real HTTP server that behaves, and that does not."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from locksite.demo.private_redis import free_port
from reviewlocks.exceptions import ClaimLost, DecisionRefused, NotReviewable, RemoteUnavailable
from reviewlocks.remote import RemoteQueue
from reviewlocks.store import client
from tests.actors import together, until_blocked
from tests.conftest import signed_in

from .helpers import decisions, hidden_fields


class Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.waiting, self.asked, self.decided = [1, 2, 3], [], []
        self.fault, self.over = None, threading.Event()
        self.after_choosing, self.says, self.longest_url = lambda: None, "", 0

    def handle_error(self, *args):
        """Clients hang up on the slow faults."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = self.server
        query = {k: v[0] for k, v in parse_qs(urlsplit(self.path).query, True).items()}
        service.asked.append(query)
        service.longest_url = max(service.longest_url, len(self.path))
        left_out = [] if service.fault == "stubborn" else query["ids"].split(",")
        free = [n for n in service.waiting if str(n) not in left_out]
        answer = {"code": 404, "msg": "No report"}
        if free:
            answer = {"code": 200, "data": {"id": free[0], "findings": f"<b>Remote {free[0]}</b>"}}
        service.after_choosing()
        if service.fault == "slow":
            service.over.wait(30)
        if service.fault == "dripping headers":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
            while not service.over.wait(0.05):
                self.wfile.write(b"x")
        self.send_response(int(service.fault) if str(service.fault).isdigit() else 200)
        self.end_headers()
        while service.fault == "dripping" and not service.over.wait(0.05):
            self.wfile.write(b" ")
        self.wfile.write((service.says or WRONG.get(service.fault, json.dumps(answer))).encode())

    def do_POST(self):
        service = self.server
        if not service.fault:
            decision = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            service.decided.append(decision)
            with suppress(ValueError):
                service.waiting.remove(decision["id"])
        self.send_response({None: 204, "409": 409, "422": 422}.get(service.fault, 502))
        self.end_headers()
        self.wfile.write(service.says.encode())

    def log_message(self, *args):
        pass


WRONG = {
    "html": "<html>",
    "a list": "[]",
    "no id": '{"code": 200, "data": {"findings": "x"}}',
    "odd id": '{"code": 200, "data": {"id": "1,2"}}',
    "its own error": '{"code": 500, "msg": "Database down"}',
    "an unknown code": '{"code": 1, "msg": "database error"}',
    "huge": " " * 2_000_000,
}


@pytest.fixture
def service():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def queue(define, service):
    def decide(self, report, user, decision, data):
        body = {"id": report["id"], "key": data["idempotency_key"]}
        httpx.post(self.url, json=body).raise_for_status()

    url = f"http://127.0.0.1:{service.server_port}/next?site=north"
    return define(
        "remote", RemoteQueue, url=url, permission="exams.review_examreport", decide=decide
    )


def test_it_asks_past_held_and_skipped_reports_and_decides_with_the_token(
    queue, service, alice, bob
):
    assert queue.claim_next(bob).report_id == 1
    assert queue.claim_next(alice).report_id == queue.claim_next(alice).report_id == 2
    claim = queue.claim_next(alice, previous=2)
    assert service.asked[-1] == {"site": "north", "ids": "1,2", "prevId": "2"}
    assert queue.ids_locked_by_others(bob) == {3}
    queue.submit(3, alice, claim.token, "approve")
    assert service.decided == [{"id": 3, "key": claim.token}]
    for never_offered_or_decided in (1, 3):
        with pytest.raises(NotReviewable):
            queue.claim(never_offered_or_decided, alice)


def test_a_crowd_offered_the_same_report_asks_again(queue, service, make_user):
    service.waiting = list(range(1, 7))
    claims = together(queue.claim_next, [make_user(f"u{n}", is_superuser=True) for n in range(8)])
    assert sorted(claim.report_id for claim in claims if claim) == service.waiting


def test_a_report_decided_while_it_was_being_offered_is_not_served(
    queue, service, alice, bob, other
):
    def bob_decides():
        service.after_choosing = lambda: None
        other.do(lambda: queue.submit(1, bob, queue.claim_next(bob).token, "approve"))

    service.after_choosing = bob_decides
    assert queue.claim_next(alice).report_id == 2
    assert queue.holder(1) is None


def test_a_released_report_is_served_to_the_next_reviewer_at_once(queue, alice, bob):
    queue.release(queue.claim_next(alice).report_id, alice)
    assert queue.claim_next(bob).report_id == 1


def test_redis_losing_a_claim_mid_decision_costs_no_second_decision(
    queue, service, alice, bob, actor
):
    deciding, carry_on = threading.Event(), threading.Event()
    queue.decide = lambda *args: (deciding.set(), carry_on.wait(60), service.waiting.remove(1))
    first = actor().start(queue.submit, 1, alice, queue.claim_next(alice).token, "approve")
    deciding.wait(60)
    client.redis().flushdb()
    second = actor().start(lambda: queue.submit(1, bob, queue.claim_next(bob).token, "approve"))
    until_blocked(second)
    carry_on.set()
    assert first.result() and isinstance(second.exception(), ClaimLost | NotReviewable)
    assert decisions().count() == 1


@pytest.mark.parametrize(
    "fault",
    ["down", "502", "404", "401", "slow", "dripping", "dripping headers", "stubborn", *WRONG],
)
def test_a_failing_service_loses_neither_the_text_nor_the_claim(queue, service, alice, fault):
    browser = signed_in(alice)
    page = browser.post("/review/remote/next/", follow=True)
    assert "&lt;b&gt;Remote 1" in page.text
    form, url = hidden_fields(page) | {"comment": "My words"}, queue.url
    service.fault, queue.request_timeout = fault, 0.3
    if fault == "down":
        queue.url = f"http://127.0.0.1:{free_port()}/"
    service.asked.clear()
    with pytest.raises(RemoteUnavailable):
        queue.claim_next(alice, previous=1)
    assert len(service.asked) <= 3
    for button in ({"action": "skip"}, {"decision": "approve"}):
        page = browser.post("/review/remote/report/1/", form | button)
        assert page.status_code == 503 and "My words" in page.text
    assert not decisions().exists()
    service.fault, queue.url, queue.request_timeout = None, url, 5
    page = browser.post("/review/remote/report/1/", form | {"decision": "approve"}, follow=True)
    assert "Remote 2" in page.text
    assert "Report 2" in browser.get("/review/remote/").text


def test_an_offer_made_during_a_decision_is_not_served_after_redis_is_emptied(
    queue, service, alice, bob, other
):
    deciding, offered, decide = threading.Event(), threading.Event(), queue.decide
    queue.decide = lambda *args: (deciding.set(), offered.wait(60), decide(*args))
    first = other.start(queue.submit, 1, alice, queue.claim_next(alice).token, "approve")
    deciding.wait(60)
    client.redis().flushdb()
    service.after_choosing = lambda: (offered.set(), first.result(60))
    assert queue.claim_next(bob).report_id == 2


def test_the_services_message_is_passed_on(queue, service, alice):
    browser, service.waiting = signed_in(alice), []
    assert "says: No report" in browser.post("/review/remote/next/", follow=True).text
    assert browser.post("/api/review-queues/remote/next/").json()["message"] == "No report"
    service.fault = "an unknown code"
    page = browser.post("/review/remote/next/", follow=True)
    assert page.status_code == 503 and "database error" in page.text


@pytest.mark.parametrize(("status", "next_report"), [("409", 2), ("422", 1)])
def test_a_refused_decision_is_shown_as_one(queue, service, alice, status, next_report):
    browser = signed_in(alice)
    form = hidden_fields(browser.post("/review/remote/next/", follow=True))
    service.fault, service.says = status, '{"msg": "Signed already"}'
    page = browser.post("/review/remote/report/1/", form | {"decision": "approve", "comment": "Hm"})
    assert "refused this decision" in page.text and "Signed already" in page.text
    assert "Hm</textarea>" in page.text and not decisions().exists()
    service.fault, service.says = None, ""
    claim = queue.claim_next(alice)
    assert claim.report_id == next_report
    service.fault = status
    with pytest.raises(DecisionRefused):
        queue.submit(next_report, alice, claim.token, "approve")


def test_many_long_ids_stay_within_a_url_that_servers_accept(queue, service, alice):
    for number in range(370):
        queue.store.skip(f"{number:036}", str(alice.pk), "remote", 60_000)
    service.waiting = [f"{369:036}", f"{368:036}", "free"]
    assert queue.claim_next(alice).report_id == "free"
    assert service.longest_url <= 4000


def test_odd_json_is_shown(queue, service, alice):
    service.says = '{"code": 200, "data": {"id": 1, "a": "x\\ud800", "b": NaN, "c": [1e999]}}'
    browser = signed_in(alice)
    assert "x?" in browser.post("/review/remote/next/", follow=True).text
    content = browser.post("/api/review-queues/remote/next/").json()["claim"]["content"]
    assert content == {"a": "x?", "b": None, "c": [None]}


def test_a_socks_proxy_is_bypassed_as_asked_or_else_named(queue, alice, bob, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert queue.claim_next(alice).report_id == 1
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(RemoteUnavailable):
        queue.claim_next(bob)


def test_a_remote_report_is_handed_over_and_its_decision_undone(define, service, queue, alice, bob):
    def revert(self, report, user, event):
        service.waiting.insert(0, report["id"])

    queue = define("undoable", type(queue), revert=revert)
    queue.hand_over(1, alice, queue.claim_next(alice).token, to=bob)
    claim = queue.claim_next(bob)
    claim = queue.undo(queue.submit(1, bob, claim.token, "approve"), bob)
    assert service.waiting == [1, 2, 3] and "Remote 1" in claim.report["findings"]
    queue.submit(1, bob, claim.token, "reject", {"comment": "No"})
    assert decisions().get().decision == "reject"
