"""Housekeeping in bounded batches: ending timed-out holds, and pruning old history."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.db.models import Q, QuerySet

from . import conf, contention, reads, taking
from .clock import Now
from .models import LoanInvoiceLock, LoanLockHistory

BATCH = 900


def sweep(connection: Connection) -> int:
    overdue = LoanInvoiceLock.objects.using(connection.alias).overdue().order_by("expire_time")
    total = 0
    # Two ranges of one index: our holds, and plain-SQL lockers', which have no expire_time.
    for part in (overdue.filter(expire_time__lte=Now()), overdue.filter(expire_time=None)):
        # A hold that changes hands during a pass shifts the rest, so the pass may miss one.
        while ended := _pass(connection, part):
            total += ended
    return total


def _pass(connection: Connection, overdue: QuerySet) -> int:
    total = passed_over = 0  # pinned by their holders, and left for the next sweep
    while ids := list(overdue.values_list("pk", flat=True)[passed_over : passed_over + BATCH]):
        ended = contention.retry_deadlocks(connection, partial(_expire, connection, ids))
        total += ended
        passed_over += len(ids) - ended
    return total


def _expire(connection: Connection, ids: list[str]) -> int:
    with suppress(contention.Busy), contention.busy_errors(), transaction.atomic(connection.alias):
        return taking.expire(connection, list(reads.pin(connection, ids)))
    return 0


def prune_history(older_than: timedelta) -> int:
    """Delete old history, but for the rows that stop a `once` serial from running again."""
    connection = reads.database()
    once_trades = [code for code in conf.trades() or () if conf.trade(code).once]
    history = LoanLockHistory.objects.using(connection.alias)
    old = history.filter(ended_at__lt=reads.now(connection) - older_than).exclude(
        Q(once=True) | Q(trade_code__in=once_trades), completed=True
    )
    total = last = 0
    while ids := list(old.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)[:BATCH]):
        total += history.filter(pk__in=ids).delete()[0]
        last = ids[-1]
    return total
