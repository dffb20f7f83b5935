"""Ways to remove a protection, to show that the checker notices."""

from contextlib import ExitStack, contextmanager

from django.db import transaction

from loanlocks.engine import fence as fencing
from loanlocks.engine import statements, states
from loanlocks.exceptions import LockLost
from loanlocks.models import LoanInvoiceLock
from reviewlocks.queues import ModelQueue, rounds


def version_guard():
    """Any hold on the loan counts as ours."""
    statements.owned = lambda: states.HELD


def fence():
    """guard() checks the lock, but does not pin it."""

    def guard(db, ids, terms):
        ours = LoanInvoiceLock.objects.held().filter(pk__in=ids, grant_id=terms.grant_id)
        if ours.count() < len(ids):
            raise LockLost(ids)
        block = ExitStack()
        block.enter_context(transaction.atomic())
        return block

    fencing.guard = guard


def decision_check():
    """A decision trusts Redis, and neither locks the report nor looks for it in the queue."""

    @contextmanager
    def pinned(self, key, user):
        yield self.model.objects.get(pk=key)

    ModelQueue.pinned = pinned
    rounds.unique_key = lambda *arguments: None


# Each with the moment at which a pause then does harm.
KINDS = {
    "version-guard": (version_guard, "before the guard"),
    "fence": (fence, "in the guard"),
    "decision-check": (decision_check, "in the decision"),
}
