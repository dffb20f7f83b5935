"""Giving a hold a new owner, who settles it: a callback, a person, or the trade's `reconcile`."""

from django.utils.module_loading import import_string

from . import arguments, diagnostics
from .engine import statements
from .engine.amend import amend
from .engine.backends import Backend
from .engine.sweep import NO_WORD
from .engine.waiting import GRACE, PATIENCE
from .exceptions import LoanLockError
from .handles import Lock
from .ownership import Grant
from .signals import logger
from .values import Hold, LoanId

SECOND = 10**6
FIRST_PAUSE, LONGEST_PAUSE = 10 * SECOND, 1800 * SECOND
# For a trade with no keep_alive, so that a reconciler's own crash is noticed soon.
RECONCILER_KEEP_ALIVE = 30 * SECOND


def take_over(
    db: Backend, hold: Hold, loan_id: LoanId, by: str, api_user: str = "", reconciling: bool = False
) -> Lock | None:
    """A lock on the hold, with a new lease and version; None if it is no longer as it was read."""
    keep_alive = hold.keep_alive or (RECONCILER_KEEP_ALIVE if reconciling else None)
    terms = hold.terms()._replace(
        grant_id=arguments.new_grant_id(),
        origin=diagnostics.origin(api_user),
        api_user=api_user,
        keep_alive=None if api_user else keep_alive,
    )
    leases = amend(
        db,
        [hold.loan_id],
        statements.unsettled_at_version if reconciling else statements.at_version,
        statements.resumed,
        GRACE if reconciling else PATIENCE,
        **terms._asdict(),
        version=hold.version,
        first_version=hold.first_version,
        resumed_by=by,
        # The error is what makes the hold go on needing attention if its new owner dies.
        error=hold.error or (NO_WORD if hold.needs_attention else ""),
        last_error=hold.last_error,
        reconcile_tries=hold.reconcile_tries + reconciling,
        pause=min(FIRST_PAUSE << hold.reconcile_tries, LONGEST_PAUSE) if reconciling else None,
    )
    if not leases:
        return None
    grant = Grant(db.alias, terms, leases, {hold.loan_id: loan_id})
    grant.begin(db)
    return Lock(grant, hold.loan_id)


def reconcile(db: Backend, hold: Hold, loan_id: LoanId, by: str) -> bool:
    """Run the hold's function, and record its failure. False if the hold is no longer as read."""
    lock = take_over(db, hold, loan_id, by, reconciling=True)
    if lock is None:
        return False
    try:
        with lock:
            import_string(hold.reconcile)(lock)
    except Exception as error:
        ours = isinstance(error, LoanLockError)
        logger.warning("loan=%r: reconciling failed", hold.loan_id, exc_info=not ours)
    return True
