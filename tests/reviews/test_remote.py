"""RemoteQueue against a real HTTP server that behaves, and that does not."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from locksite.demo.private_redis import free_port
from reviewlocks.exceptions import ClaimLost, NotReviewable, RemoteUnavailable
from reviewlocks.models import ReviewEvent
from reviewlocks.remote import RemoteQueue
from reviewlocks.store import client
from tests.actors import together, until_blocked
from tests.conftest import signed_in

from .helpers import hidden_fields


class Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.waiting, self.asked, self.decided = [1, 2, 3], [], []
        self.fault, self.over = None, threading.Event()
        self.after_choosing = lambda: None

    def handle_error(self, *args):
        """Clients hang up on the slow faults."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = self.server
        query = {k: v[0] for k, v in parse_qs(urlsplit(self.path).query, True).items()}
        service.asked.append(query)
        left_out = [] if service.fault == "stubborn" else query["ids"].split(",")
        free = [n for n in service.waiting if str(n) not in left_out]
        answer = {"code": 404, "msg": "No report"}
        if free:
            answer = {"code": 200, "data": {"id": free[0], "findings": f"<b>Remote {free[0]}</b>"}}
        service.after_choosing()
        if service.fault == "slow":
            service.over.wait(30)
        self.send_response(502 if service.fault == "502" else 200)
        self.end_headers()
        while service.fault == "dripping" and not service.over.wait(0.05):
            self.wfile.write(b" ")
        self.wfile.write(WRONG.get(service.fault, json.dumps(answer)).encode())

    def do_POST(self):
        service = self.server
        if not service.fault:
            decision = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            service.decided.append(decision)
            with suppress(ValueError):
                service.waiting.remove(decision["id"])
        self.send_response(502 if service.fault else 204)
        self.end_headers()

    def log_message(self, *args):
        pass


WRONG = {
    "html": "<html>",
    "a list": "[]",
    "no id": '{"code": 200, "data": {"findings": "x"}}',
    "odd id": '{"code": 200, "data": {"id": "1,2"}}',
    "its own error": '{"code": 500, "msg": "Database down"}',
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


def test_redis_losing_a_claim_mid_decision_costs_no_second_decision(queue, alice, bob, actor):
    deciding, carry_on = threading.Event(), threading.Event()
    queue.decide = lambda *args: (deciding.set(), carry_on.wait(60))
    first = actor().start(queue.submit, 1, alice, queue.claim_next(alice).token, "approve")
    deciding.wait(60)
    client.redis().flushdb()
    second = actor().start(queue.submit, 1, bob, queue.claim_next(bob).token, "approve")
    until_blocked(second)
    carry_on.set()
    assert first.result() and isinstance(second.exception(), ClaimLost | NotReviewable)
    assert ReviewEvent.objects.count() == 1


@pytest.mark.parametrize("fault", ["down", "502", "slow", "dripping", "stubborn", *WRONG])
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
    assert not ReviewEvent.objects.exists()
    service.fault, queue.url, queue.request_timeout = None, url, 5
    page = browser.post("/review/remote/report/1/", form | {"decision": "approve"}, follow=True)
    assert "Remote 2" in page.text
    assert "Report 2" in browser.get("/review/remote/").text
