"""The transactions of a decision and of an undo.

Each ends a round of its report's review. Its event has a key made from the round before, and keys
are unique. So of two rivals only one commits, even if Redis has lost the claim meanwhile.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import Any

from django.db import DatabaseError, IntegrityError, OperationalError, transaction
from django.utils.translation import gettext as _

from .. import drafts, events, forms, people, transactions
from ..events import Kind
from ..exceptions import CannotUndo, ClaimLost, LockStoreUnavailable, ReportChanged
from ..models import ReviewEvent
from ..store import Record
from . import claims
from .definition import Definition


@contextmanager
def guarded(
    queue: Definition, pk: Any, user: Any, token: str, fingerprint: str | None
) -> Iterator[Any]:
    """Yields the report, and a function that records its decision."""
    queue.check(user)
    key = queue.to_key(pk)
    if key is None:
        raise claims.not_reviewable(queue, pk)
    try:
        with transaction.atomic(events.database()):
            # Read before the report, so that a decision which this misses collides with ours.
            seen = of_report(queue, key)
            with queue.pinned(key, user) as report:
                now, record = claims.require(queue, key, token)
                used = any(e.token == token and e.kind == Kind.DECISION for e in seen)
                if used or record.user != people.key(user):
                    raise claims.lost(pk)
                if report is None:
                    claims.drop(queue, record)
                    raise claims.not_reviewable(queue, pk)
                if fingerprint is not None and fingerprint != queue.fingerprint(report):
                    changed = queue.changed_fields(report, fingerprint)
                    where = f" ({', '.join(changed)})" if changed else ""
                    text = f"Report {pk} has changed since it was shown{where}."
                    raise ReportChanged(text, changed)
                record = record._replace(queue=queue.name)
                yield report, partial(_end, queue, Kind.DECISION, user, now, record, seen)
    except OperationalError as error:
        if not transactions.lost_a_race(error):
            raise
        if transaction.get_autocommit(events.database()) and queue.find(key, user) is None:
            raise claims.not_reviewable(queue, pk) from error
        text = f"Another transaction got in first, so nothing was saved for report {pk}."
        raise ReportChanged(text) from error


def take_back(queue: Definition, event: ReviewEvent, user: Any, record: Record) -> Any:
    """The transaction of an undo. Returns the report, which is in the queue again."""
    key = event.report_id
    try:
        with transaction.atomic(events.database()):
            story = events.of_report(queue.store.label, queue.family(), key)
            since = [each for each in story if each.pk > event.pk]
            with queue.reverting(event, user) as report:
                if since or report is None:
                    raise overtaken()
                _end(queue, Kind.UNDONE, user, None, record, story, decision=event.decision)
                events.current().filter(pk=event.pk).update(undone=True)
                queue.revert(report, user, event)
                if (report := queue.find_reverted(event, user)) is None:
                    raise CannotUndo(_("The report did not come back into your queue."))
                form = queue.get_form(None, report, user)
                typed = forms.as_draft(form, {**(event.data or {}), "comment": event.comment})
                about = drafts.topic(queue.fingerprint(report), story[:-1])
                if event.comment or event.data:
                    drafts.save(queue.name, key, user, typed, about)
    except (ClaimLost, OperationalError) as error:
        if isinstance(error, ClaimLost) or transactions.lost_a_race(error):
            raise overtaken() from error
        raise
    return report


def of_report(queue: Definition, key: str) -> list[ReviewEvent]:
    """The report's decisions and undos, oldest first."""
    return events.of_report(queue.store.label, queue.family(), key, [Kind.DECISION, Kind.UNDONE])


def _end(
    queue: Definition,
    kind: str,
    user: Any,
    now: int | None,
    record: Record,
    seen: Any,
    **details: Any,
) -> ReviewEvent:
    """Record a decision or an undo, unless another has come after the events `seen`."""
    last = [each.pk for each in seen if each.kind in (Kind.DECISION, Kind.UNDONE)][-1:]
    unique = unique_key(queue.store.label, record.id, last)
    try:
        return claims.record_event(queue, kind, user, now, record, decision_key=unique, **details)
    except IntegrityError as error:
        raise claims.lost(record.id) from error


def unique_key(label: str, key: str, round_before: list[int]) -> str:
    return sha256(json.dumps([label, key, round_before]).encode()).hexdigest()


def tidy(queue: Definition, key: str, user: Any, token: str) -> None:
    # The decision stands whatever happens here; a claim left behind is dropped when noticed.
    try:
        drafts.delete(queue.name, key, user)
        queue.store.release(key, people.key(user), token)
        queue.forget(key, user)
    except (LockStoreUnavailable, DatabaseError) as error:
        text = "queue=%s report=%r: not tidied (%s)"
        events.logger.warning(text, queue.name, key, type(error).__name__)


def overtaken() -> CannotUndo:
    return CannotUndo(_("Somebody has claimed, changed or decided the report since."))
