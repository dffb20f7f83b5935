"""Ways to remove a protection, to show that the checker notices."""

import uuid
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.db import transaction

from loanlocks import locks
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


def idempotency_key():
    """The bank gets a new key with each request."""
    locks.Lock.idempotency_key = property(lambda lock: uuid.uuid4().hex)


def reconcile():
    """Nothing finishes a payout that broke off."""
    del settings.LOANLOCKS_TRADES["DISBURSE"]["reconcile"]


def decision_check():
    """A decision trusts Redis: it does not lock the report, look in the queue or take a key."""

    @contextmanager
    def pinned(self, key, user):
        yield self.model.objects.get(pk=key)

    ModelQueue.pinned = pinned
    rounds.unique_key = lambda *arguments: None


# Each with the moment at which a pause then does harm.
KINDS = {
    "version-guard": (version_guard, "before the guard"),
    "fence": (fence, "in the guard"),
    "idempotency-key": (idempotency_key, "after the bank"),
    "reconcile": (reconcile, "after the bank"),
    "decision-check": (decision_check, "in the decision"),
}
