"""The public calls. Everything that takes or ends a loan lock comes through here.

What `__all__` leaves out serves the HTTP API and the tasks. So does the argument `api_user`, which
names the one user who may act on the hold over HTTP.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from . import arguments, resuming, scope, signals
from .answers import Answer as Answer
from .answers import answer_once as answer_once
from .asynchronous import Acquiring, to_the_end
from .engine import acquire as granting
from .engine import reads, statements, waiting
from .engine import release as ending
from .engine import sweep as sweeping
from .engine.backends import Backend
from .engine.retries import pauses
from .exceptions import (
    AlreadyCompleted,
    InvalidLockRequest,
    LoanLockError,
    LockHeld,
    LockLost,
    NotOwner,
    UnsafeTransaction,
)
from .handles import Lock, LockBatch
from .models import Outcome
from .ownership import Grant
from .trades import Duration
from .values import THE_SWEEP, Hold, LoanId, Status, Terms

__all__ = [
    "Hold",
    "Lock",
    "LockBatch",
    "aacquire",
    "acquire",
    "acquire_many",
    "arelease",
    "correct",
    "current",
    "force_release",
    "holder",
    "holders",
    "prune_history",
    "reconcile",
    "release",
    "resume",
    "status",
    "sweep",
]


# Taking locks


def acquire(
    loan_id: LoanId,
    *,
    trade_code: str,
    serial_no: LoanId | None = None,
    description: str = "",
    locked_by: Any = "",
    timeout: Duration | None = None,
    wait: Duration = 0,
    api_user: str = "",
) -> Lock:
    """Take the loan's lock, waiting up to `wait` for it.

    Raises LockHeld, AlreadyCompleted, UnsafeTransaction or InvalidLockRequest.
    """
    key = arguments.identifier(loan_id)
    terms = arguments.terms(trade_code, serial_no, description, locked_by, timeout, api_user)
    grant, _ = _grant({key: loan_id}, terms, wait, skip_held=False)
    return Lock(grant, key)


def acquire_many(
    loan_ids: Iterable[LoanId],
    *,
    trade_code: str,
    serial_no: LoanId | None = None,
    description: str = "",
    locked_by: Any = "",
    timeout: Duration | None = None,
    wait: Duration = 0,
    skip_held: bool = False,
    api_user: str = "",
) -> LockBatch:
    """Take all of the locks or none, and raise as `acquire` does.

    With `skip_held`, take those that are free and list the others in `.skipped`.
    """
    given = arguments.identifiers(loan_ids)
    terms = arguments.terms(trade_code, serial_no, description, locked_by, timeout, api_user)
    return LockBatch(*_grant(given, terms, wait, skip_held))


def _grant(
    given: Mapping[str, LoanId], terms: Terms, wait: Duration, skip_held: bool
) -> tuple[Grant, dict[LoanId, LoanLockError]]:
    seconds, db = arguments.seconds(wait, "wait"), reads.database()
    if terms.keep and not terms.api_user:  # the API commits before it answers
        _refuse_a_transaction(db, f"A {terms.trade_code} lock has hold_on_failure")
    attempt = granting.acquire(db, list(given), terms, seconds, skip_held)

    serial = None if terms.once_per_loan else terms.serial_no
    done = [given[key] for key in given if key in attempt.completed] if attempt.completed else []
    held = {given[key]: hold for key, hold in attempt.held.items()}
    if done and not skip_held:
        raise AlreadyCompleted(done, terms.trade_code, serial)
    if held and not skip_held:
        raise LockHeld(held)
    skipped: dict[LoanId, LoanLockError] = {
        **{loan_id: AlreadyCompleted([loan_id], terms.trade_code, serial) for loan_id in done},
        **{loan_id: LockHeld({loan_id: hold}) for loan_id, hold in held.items()},
    }
    grant = Grant(db.alias, terms, attempt.granted, given)
    grant.begin(db)
    return grant, skipped


def _refuse_a_transaction(db: Backend, what: str) -> None:
    if db.may_be_rolled_back():
        raise UnsafeTransaction(
            f"{what} and must survive a rollback, so take it before the transaction begins and "
            "use lock.complete() for the writes. Under ATOMIC_REQUESTS, decorate the view with "
            "django.db.transaction.non_atomic_requests."
        )


def aacquire(loan_id: LoanId, *, wait: Duration = 0, **options: Any) -> Acquiring[Lock]:
    """`acquire`, to await or to use in `async with`. A cancelled task leaves no lock behind."""
    attempt = partial(acquire, loan_id, **options)

    async def keep_trying() -> Lock:
        for pause in pauses(arguments.seconds(wait, "wait")):
            await asyncio.sleep(pause)
            try:
                return await to_the_end(attempt, undo=partial(Lock.release, failed=True))
            except LockHeld as error:
                refusal = error
        raise refusal

    return Acquiring(keep_trying())


# Asking


def current(loan_id: LoanId) -> Lock | None:
    """The lock that an enclosing `with` holds on the loan, in this thread or task."""
    key = arguments.identifier(loan_id)
    for grant, keys in reversed(scope.blocks()):
        if key in keys and grant.is_held(key):
            return Lock(grant, key, borrowed=True)
    return None


def holder(loan_id: LoanId) -> Hold | None:
    """The loan's current hold, overdue or not."""
    key = arguments.identifier(loan_id)
    return reads.holds(reads.database(), [key]).get(key)


def holders(loan_ids: Iterable[LoanId]) -> dict[LoanId, Hold]:
    """The current holds of those of the loans that have one."""
    given = arguments.identifiers(loan_ids)
    holds = reads.holds(reads.database(), list(given))
    return {loan_id: holds[key] for key, loan_id in given.items() if key in holds}


def status(loan_id: LoanId, *, trade_code: str, serial_no: LoanId) -> Status | None:
    """Where this trade stands on the loan under this serial; None if it was never seen."""
    key = arguments.identifier(loan_id)
    code = arguments.identifier(trade_code, "trade_code")
    serial = arguments.identifier(serial_no, "serial_no")
    hold = holder(key)  # first, so that a hold which ends meanwhile is found in the history
    if hold and (hold.trade_code, hold.serial_no) == (code, serial):
        return "held"
    ended = reads.history(reads.database(), key).filter(trade_code=code, serial_no=serial)
    endings = list(ended.values_list("completed", "outcome"))
    if any(completed for completed, _ in endings):
        return "completed"
    if not endings:
        return None
    completed, outcome = endings[-1]
    return outcome if completed is None else "failed"


# Settling a hold without its handle


def resume(
    loan_id: LoanId,
    *,
    serial_no: LoanId,
    version: int | None = None,
    by: Any = "",
    api_user: str = "",
) -> Lock:
    """Take over the hold with this serial, to settle its outcome. Raises LockLost.

    `version` is any that this attempt has had. The hold keeps its policy, and gets a new lease and
    version: every earlier handle is dead.
    """
    db, name = reads.database(), arguments.person(by, "by")
    hold = _hold_with_serial(db, loan_id, serial_no, version)
    version = hold.version if version is None else version
    while hold.first_version <= version <= hold.version:
        if lock := resuming.take_over(db, hold, loan_id, name, api_user):
            return lock
        read_before, hold = hold, _hold_with_serial(db, loan_id, serial_no, version)
        if hold.version == read_before.version:  # the caller's snapshot is out of date
            break
    raise LockLost([loan_id])


def release(
    loan_id: LoanId, *, serial_no: LoanId, version: int | None = None, failed: bool = False
) -> None:
    """End the hold with this serial, and this version if one is given. Raises LockLost."""
    db = reads.database()
    hold = _hold_with_serial(db, loan_id, serial_no, version)
    outcome = Outcome.FAILED if failed else Outcome.COMPLETED
    if version not in (None, hold.version) or not _end(db, hold, outcome):
        raise LockLost([loan_id])


async def arelease(loan_id: LoanId, **options: Any) -> None:
    """`release`, to await."""
    await to_the_end(partial(release, loan_id, **options))


def _hold_with_serial(db: Backend, loan_id: LoanId, serial_no: LoanId, version: int | None) -> Hold:
    serial = arguments.identifier(serial_no, "serial_no")
    if version is not None:
        arguments.version(version)
    hold = holder(loan_id)
    if hold is None or hold.serial_no != serial:
        raise LockLost([loan_id])
    earlier = reads.history(db, hold.loan_id).filter(serial_no=serial, version__lt=hold.version)
    if version is None and hold.keep and earlier.exists():
        raise InvalidLockRequest(
            f"This serial has been used on loan {hold.loan_id} before, so the message may be about "
            "an earlier attempt. Pass the `version` that its lock had."
        )
    return hold


def _end(db: Backend, hold: Hold, outcome: Outcome, **details: Any) -> bool:
    details.update(version=hold.version, serial_no=hold.serial_no, grant_id=hold.grant_id)
    ended = ending.release(db, [hold.loan_id], statements.at_version, outcome, **details)
    if ended:
        signals.released(db, lambda: [hold], outcome)
    return bool(ended)


def as_owner(
    api_user: str, serial_no: str, versions: Mapping[str, int], verb: Callable[[LockBatch], Any]
) -> None:
    """Apply the verb to the holds that are still as an API user describes them.

    Raises NotOwner, having done nothing, or LockLost for the others, having done these.
    """
    grants: dict[int, list[Hold]] = defaultdict(list)
    for hold in holders(versions).values():
        if (hold.serial_no, hold.version) == (serial_no, versions[hold.loan_id]):
            if hold.api_user != api_user:
                raise NotOwner(f"Another user locked loan {hold.loan_id}.")
            grants[hold.grant_id].append(hold)
    done = {hold.loan_id for holds in grants.values() for hold in holds}
    for holds in grants.values():
        try:
            verb(LockBatch(Grant.of(reads.database().alias, holds), {}))
        except LockLost as error:
            done.difference_update(error.loan_ids)
    if lost := [key for key in versions if key not in done]:
        raise LockLost(lost)


# Staff


def force_release(
    loan_id: LoanId, *, version: int, by: Any, reason: str, completed: bool | None = None
) -> None:
    """End exactly that hold, for the staff member `by`. The caller checks their permission.

    A `once` hold needs `completed`: True refuses the trade from then on, False allows it again.
    Raises LockLost if the loan has changed hands, and LockHeld while its holder is in `guard()`.
    """
    version, (by, reason) = arguments.version(version), arguments.signature(by, reason)
    if completed is not None:
        arguments.boolean(completed, "completed")
    db, hold = reads.database(), holder(loan_id)
    if hold is None or hold.version != version:
        raise LockLost([loan_id])
    if hold.once and completed is None:
        raise InvalidLockRequest(
            f"{hold.trade_code} runs once only: say whether it `completed` on loan {hold.loan_id}."
        )
    if db.unguarded([hold.loan_id]):
        with suppress(LockHeld):
            details = {"forced_by": by, "reason": reason, "completed": completed}
            if _end(db, hold, Outcome.FORCED, patience=waiting.GRACE, **details):
                return
            raise LockLost([loan_id])
    raise LockHeld({loan_id: hold})


def correct(loan_id: LoanId, *, version: int, completed: bool, by: Any, reason: str) -> None:
    """Change the answer that was given when that hold was force-released. The history keeps both.

    Raises LockHeld while the loan is held, and LockLost if somebody else has just corrected it.
    """
    key, (by, reason) = arguments.identifier(loan_id), arguments.signature(by, reason)
    db, by_staff = reads.database(), (Outcome.FORCED, Outcome.CORRECTED)
    rows = reads.history(db, key).filter(version=arguments.version(version), outcome__in=by_staff)
    if (forced := db.run(rows.last)) is None:
        raise InvalidLockRequest(f"Loan {key} had no hold at version {version} that was forced.")
    if forced.completed != arguments.boolean(completed, "completed"):
        ending.correct(db, forced, completed, by, reason)


def reconcile(loan_id: LoanId, *, by: Any = "", late: bool = False) -> Status | None:
    """Run the `reconcile` function of the loan's hold now, and return the trade's status.

    Past `reconcile_for`, the bank may have forgotten the key and pay again; `late` says that
    somebody has made sure that it will not. Raises LockLost if the loan is free, LockHeld while
    somebody is at work on it, and InvalidLockRequest if it cannot be reconciled.
    """
    db, name, hold = reads.database(), arguments.person(by, "by"), holder(loan_id)
    _refuse_a_transaction(db, "A lock that is being reconciled has hold_on_failure")
    if hold is None:
        raise LockLost([loan_id])
    if not hold.needs_attention:
        raise InvalidLockRequest(f"The hold on loan {hold.loan_id} does not need attention.")
    if not hold.reconcile:
        raise InvalidLockRequest(f"The hold on loan {hold.loan_id} has no reconcile function.")
    if not hold.may_reconcile and not late:
        raise InvalidLockRequest(
            f"The hold on loan {hold.loan_id} is past its reconcile_for, so the bank may have "
            "forgotten its key. Ask the bank, and then reconcile it as `late`."
        )
    if not resuming.reconcile(db, hold, loan_id, name):
        raise LockHeld({loan_id: hold})
    return status(loan_id, trade_code=hold.trade_code, serial_no=hold.serial_no)


# Housekeeping


def reconcile_if_due(loan_id: str) -> None:
    """What the sweep does for each hold. Once it has run, it does nothing until the next pause."""
    db = reads.database()
    if (hold := holder(loan_id)) and hold.due_to_reconcile:
        with suppress(LockHeld):
            resuming.reconcile(db, hold, loan_id, THE_SWEEP)


def sweep(*, dispatch: Callable[[str], Any] = reconcile_if_due) -> int:
    """End the holds that have timed out, and return how many. Reconcile those that are kept.

    `dispatch` is called with each loan to reconcile: by default, here and one after another.
    """
    db = reads.database()
    ended = sweeping.sweep(db)
    if not db.may_be_rolled_back():
        for loan_id in sweeping.due_to_reconcile(db):
            dispatch(loan_id)
    return ended


def prune_history(older_than: timedelta) -> int:
    """Delete old history, but for the rows that stop a `once` trade from running again."""
    return sweeping.prune_history(reads.database(), older_than)
