"""Waiting for rows that another transaction has pinned, by trying again."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..exceptions import LockHeld
from . import reads, statements
from .backends import Backend
from .retries import attempts
from .statements import Condition

# How long to keep trying for a row that is somebody else's. Most transactions commit at once, and
# then a refusal can name the holder.
GRACE = 0.3
# How long a hold's owner keeps trying for its own row, which another guard may have pinned.
PATIENCE = 60.0


def persist(
    db: Backend,
    ids: Sequence[str],
    condition: Condition,
    params: dict[str, Any],
    act: Callable[[Sequence[str]], Sequence[str]],
    patience: float = PATIENCE,
) -> list[str]:
    """Act on every loan that meets the condition, and return those loans.

    `act` returns the loans that it changed, and skips pinned rows. Raises LockHeld if some are
    still pinned after `patience`.
    """
    done: list[str] = []
    for _ in attempts(patience):
        changed = db.run(partial(act, ids)) if ids else []
        done += changed
        if len(changed) == len(ids):
            return done
        ids = still_meeting(db, sorted({*ids} - {*changed}), condition, params)
        if not ids:
            return done
    raise still_pinned(db, ids)


def still_meeting(
    db: Backend, ids: Sequence[str], condition: Condition, params: dict[str, Any]
) -> list[str]:
    """Of loans that a statement left alone, those that it skipped rather than ruled out."""

    def look() -> list[str]:
        with db.lookout() as lookout:
            meeting = [row[0] for row in statements.meeting.rows(lookout, ids, condition, **params)]
        if not db.in_transaction():
            return meeting
        # That may have been an old snapshot. A row that we can pin shows its present state.
        present = dict(statements.pin_and_test.rows(db, meeting, condition, **params))
        return [key for key in meeting if present.get(key, True)]

    return db.run(look)


def still_pinned(db: Backend, ids: Sequence[str]) -> LockHeld:
    with db.lookout() as lookout:
        holds = reads.holds(lookout, ids)
    return LockHeld({key: holds.get(key) for key in ids})
