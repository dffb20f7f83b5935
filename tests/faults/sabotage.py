"""Ways to remove a protection, to show that the checker notices."""

from contextlib import contextmanager

from django.db import transaction

from loanlocks import grants, states, transitions
from loanlocks.exceptions import LockLost
from loanlocks.models import LoanInvoiceLock
from loanlocks.prepared import Param
from reviewlocks.model_queue import ModelQueue


def version_guard():
    """Any hold on the loan counts as ours."""
    transitions.owned = lambda: states.HELD
    guarded = transitions.guarded()
    transitions.guarded = lambda: guarded | {"grant_id": Param("grant_id")}


def fence():
    """guard() checks the lock, but does not pin it."""

    @contextmanager
    def guard(self, keys, excused):
        with transaction.atomic():
            ours = LoanInvoiceLock.objects.held().filter(pk__in=keys, grant_id=self.terms.grant_id)
            if ours.count() < len(keys):
                raise LockLost(keys)
            yield

    grants.Grant.guard = guard


def decision_check():
    """A decision trusts Redis, and neither locks the report nor looks for it in the queue."""

    @contextmanager
    def pinned(self, key, user):
        yield self.model.objects.get(pk=key)

    ModelQueue._pinned = pinned


# Each with the moment at which a pause then does harm.
KINDS = {
    "version-guard": (version_guard, "before the guard"),
    "fence": (fence, "in the guard"),
    "decision-check": (decision_check, "in the decision"),
}
