"""Loan locks beside the peers. Each cycle takes and releases one lock, and says if it got it."""

import itertools
import multiprocessing
import random
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial

from db_mutex import DBMutexError
from db_mutex.db_mutex import db_mutex
from django.db import IntegrityError, OperationalError, connection, connections
from lockmgr.lockmgr import Locked, LockMgr

from loanlocks import locks
from loanlocks.exceptions import LockHeld

from . import classic
from .models import ClassicLock
from .timing import LIMIT, OURS, compare, rate

Cycle = Callable[[str], bool]


def ours(loan_id: str) -> bool:
    try:
        with locks.acquire(loan_id, trade_code="TRANSFER"):
            return True
    except LockHeld:
        return False


def ours_once(loan_id: str) -> bool:
    with locks.acquire(loan_id, trade_code="REPAY", serial_no=uuid.uuid4()):
        return True


def mutex(loan_id: str) -> bool:
    try:
        with db_mutex(loan_id):
            return True
    except (DBMutexError, OperationalError):  # racing inserts deadlock on MariaDB
        return False


def manager(loan_id: str) -> bool:
    try:
        with LockMgr(loan_id):
            return True
    except (Locked, IntegrityError, OperationalError):
        return False


def by_hand(loan_id: str) -> bool:
    serial = uuid.uuid4().hex
    return classic.lock(loan_id, serial) and classic.unlock(loan_id, serial)


def bare(loan_id: str) -> bool:
    with connection.cursor() as cursor:
        for status in "10":
            cursor.execute(
                "UPDATE benchmarks_classiclock SET lock_status = %s, "
                "lock_version = lock_version + 1 WHERE loan_id = %s",
                [status, loan_id],
            )
    return True


CYCLES: dict[str, Cycle] = {
    OURS: ours,
    "django-db-mutex": mutex,
    "django-lockmgr": manager,
    "classic recipe (our baseline)": by_hand,
}


def alone(cycle: Cycle, ids: Iterator[str]) -> float:
    return rate(lambda: cycle(next(ids)))


def _contend(job: tuple[Cycle, float, float]) -> int:
    cycle, start, end = job
    connection.ensure_connection()
    time.sleep(max(0, start - time.time()))
    done = 0
    while time.time() < end:
        done += cycle(f"LN-{random.randrange(4)}")
    return done


def batch(ids: list[str]) -> float:
    start = time.perf_counter()
    locks.acquire_many(ids, trade_code="TRANSFER").release()
    return len(ids) / (time.perf_counter() - start)


def main() -> None:
    known = [f"LN-{number}" for number in range(20_000)]
    batch(known)
    ClassicLock.objects.bulk_create(ClassicLock(loan_id=loan_id) for loan_id in known)
    again = itertools.cycle(random.Random(1).sample(known, len(known)))
    usual = {name: partial(alone, cycle, again) for name, cycle in CYCLES.items()}
    compare("acquire + release", usual | {LIMIT: partial(alone, bare, again)}, "1.5x")

    once = usual | {OURS: partial(alone, ours_once, again)}
    compare("The same for a `once` trade, which the peers do not have", once, "none")

    new = (f"NEW-{number}" for number in itertools.count())
    first = {name: partial(alone, cycle, new) for name, cycle in CYCLES.items()}
    compare("A loan's first lock", first, "1.5x")

    connections.close_all()
    with multiprocessing.get_context("fork").Pool(8) as pool:

        def contended(cycle: Cycle) -> float:
            start = time.time() + 0.1
            return sum(pool.map(_contend, [(cycle, start, start + 1)] * 8, 1))

        racing = {name: partial(contended, cycle) for name, cycle in CYCLES.items()}
        compare("8 processes on 4 loans, granted cycles", racing, "1.5x", rounds=5)

    batches = usual | {OURS: partial(batch, known)}
    compare("acquire_many + release of 20,000; peers in a loop", batches, "25x", rounds=5)
