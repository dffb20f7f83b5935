"""Trades and reviews until it is stopped, and writes down what it was told.

SIGUSR2 makes it stop itself at one of its next delicate moments. SIGUSR1 makes it lose the reply
to one of its next writes, after the server has acted.
"""

import faulthandler
import json
import os
import random
import signal
import time
import traceback
from contextlib import suppress

import time_machine
from django.contrib.auth.models import User
from django.db import InterfaceError, OperationalError, connection, transaction

from loanlocks import locks
from loanlocks.exceptions import LoanLockError
from loanlocks.models import LoanInvoiceLock
from reviewlocks import queues
from reviewlocks.exceptions import LockStoreUnavailable, ReviewLockError
from reviewlocks.store import client
from tests.actors import cut_connection

from . import sabotage
from .models import Entry, Report, Verdict

LOANS = [f"L{number}" for number in range(12)]
HUNG = 20  # seconds in one call, after which it prints its stack and dies
dice = random.Random()
pending = set()
aimed_at = set()


class BankTimeout(Exception):
    pass


def note(kind, **facts):
    os.write(1, (json.dumps({"kind": kind, "at": time.monotonic(), **facts}) + "\n").encode())


def strikes(fault):
    if fault in pending and dice.random() < 0.3:
        pending.discard(fault)
        return True
    return False


def delicate_moment(name):
    if (not aimed_at or name in aimed_at) and strikes(signal.SIGUSR2):
        os.kill(os.getpid(), signal.SIGSTOP)
        pending.discard(signal.SIGUSR2)  # asked again while it was stopping


def post(held, guard):
    """Read, then write what was read plus one: only the lock stops a lost update."""
    numbers = {}
    for lock in held:
        last = Entry.objects.filter(loan=lock.loan_id).order_by("-pk").first()
        numbers[lock.loan_id] = last.number + 1 if last else 1
    delicate_moment("before the guard")
    with guard.guard():
        delicate_moment("in the guard")
        rows = dict(
            LoanInvoiceLock.objects.filter(pk__in=numbers).values_list("pk", "lock_version")
        )
        Entry.objects.bulk_create(
            Entry(
                loan=lock.loan_id,
                trade=lock.trade_code,
                serial=lock.serial_no,
                version=lock.version,
                version_in_row=rows[lock.loan_id],
                number=numbers[lock.loan_id],
            )
            for lock in held
        )
        if dice.random() < 0.7:
            guard.release()
    note("posted", holds=[(lock.loan_id, lock.version) for lock in held])
    delicate_moment("after the guard")


def trade(code, many=False):
    # Serials repeat for a while, as redelivered tasks' do, and new loans keep arriving.
    tick = int(time.monotonic() * 5)
    serial = f"{code}-{tick}-{dice.randrange(3)}"
    ids = dice.sample([*LOANS, f"N{tick}"], 4 if many else 1)
    began, terms = time.monotonic(), {"trade_code": code, "serial_no": serial}
    if many:
        handle = locks.acquire_many(ids, skip_held=dice.random() < 0.7, **terms)
    else:
        handle = locks.acquire(ids[0], wait=dice.choice([0, 0.02]), **terms)
    held = list(handle) if many else [handle]
    holds = [(lock.loan_id, lock.version) for lock in held]
    note("granted", began=began, serial=serial, holds=holds)
    with handle:
        if dice.random() < 0.01:
            raise BankTimeout
        if dice.random() < 0.2:
            handle.renew()
        post(held, handle)
    note("completed", holds=holds)


def force():
    """Staff free a hold, whether or not its holder is alive, and say truly if it posted."""
    rows = LoanInvoiceLock.objects
    held = rows.needing_attention() if dice.random() < 0.8 else rows.held()
    for loan in held.order_by("?").values_list("pk", flat=True)[:1]:
        with transaction.atomic():
            for row in rows.select_for_update(skip_locked=True).filter(pk=loan):
                posted = Entry.objects.filter(loan=loan, version=row.lock_version).exists()
                locks.force_release(
                    loan, version=row.lock_version, by="staff", reason="test", completed=posted
                )


@queues.register("faults")
class Queue(queues.ModelQueue):
    model = Report
    timeout = 0.5

    def get_queryset(self, user):
        return Report.objects.filter(done=False)

    def decide(self, report, user, decision, data):
        delicate_moment("in the decision")
        Verdict.objects.create(report=report.pk)
        Report.objects.filter(pk=report.pk).update(done=True)


def review(user):
    queue = queues.get("faults")
    claim = queue.claim_next(user)
    if claim is None:
        Report.objects.bulk_create(Report() for _ in range(5))
        return
    delicate_moment("before the decision")
    if (choice := dice.random()) < 0.1:
        queue.claim_next(user, previous=claim.report_id)
    elif choice < 0.2:
        for other in queue.ids_locked_by_others(user):
            if holder := queue.holder(other):
                queue.force_release(other, token=holder.token, by=user, reason="test")
    else:
        queue.submit(claim.report_id, user, claim.token, "approve")
        note("decided", report=claim.report_id)


def lose_replies():
    run, commit = client.run, connection._commit

    def drop_connection():
        if strikes(signal.SIGUSR1):
            note("reply lost")
            cut_connection()
            with connection.wrap_database_errors:
                raise connection.Database.OperationalError("The reply was lost.")

    def execute(send, sql, *args):
        result = send(sql, *args)
        if not sql.startswith("SELECT"):
            drop_connection()
        return result

    def run_script(*args):
        result = run(*args)
        if strikes(signal.SIGUSR1):
            note("reply lost")
            raise LockStoreUnavailable("The reply was lost.")
        return result

    connection.execute_wrappers.append(execute)
    connection._commit = lambda: (commit(), drop_connection())
    client.run = run_script


def main(seed, user_id, clock_error, sabotaged):
    dice.seed(seed)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)
    for fault in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(fault, lambda number, frame: pending.add(number))
    if clock_error:
        time_machine.travel(time.time() + clock_error).start()
    if sabotaged:
        remove_protection, weak_moment = sabotage.KINDS[sabotaged]
        remove_protection()
        aimed_at.add(weak_moment)
    lose_replies()
    user = User(pk=user_id, username=f"user{user_id}", is_superuser=True)
    work = [
        *[lambda: trade("DISBURSE")] * 4,
        *[lambda: trade("REPAY")] * 6,
        *[lambda: trade("INTEREST", many=True)] * 2,
        *[lambda: review(user)] * 4,
        *[force] * 2,
        locks.sweep,
    ]
    parent = os.getppid()
    while os.getppid() == parent:
        signal.alarm(HUNG)
        try:
            dice.choice(work)()
        except (OperationalError, InterfaceError, LockStoreUnavailable):
            with suppress(OperationalError, InterfaceError):
                connection.close()  # as Django does at the end of a request or task
            time.sleep(0.05)
            continue  # an outage is not counted as an operation
        except (LoanLockError, ReviewLockError, BankTimeout):
            pass
        except Exception:
            note("surprise", error=traceback.format_exc())
            connection.close()
        note("operation")
