"""Opening the transaction of `guard()` and `complete()`, which runs only while locks are held."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from ..arguments import default_lease
from ..exceptions import LockLost
from ..models import Outcome
from ..values import Terms
from . import amend, release, statements, waiting
from .backends import Backend
from .retries import attempts


def guard(db: Backend, ids: Sequence[str], terms: Terms) -> ExitStack:
    """Begin a transaction that pins the holds. Leaving the result ends it."""

    def pin(**params: int) -> list[str]:
        leases = amend.update(db, ids, statements.owned, statements.guarded, True, **params)
        return [lease.loan_id for lease in leases]

    return _begin(db, ids, terms, pin)


def complete(db: Backend, ids: Sequence[str], terms: Terms) -> ExitStack:
    """Begin a transaction that ends the holds. Until it commits, others see them as pinned."""

    def end(**params: int) -> list[str]:
        return release.end(db, ids, statements.owned, Outcome.COMPLETED, True, **params)

    return _begin(db, ids, terms, end)


def _begin(
    db: Backend, ids: Sequence[str], terms: Terms, first_write: Callable[..., list[str]]
) -> ExitStack:
    """Raises LockLost, with nothing changed, unless the write reaches every one of the loans."""
    params = {"grant_id": terms.grant_id, "longest_idle": max(terms.lease, default_lease())}

    def begin() -> ExitStack | set[str]:
        with ExitStack() as block:
            block.enter_context(db.transaction(savepoint=True))
            if missed := set(ids).difference(first_write(**params)):
                db.roll_back_on_leaving()
                return missed
            block.enter_context(db.guarding(ids))
            return block.pop_all()

    for _ in attempts(waiting.PATIENCE):
        result = db.run(begin)
        if isinstance(result, ExitStack):
            return result
        pinned = waiting.still_meeting(db, list(result), statements.owned, params)
        if lost := result.difference(pinned):
            raise LockLost([key for key in ids if key in lost])
    raise waiting.still_pinned(db, pinned)
