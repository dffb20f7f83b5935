"""Pays out, trades and reviews until it is stopped."""

import faulthandler
import os
import signal
import time
import traceback
from contextlib import suppress
from functools import partial

import time_machine
from django.contrib.auth.models import User
from django.db import InterfaceError, OperationalError, connection

from loanlocks import locks
from loanlocks.exceptions import LoanLockError
from reviewlocks.exceptions import LockStoreUnavailable, ReviewLockError
from reviewlocks.store import client
from tests.actors import cut_connection

from . import moments, payouts, reviews, sabotage, trades
from .bank import BankTimeout
from .moments import LOSE_A_REPLY, STOP, dice, note, strikes

HUNG = 20  # seconds in one call, after which it prints its stack and dies


def lose_replies():
    """When asked to, lose the reply to a write after the server has acted on it."""
    run, commit = client.run, connection._commit

    def drop_connection():
        if strikes(LOSE_A_REPLY):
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
        if strikes(LOSE_A_REPLY):
            note("reply lost")
            raise LockStoreUnavailable("The reply was lost.")
        return result

    connection.execute_wrappers.append(execute)
    connection._commit = lambda: (commit(), drop_connection())
    client.run = run_script


def jobs(user, only_settling):
    """Each with its weight."""
    if only_settling:
        return {payouts.take_callback: 5, locks.sweep: 1, partial(time.sleep, 0.1): 1}
    return {
        payouts.disburse: 60,
        payouts.take_callback: 9,
        partial(trades.trade, "REFUND"): 4,
        partial(trades.trade, "REPAY"): 8,
        partial(trades.trade, "INTEREST", many=True): 3,
        trades.force: 3,
        partial(reviews.review, user): 10,
        locks.sweep: 1,
    }


def attempt(job):
    try:
        job()
    except (OperationalError, InterfaceError, LockStoreUnavailable):
        with suppress(OperationalError, InterfaceError):
            connection.close()  # as Django does at the end of a request or task
        time.sleep(0.05)
        return  # an outage is not counted as an operation
    except (LoanLockError, ReviewLockError, BankTimeout):
        pass
    except Exception as error:
        note("surprise", name=type(error).__name__, error=traceback.format_exc())
        connection.close()
    note("operation")


def main(seed, user_id, sabotaged, clock_error=0, only_settling=False):
    dice.seed(seed)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)
    for fault in (STOP, LOSE_A_REPLY):
        signal.signal(fault, lambda number, frame: moments.pending.add(number))
    if clock_error:
        time_machine.travel(time.time() + clock_error).start()
    if sabotaged:
        remove_protection, weak_moment = sabotage.KINDS[sabotaged]
        remove_protection()
        moments.aimed_at.add(weak_moment)
    lose_replies()
    work = jobs(User(pk=user_id, username=f"user{user_id}", is_superuser=True), only_settling)
    parent = os.getppid()
    while os.getppid() == parent:
        signal.alarm(HUNG)
        attempt(*dice.choices(list(work), work.values()))
