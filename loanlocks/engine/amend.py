"""Changing a hold that stays held."""

from collections.abc import Sequence
from typing import Any

from ..values import Lease
from . import statements, waiting
from .backends import Backend
from .statements import Change, Condition


def amend(
    db: Backend,
    ids: Sequence[str],
    condition: Condition,
    change: Change,
    patience: float = waiting.PATIENCE,
    **params: Any,
) -> list[Lease]:
    """Change the holds that meet the condition, waiting for those that are pinned."""
    leases: dict[str, Lease] = {}

    def act(ids: Sequence[str]) -> list[str]:
        changed = {row.loan_id: row for row in update(db, ids, condition, change, **params)}
        leases.update(changed)
        return list(changed)

    waiting.persist(db, ids, condition, params, act, patience)
    return list(leases.values())


def update(
    db: Backend,
    ids: Sequence[str],
    condition: Condition,
    change: Change,
    guarding: bool = False,
    **params: Any,
) -> list[Lease]:
    """Change the holds that meet the condition, skipping those that are pinned.

    `guarding` says that the caller's own code runs next, in the same transaction.
    """
    if not ids:
        return []
    if db.updates_return_rows:
        with db.transaction_for(ids):
            rows = statements.pin_and_update.rows(db, ids, condition, change, guarding, **params)
        return [Lease(*row[: len(Lease._fields)]) for row in rows]
    with db.transaction():
        pinned = [key for key, _ in statements.pin.rows(db, ids, condition, **params)]
        return update_pinned(db, pinned, change, **params)


def update_pinned(db: Backend, ids: Sequence[str], change: Change, **params: Any) -> list[Lease]:
    """Change rows that this transaction has pinned."""
    if db.updates_return_rows:
        rows = statements.update_pinned.rows(db, ids, change, **params)
    else:
        statements.update_pinned.count(db, ids, change, **params)
        rows = statements.leases.rows(db, ids)
    return list(map(Lease._make, rows))
