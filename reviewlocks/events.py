"""Writes and reads ReviewEvent."""

import logging
from typing import Any

from django.db import router, transaction
from django.db.models import QuerySet

from . import people
from .models import ReviewEvent
from .store import Record

logger = logging.getLogger("reviewlocks")
Kind = ReviewEvent.Kind


def database() -> str:
    return router.db_for_write(ReviewEvent)


def current() -> QuerySet[ReviewEvent]:
    """Not from a replica, which may not have the last decision yet."""
    return ReviewEvent.objects.using(database())


def record(kind: str, queue: str, claim: Record, now: int, by: Any, **details: Any) -> ReviewEvent:
    event = current().create(
        kind=kind,
        queue=queue,
        report_id=claim.id,
        user_id=getattr(by, "pk", None),
        user_name=people.name(by),
        token=claim.token,
        seconds_held=(now - claim.since) / 1000,
        **details,
    )
    transaction.on_commit(lambda: log(queue, claim, event.decision or str(kind)), database())
    return event


def log(queue: str, claim: Record, outcome: str, level: int = logging.INFO) -> None:
    logger.log(level, "queue=%s report=%r holder=%r: %s", queue, claim.id, claim.user, outcome)


def has_decided(token: str) -> bool:
    return current().filter(token=token, kind=Kind.DECISION).exists()
