"""Housekeeping, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

from django.db.models import Q, QuerySet

from .. import signals, trades
from ..models import ApiAnswer, LoanInvoiceLock, LoanLockHistory
from . import amend, reads, release, statements, states
from .backends import Backend
from .statements import Condition

BATCH = 900
# Ids are read many batches at a time, because finding even a few can mean a look at every hold.
PAGE = 50 * BATCH
ANSWERS_LAST = timedelta(days=1)
NO_WORD = "The hold timed out with no word of how its trade went."


def sweep(db: Backend) -> int:
    """Do to each hold what its time asks for, and return how many were ended."""
    ended = _for_each_batch(db, states.takeable, release.expire)
    _for_each_batch(db, states.unseen, _start_timing)
    _for_each_batch(db, states.newly_abandoned, _announce)
    old = reads.now(db) - ANSWERS_LAST
    _delete(ApiAnswer.objects.using(db.alias).filter(created_at__lt=old))
    return ended


def due_to_reconcile(db: Backend) -> list[str]:
    return db.run(lambda: list(_held(db, states.due_to_reconcile)))


def _start_timing(db: Backend, ids: Sequence[str]) -> Sequence[object]:
    return amend.update(db, ids, states.unseen, statements.seen)


def _announce(db: Backend, ids: Sequence[str]) -> Sequence[object]:
    with db.transaction():
        holds = reads.pin_holds(db, ids, states.newly_abandoned)
        signals.kept(db, holds.values, NO_WORD)
        return amend.update_pinned(db, list(holds), statements.abandoned)


def _held(db: Backend, condition: Condition) -> QuerySet:
    rows = LoanInvoiceLock.objects.using(db.alias).held().filter(condition())
    return rows.order_by("expire_time").values_list("pk", flat=True)  # as the index has them


def _for_each_batch(
    db: Backend, condition: Condition, act: Callable[[Backend, list[str]], Sequence[object]]
) -> int:
    """Act on the holds that meet the condition, after which they must not. Returns how many."""

    def page(start: int) -> list[str]:
        return list(_held(db, condition)[start : start + PAGE])

    def one_pass() -> Iterator[int]:
        passed_over = 0  # pinned by their holders, and left for the next sweep
        while ids := db.run(partial(page, passed_over)):
            batches = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
            done = sum(len(db.run(partial(act, db, batch))) for batch in batches)
            passed_over += len(ids) - done
            yield done

    total = 0
    # A hold that changes hands during a pass shifts the rest, so the pass may miss one.
    while done := sum(one_pass()):
        total += done
    return total


def prune_history(db: Backend, older_than: timedelta) -> int:
    once_trades = [code for code, trade in (trades.configured() or {}).items() if trade.get("once")]
    old = LoanLockHistory.objects.using(db.alias).filter(ended_at__lt=reads.now(db) - older_than)
    relied_on = (Q(once=True) | Q(trade_code__in=once_trades)) & Q(completed=True, superseded=False)
    return _delete(old.exclude(relied_on))


def _delete(rows: QuerySet) -> int:
    total, keys = 0, rows.order_by("pk").values_list("pk", flat=True)
    page = list(keys[:BATCH])
    while page:
        total += rows.filter(pk__in=page).delete()[0]
        page = list(keys.filter(pk__gt=page[-1])[:BATCH])
    return total
