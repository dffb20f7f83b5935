"""The steps by which a queue's calls take, check and drop a claim in Redis."""

from collections.abc import Sequence
from typing import Any

from django.db import DatabaseError

from .. import events, people
from ..events import Kind
from ..exceptions import ClaimLost, NotReviewable, TooManyClaims
from ..models import ReviewEvent
from ..store import Outcome, Record
from ..values import Claim, Holder, milliseconds, moment
from . import holders
from .definition import Definition, by_name


def attempt(
    queue: Definition, keys: Sequence[str], user: Any, surveyed: int = 0, leaving: str = ""
) -> tuple[Outcome, list[Record]]:
    """FULL comes back only if stale claims have since made room."""
    limits = (milliseconds(queue.timeout), queue.max_held or 0, surveyed, leaving)
    outcome, records = queue.store.claim(keys, people.key(user), queue.name, *limits)
    if outcome == Outcome.FULL and len(drop_stale(queue, records)) == len(records):
        raise TooManyClaims(f"One user may hold {queue.max_held} reports at a time.")
    return outcome, records


def begin(
    queue: Definition, outcome: Outcome, record: Record, user: Any, report: Any
) -> Claim | None:
    """Turn what Redis granted into a Claim, or give it back if the report has left."""
    if report is None:
        drop(queue, record)
        return None
    if outcome != Outcome.OWN:
        try:
            record_event(queue, Kind.OPENED, user, None, record)
        except DatabaseError:
            drop(queue, record)
            raise
    return as_claim(queue, record, report)


def resume(queue: Definition, mine: Sequence[Record], user: Any) -> Claim | None:
    """One of the user's claims in this queue, extended: handovers first, then the oldest."""
    for record in sorted(mine, key=lambda record: (not record.waiting, record.since)):
        if record.queue != queue.name:
            continue
        if events.has_decided(record.token):
            drop(queue, record)
            continue
        timeout = milliseconds(queue.timeout)
        outcome, records = queue.store.claim([record.id], record.user, queue.name, timeout)
        if outcome != Outcome.HELD and (
            claim := begin(queue, outcome, records[0], user, queue.find(record.id, user))
        ):
            return claim
    return None


def require(queue: Definition, pk: Any, token: str) -> tuple[int, Record]:
    key = queue.to_key(pk)
    now, records = queue.store.read([] if key is None else [key])
    if not records or records[0].token != token:
        raise lost(pk)
    return now, records[0]


def drop_stale(queue: Definition, records: Sequence[Record]) -> list[Record]:
    """Free the claims whose holders may no longer review them, and return the rest."""
    live = holders.live(records, 0, by_name, thorough=True)
    for record in records:
        if record.id not in live:
            drop(queue, record)
    return [held.record for held in live.values()]


def drop(queue: Definition, record: Record) -> None:
    queue.store.release(record.id, record.user, record.token)


def record_event(
    queue: Definition, kind: str, by: Any, now: int | None, record: Record, **details: Any
) -> ReviewEvent:
    return events.record(
        kind,
        by,
        record.user,
        queue=record.queue,
        subject=queue.store.label,
        report_id=record.id,
        token=record.token,
        seconds_held=None if now is None else (now - record.since) / 1000,
        **details,
    )


def as_holder(queue: Definition, record: Record) -> Holder:
    return Holder(**_public(queue, record))


def as_claim(queue: Definition, record: Record, report: Any) -> Claim:
    return Claim(**_public(queue, record), report=report)


def _public(queue: Definition, record: Record) -> dict[str, Any]:
    return {
        "report_id": queue.to_pk(record.id),
        "user_id": people.pk(record.user),
        "token": record.token,
        "queue": record.queue,
        "claimed_at": moment(record.since),
        "expires_at": moment(record.expires),
    }


def lost(pk: Any) -> ClaimLost:
    return ClaimLost(f"The claim on report {pk} has ended or is somebody else's.")


def not_reviewable(queue: Definition, pk: Any) -> NotReviewable:
    return NotReviewable(f"Report {pk} is not in this user's {queue.name} queue.")
