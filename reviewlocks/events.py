"""Writes and reads ReviewEvent."""

import logging
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from django.db import IntegrityError, OperationalError, router, transaction
from django.db.models import Case, Max, Q, QuerySet, Value, When

from . import people, transactions
from .models import ReviewEvent
from .signals import event_recorded

logger = logging.getLogger("reviewlocks")
Kind = ReviewEvent.Kind

NUMBERED_AT_ONCE = 300


def database() -> str:
    return router.db_for_write(ReviewEvent)


def current() -> QuerySet[ReviewEvent]:
    """Not from a replica, which may not have the last decision yet."""
    return ReviewEvent.objects.using(database())


def record(kind: str, by: Any, holder: str, **fields: Any) -> ReviewEvent:
    event = ReviewEvent(
        kind=kind, user_id=getattr(by, "pk", None), user_name=people.name(by), **fields
    )
    using = database()
    event.save(force_insert=True, using=using)
    transaction.on_commit(partial(_announce, event, holder), using)
    return event


def _announce(event: ReviewEvent, holder: str) -> None:
    level = logging.DEBUG if event.kind in (Kind.OPENED, Kind.RELEASED) else logging.INFO
    outcome = event.decision if event.kind == Kind.DECISION else event.kind
    text = "queue=%s report=%r holder=%r: %s"
    logger.log(level, text, event.queue, event.report_id, holder, outcome)
    event_recorded.send_robust(ReviewEvent, event=event)


def of_report(
    subject: str, queues: Collection[str], key: str, kinds: Sequence[str] = ()
) -> list[ReviewEvent]:
    """Oldest first."""
    found = current().filter(Q(subject=subject) | Q(subject="", queue__in=queues), report_id=key)
    found = found.filter(kind__in=kinds) if kinds else found
    # Compared again, because MySQL's collations ignore letter case.
    return [event for event in found.order_by("pk") if event.report_id == key]


def has_decided(token: str) -> bool:
    return current().filter(token=token, kind=Kind.DECISION).exists()


def number_new_events() -> bool:
    """Give committed events their places in the feed. Returns whether any may still have none.

    Each batch starts right after the last place, and places are unique. So of two rival batches
    only one commits, and no event ever gets a place before one that a reader has seen.
    """
    last = current().aggregate(last=Max("position"))["last"] or 0
    unplaced = current().filter(position=None)
    pks = list(unplaced.order_by("pk").values_list("pk", flat=True)[:NUMBERED_AT_ONCE])
    if not pks:
        return False
    places = Case(*(When(pk=pk, then=Value(place)) for place, pk in enumerate(pks, last + 1)))
    try:
        with transaction.atomic(database()):
            if unplaced.filter(pk__in=pks).update(position=places) == len(pks):
                return len(pks) == NUMBERED_AT_ONCE
            transaction.set_rollback(True, database())
    except IntegrityError:
        pass
    except OperationalError as error:
        if not transactions.lost_a_race(error):
            raise
    return True  # a rival batch got in first
