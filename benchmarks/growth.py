"""Time and memory at 100,000 rows in every table, and then at 1,000,000."""

import multiprocessing
import random
import re
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path
from statistics import median
from typing import Any

import django
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from loanlocks import locks
from locksite.lending import interest
from reviewlocks import queues

from . import data
from .timing import rate, sql

SIZES = (100_000, 1_000_000)
USERS = "/admin/auth/user/"
LISTS = [
    USERS,
    "/admin/loanlocks/loaninvoicelock/",
    "/admin/loanlocks/loaninvoicelock/?state=all",
    "/admin/loanlocks/loanlockhistory/",
    "/admin/reviewlocks/reviewlock/",
    "/admin/reviewlocks/reviewevent/",
    "/admin/exams/examreport/",
    "/admin/lending/loan/",
    "/review/exams/",
    "/review/board/",
    "/review/board/?days=30",
]


def browser() -> Client:
    client = Client(SERVER_NAME="localhost")
    client.force_login(
        User.objects.get(username="boss"), "django.contrib.auth.backends.ModelBackend"
    )
    return client


def get(client: Client, address: str) -> Any:
    response = client.get(address)
    assert response.status_code == 200, address
    return response


def times(size: int, reviewer: Any) -> dict[str, tuple[float, int]]:
    """Milliseconds and SQL queries for each piece of work."""
    queue, client = queues.get("exams"), browser()
    claim = queue.claim_next(User.objects.get(username="boss"))
    page, beat = f"/review/exams/report/{claim.report_id}/", {"page": "p", "token": claim.token}
    work: dict[str, Callable[[], Any]] = {
        "acquire + release": lambda: locks.acquire(
            random.randint(100, size), trade_code="TRANSFER"
        ).release(),
        "idle sweep": locks.sweep,
        "claim_next + release": lambda: queue.release(
            queue.claim_next(reviewer).report_id, reviewer
        ),
        "review page": lambda: get(client, page),
        "heartbeat": lambda: client.post(page + "heartbeat/", beat).json()["token"],
    }
    work |= {address: lambda address=address: get(client, address) for address in LISTS}
    rounds = [{name: 1000 / rate(call, 0.2) for name, call in work.items()} for _ in range(5)]
    found = {}
    for name, call in work.items():
        with CaptureQueriesContext(connection) as queries:
            call()
        found[name] = (median(each[name] for each in rounds), len(queries))
    return found


def long_job(name: str, size: int) -> str:
    """Runs in a new process, to learn its peak memory."""
    start = time.perf_counter()
    if name == "nightly interest":
        day = date(2026, 1, 1 + SIZES.index(size))
        rows = sum(interest.accrue(chunk, day).done for chunk in interest.chunks())
    elif name == "sweep":
        rows = locks.sweep()
    else:
        client = browser()
        everything = {"action": "export_csv", "select_across": 1, "_selected_action": 1, "index": 0}
        response = (
            client.post("/admin/reviewlocks/reviewevent/", everything)
            if name == "events CSV"
            else client.get("/admin/loanlocks/loanlockhistory/export/?trade=REPAY")
        )
        rows = sum(part.count(b"\n") for part in response.streaming_content) - 1
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    seconds = time.perf_counter() - start
    return f"  {name:<18}{rows:>10,} rows {seconds:6.1f} s {int(peak) // 1024:4} MB"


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
        for name in ("history CSV", "events CSV", "nightly interest", "sweep"):
            if name == "sweep":
                sql(
                    "UPDATE asset_loan_invoice_lock_info SET lock_status = '1', keep = FALSE, "
                    "terms_version = lock_version, expire_time = NOW() - INTERVAL '1 hour'"
                )
            with multiprocessing.get_context("spawn").Pool(1, django.setup) as pool:
                print(pool.apply(long_job, (name, size)), flush=True)
    small, large = results
    print(f"\n{'ms and queries':<46}{'100,000':>13}{'1,000,000':>13}  growth  of user list")
    for name, (ms, queries) in large.items():
        share = f"{ms / large[USERS][0]:9.2f}x" if name in LISTS else ""
        before = f"{small[name][0]:9.2f} {small[name][1]:3}"
        print(f"{name:<46}{before}{ms:9.2f} {queries:3}{ms / small[name][0]:7.2f}x{share}")
