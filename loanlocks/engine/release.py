"""Ending a hold. Its row is freed and its history written in one transaction."""

from collections.abc import Sequence
from typing import Any

from .. import signals
from ..exceptions import LockLost
from ..models import LoanLockHistory, Outcome
from . import reads, statements, states, waiting
from .backends import Backend
from .clock import Now
from .statements import Condition


def release(
    db: Backend,
    ids: Sequence[str],
    condition: Condition,
    outcome: Outcome,
    patience: float = waiting.PATIENCE,
    *,
    serial_no: str,
    grant_id: int,
    **details: Any,
) -> list[str]:
    """End the holds that meet the condition, waiting for those that are pinned."""
    params = {"grant_id": grant_id, **details}
    reconnections = db.reconnections
    ended = waiting.persist(
        db, ids, condition, params, lambda ids: end(db, ids, condition, outcome, **params), patience
    )
    if db.reconnections != reconnections:  # the first try may have lost only its reply
        endings = reads.endings(db, list({*ids} - {*ended}), serial_no, grant_id)
        ended += [key for key in endings if endings[key] == outcome]
    return ended


def end(
    db: Backend,
    ids: Sequence[str],
    condition: Condition,
    outcome: Outcome,
    guarding: bool = False,
    **details: Any,
) -> list[str]:
    """End the holds that meet the condition, skipping those that are pinned."""
    completed = {Outcome.COMPLETED: True, Outcome.FAILED: False}.get(outcome)
    params = {"completed": completed, "error": None, "forced_by": "", "reason": "", **details}
    params["outcome"] = outcome.value
    if db.writes_two_tables_at_once:
        with db.transaction_for(ids):
            rows = statements.record_and_free.rows(db, ids, condition, guarding, **params)
        return [row[0] for row in rows]
    with db.transaction():
        if len(ids) > 1:  # of one loan, the count says enough
            ids = [key for key, _ in statements.pin.rows(db, ids, condition, **params)]
        if not statements.record.count(db, ids, condition, **params):
            return []
        statements.free_pinned.count(db, ids)
    return list(ids)


def expire(db: Backend, ids: Sequence[str]) -> list[str]:
    """End those of the holds that have timed out and that nobody has pinned."""
    if not ids:
        return []
    with db.transaction():
        holds = reads.pin_holds(db, ids, states.takeable)
        ended = end(db, list(holds), states.takeable, Outcome.EXPIRED)
        signals.released(db, lambda: (holds[key] for key in ended), Outcome.EXPIRED)
    return ended


def correct(db: Backend, forced: LoanLockHistory, completed: bool, by: str, reason: str) -> None:
    """Put another answer in place of a force release's. The loan must be free."""

    def act(ids: Sequence[str]) -> list[str]:
        with db.transaction():
            if not statements.pin.rows(db, ids, statements.free):
                return []
            standing = reads.history(db, forced.loan_id).filter(pk=forced.pk)
            if not standing.update(superseded=True):
                raise LockLost(ids)
            copied = ("loan_id", "serial_no", "trade_code", "description", "version", "once")
            LoanLockHistory.objects.using(db.alias).create(
                **{name: getattr(forced, name) for name in (*copied, "locked_by")},
                outcome=Outcome.CORRECTED,
                locked_at=Now(),
                ended_at=Now(),
                completed=completed,
                forced_by=by,
                reason=reason,
            )
            # A new version makes every grant that has read the old answer start again.
            statements.free_pinned.count(db, ids)
        return list(ids)

    if not waiting.persist(db, [forced.loan_id], statements.free, {}, act, waiting.GRACE):
        raise waiting.still_pinned(db, [forced.loan_id])
