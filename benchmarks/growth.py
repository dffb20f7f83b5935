"""Time and memory at 100,000 rows in every table, and then at 1,000,000."""

import random
import uuid
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from rest_framework.authtoken.models import Token

from loanlocks import locks
from reviewlocks import queues

from . import data, long_jobs
from .timing import QueryCounter, rate, sql

Work = dict[str, Callable[[], Any]]

SIZES = (100_000, 1_000_000)
USERS = "/admin/auth/user/"
LISTS = [
    USERS,
    "/admin/loanlocks/loaninvoicelock/",
    "/admin/loanlocks/loaninvoicelock/?state=all",
    "/admin/loanlocks/loaninvoicelock/5/change/",
    "/admin/loanlocks/loanlockhistory/",
    "/admin/reviewlocks/reviewlock/",
    "/admin/reviewlocks/reviewevent/",
    "/admin/exams/examreport/",
    "/admin/lending/loan/",
    "/",
    "/review/exams/",
    "/review/exams/?modality=MR",
    "/review/board/",
    "/review/board/?days=30",
    "/review/board/story/?report=25",
]


def get(client: Client, address: str) -> Any:
    response = client.get(address)
    assert response.status_code == 200, address
    return response


def loan_work(size: int, client: Client) -> Work:
    token = Token.objects.get_or_create(user=User.objects.get(username="boss"))[0]
    api = Client(SERVER_NAME="localhost", headers={"Authorization": f"Token {token.key}"})

    def any_loan() -> int:
        return random.randint(100, size)

    def new_payout(**options: Any) -> locks.Lock:
        return locks.acquire(uuid.uuid4(), trade_code="PAYOUT", **options)

    def with_a_callback() -> None:
        lock = new_payout()
        lock.hand_off()
        long_jobs.post(locks.resume(lock.loan_id, serial_no="once", version=lock.version))

    def reconcile_now() -> None:
        lock = new_payout(timeout=0.001)
        address = "/admin/loanlocks/loaninvoicelock/reconcile/"
        client.post(address, {"hold": f"{lock.version}:{lock.loan_id}"})
        del client.cookies["messages"]
        assert locks.holder(lock.loan_id) is None

    def post(path: str, **body: Any) -> Any:
        key = {"Idempotency-Key": uuid.uuid4().hex}
        response = api.post(f"/api/loan-locks/{path}", body, "application/json", headers=key)
        assert response.status_code < 300, response.content
        return response

    def over_http() -> None:
        hold = post("", loan_id=uuid.uuid4().hex, trade_code="PAYOUT").json()
        post(f"{hold['loan_id']}/release/", serial_no="once", version=hold["version"])

    return {
        "acquire + release": lambda: locks.acquire(any_loan(), trade_code="TRANSFER").release(),
        "payout": lambda: long_jobs.post(new_payout()),
        "payout with a callback": with_a_callback,
        "payout broken off, and Reconcile now": reconcile_now,
        "payout over HTTP": over_http,
        "status": lambda: locks.status(any_loan(), trade_code="REPAY", serial_no="S"),
        "idle sweep": locks.sweep,
    }


def review_work(size: int, client: Client, reviewer: Any) -> Work:
    queue = queues.get("exams")
    claim = queue.claim_next(User.objects.get(username="boss"))
    page, beat = f"/review/exams/report/{claim.report_id}/", {"page": "p", "token": claim.token}

    def next_and_release(**filters: str) -> None:
        queue.release(queue.claim_next(reviewer, filters=filters).report_id, reviewer)

    def decide_and_undo() -> None:
        claim = queue.claim(random.randint(1, size // 100) * 50 - 1, reviewer)
        event = queue.submit(claim.report_id, reviewer, claim.token, "approve")
        queue.release(queue.undo(event, reviewer).report_id, reviewer)

    return {
        "claim_next + release": next_and_release,
        "the same, filtered": partial(next_and_release, modality="MR"),
        "claim, decide, undo, release": decide_and_undo,
        "history": lambda: queue.history(random.randint(1, size)),
        "review page": lambda: get(client, page),
        "heartbeat": lambda: client.post(page + "heartbeat/", beat).json()["token"],
    }


def times(size: int, reviewer: Any) -> dict[str, tuple[float, int]]:
    """Milliseconds and SQL queries for each piece of work."""
    client = data.browser()
    work = loan_work(size, client) | review_work(size, client, reviewer)
    work |= {address: partial(get, client, address) for address in LISTS}
    rounds = [{name: 1000 / rate(call, 0.2) for name, call in work.items()} for _ in range(5)]
    found = {}
    for name, call in work.items():
        with connection.execute_wrapper(queries := QueryCounter()):
            call()
        found[name] = (median(each[name] for each in rounds), queries.count)
    return found


def main() -> None:
    reviewer, *others = data.reviewers(100)
    User.objects.create_superuser("boss")
    results = []
    for start, size in zip((0, *SIZES), SIZES, strict=False):
        for fill in (data.reports, data.locks_and_history, data.events, data.loans):
            fill(start, size)
        sql("VACUUM ANALYZE", "CHECKPOINT")
        for user in others[:50]:
            queues.get("exams").claim_next(user)
        with locks.acquire_many(range(1, 100), trade_code="TRANSFER"):
            results.append(times(size, reviewer))
        print(f"\nAt {size:,} rows")
        long_jobs.run_all(size)
    small, large = results
    print(f"\n{'ms and queries':<46}{'100,000':>13}{'1,000,000':>13}  growth  of user list")
    for name, (ms, queries) in large.items():
        share = f"{ms / large[USERS][0]:9.2f}x" if name in LISTS else ""
        before = f"{small[name][0]:9.2f} {small[name][1]:3}"
        print(f"{name:<46}{before}{ms:9.2f} {queries:3}{ms / small[name][0]:7.2f}x{share}")
