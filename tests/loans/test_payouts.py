"""The guide's recipe under real Celery workers and beat, with a bank on loopback."""

import json
import os
import signal
import threading
from collections import Counter as Tally
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connections

from loanlocks import locks
from loanlocks.models import LoanInvoiceLock, LoanLockHistory
from locksite.celery import app
from tests.actors import environment, process, together, worker
from tests.servers import eventually
from tests.testapp.models import Counter

from .helpers import let_time_pass
from .lender.trades import bank_has_paid

pytestmark = pytest.mark.real_redis


class Bank(BaseHTTPRequestHandler):
    """Pays once for each key. At a point that a loan's script names, it does that, once."""

    def do_POST(self):
        bank, call = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if call["point"] == "pay":
            bank.payments.setdefault(call["key"], call)
        action = bank.script.pop((call["loan_id"], call["point"]), None)
        answer = action(call) if action else None
        if call["point"] == "pay":
            answer = bank.answer
        bank.seen.append((call["loan_id"], call["point"]))
        connections.close_all()
        with suppress(OSError):  # the caller may be dead
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def bank(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
        server.payments, server.script, server.seen, server.answer = {}, {}, [], "paid"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "DJANGO_SETTINGS_MODULE": "tests.loans.lender.settings",
            "BANK_URL": f"http://127.0.0.1:{server.server_port}/",
        }
        beat = ["-m", "celery", "--app=locksite.celery", "beat", f"--schedule={tmp_path}/beat"]
        with worker(**env), process(*beat, env=environment(**env)):
            yield server
        server.shutdown()


def submit_twice(loan_ids):
    for loan_id in [*loan_ids, *loan_ids]:
        app.send_task("disburse", [loan_id])


def assert_each_is_paid_and_posted_once(bank, loan_ids):
    eventually(lambda: Tally(bank.seen) >= Tally([(n, "the end") for n in loan_ids] * 2), 120)
    eventually(lambda: not LoanInvoiceLock.objects.held().exists(), 120)
    assert not bank.script
    assert sorted(call["loan_id"] for call in bank.payments.values()) == loan_ids
    assert sorted(Counter.objects.values_list("value", flat=True)) == loan_ids
    history = LoanLockHistory.objects.values_list("loan_id", "outcome")
    assert sorted(history) == [(str(loan_id), "completed") for loan_id in loan_ids]


def kill_the_caller(call):
    os.kill(call["pid"], signal.SIGKILL)


def test_a_worker_may_be_killed_at_any_line_or_retry_inside_its_with(bank):
    points = ["before the bank", "pay", "after the bank", "inside complete"]
    bank.script.update(dict.fromkeys(enumerate(points, 1), kill_the_caller))
    bank.script[5, "before the bank"] = lambda call: "retry"
    submit_twice([1, 2, 3, 4, 5, 6])
    assert_each_is_paid_and_posted_once(bank, [1, 2, 3, 4, 5, 6])
    settled = LoanLockHistory.objects.filter(settled_by="the sweep")
    assert sorted(settled.values_list("loan_id", flat=True)) == ["1", "2", "3", "4", "5"]


def test_a_bank_may_call_back_early_late_and_twice(bank):
    early, twice, late, killed_in_call, killed_waiting = loan_ids = [1, 2, 3, 4, 5]

    def call_back(loan_id):
        (payment,) = (call for call in bank.payments.values() if call["loan_id"] == loan_id)
        return bank_has_paid(loan_id, **payment["reference"])

    bank.answer = "accepted"
    bank.script[early, "pay"] = lambda call: call_back(early)
    bank.script[killed_in_call, "pay"] = bank.script[killed_waiting, "handed off"] = kill_the_caller
    submit_twice(loan_ids)
    eventually(lambda: LoanInvoiceLock.objects.waiting().count() == 4, 120)
    assert [posting.value for posting in Counter.objects.all()] == [early]

    # Once its callback is overdue, the sweep asks the bank again under the same key.
    let_time_pass(loan_id=str(late))
    eventually(lambda: (hold := locks.holder(late)).reconcile_tries and hold.waiting, 120)

    assert "completed" in together(call_back, [twice, twice])
    for loan_id in loan_ids * 2:
        assert call_back(loan_id) == "completed"
    assert_each_is_paid_and_posted_once(bank, loan_ids)
