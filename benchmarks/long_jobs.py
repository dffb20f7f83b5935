"""Work that takes seconds. Each job runs in a new process, to learn its peak memory."""

import multiprocessing
import re
import time
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import django
from django.db import connection

from loanlocks import locks
from loanlocks.models import LoanInvoiceLock
from locksite.lending import interest

from . import data
from .models import Entry
from .timing import QueryCounter, sql

Job = Callable[[int], int]  # from the size of the tables to the number of rows that it did
ALL_DAYS = "?first=2020-01-01"


def export(address: str, size: int) -> int:
    response = data.browser().get(address)
    assert response.status_code == 200, address
    assert sum(map(len, response.streaming_content)) > size
    return size


def nightly_interest(size: int) -> int:
    day = date(2026, 1, len(str(size)))
    return sum(interest.accrue(chunk, day).done for chunk in interest.chunks())


def sweep_overdue(size: int) -> int:
    return locks.sweep()


def post(lock: locks.Lock) -> None:
    """The benchmark trades' `reconcile`."""
    with lock.complete():
        Entry.objects.create(loan_id=1)


def sweep_to_reconcile(size: int) -> int:
    before = Entry.objects.count()
    locks.sweep()
    return Entry.objects.count() - before


JOBS: dict[str, Job] = {
    "history CSV": partial(export, "/admin/loanlocks/loanlockhistory/export/?trade=REPAY"),
    "history XLSX": partial(export, "/admin/loanlocks/loanlockhistory/export-xlsx/?trade=REPAY"),
    "events CSV": partial(export, "/review/board/events.csv" + ALL_DAYS),
    "events XLSX": partial(export, "/review/board/events.xlsx" + ALL_DAYS),
    "nightly interest": nightly_interest,
    "reconciling sweep": sweep_to_reconcile,
    "sweep of overdue": sweep_overdue,
}


def run_all(size: int) -> None:
    for name in JOBS:
        if name == "reconciling sweep":
            ids = [f"broken-{size}-{n}" for n in range(size // 100)]
            locks.acquire_many(ids, trade_code="PAYOUT", timeout=0.001)
        elif name == "sweep of overdue":
            sql(
                "UPDATE asset_loan_invoice_lock_info SET lock_status = '1', keep = FALSE, "
                "terms_version = lock_version, expire_time = NOW() - INTERVAL '1 hour'"
            )
        with multiprocessing.get_context("spawn").Pool(1, django.setup) as pool:
            print(pool.apply(_timed, (name, size)), flush=True)
    keep_alive(size // 1000)


def _timed(name: str, size: int) -> str:
    start = time.perf_counter()
    with connection.execute_wrapper(queries := QueryCounter()):
        rows = JOBS[name](size)
    seconds = time.perf_counter() - start
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024
    return f"  {name:<18}{rows:>10,} rows {seconds:6.1f} s {queries.count:>7,} queries {peak:4} MB"


def keep_alive(count: int, seconds: int = 15) -> None:
    """What it costs a process to keep that many separate holds alive, renewing each second."""
    held = [locks.acquire(f"alive-{n}", trade_code="ALIVE") for n in range(count)]
    start = time.process_time()
    time.sleep(seconds)
    share = (time.process_time() - start) / seconds
    lapsed = LoanInvoiceLock.objects.overdue().count()
    print(f"  {'kept alive':<18}{count:>10,} holds {share:.1%} of a core, {lapsed} lapsed")
    for lock in held:
        lock.release()
