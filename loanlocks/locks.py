"""The public calls. Everything that takes or ends a loan lock comes through here."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import transaction

from . import contention, reads, signals, sweeping, taking, terms, transitions
from .exceptions import AlreadyCompleted, InvalidLockRequest, LoanLockError, LockHeld, LockLost
from .grants import Grant
from .handles import Lock, LockBatch
from .holds import Hold, LoanId
from .models import Outcome
from .terms import Duration, Terms

__all__ = [
    "Hold",
    "Lock",
    "LockBatch",
    "acquire",
    "acquire_many",
    "force_release",
    "holder",
    "release",
    "resume",
    "sweep",
]


def acquire(
    loan_id: LoanId,
    *,
    trade_code: str,
    serial_no: LoanId | None = None,
    description: str = "",
    locked_by: Any = "",
    timeout: Duration | None = None,
    wait: Duration = 0,
) -> Lock:
    """Take the loan's lock, waiting up to `wait` for it.

    Raises LockHeld, AlreadyCompleted, UnsafeTransaction or InvalidLockRequest.
    """
    key = terms.identifier(loan_id)
    under = terms.for_grant(
        trade_code=trade_code,
        serial_no=serial_no,
        description=description,
        locked_by=locked_by,
        timeout=timeout,
    )
    return Lock(grant({key: loan_id}, under, wait)[0], key)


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
) -> LockBatch:
    """Take all of the locks or none, and raise as `acquire` does.

    With `skip_held`, take those that are free and list the others in `.skipped`.
    """
    given = terms.identifiers(loan_ids)
    under = terms.for_grant(
        trade_code=trade_code,
        serial_no=serial_no,
        description=description,
        locked_by=locked_by,
        timeout=timeout,
    )
    return LockBatch(*grant(given, under, wait, skip_held))


def grant(
    given: Mapping[str, LoanId], under: Terms, wait: Duration, skip_held: bool = False
) -> tuple[Grant, dict[LoanId, LoanLockError]]:
    """What both calls above do with checked arguments. Not public."""
    connection = reads.database()
    attempt = taking.take(connection, list(given), under, terms.seconds(wait, "wait"), skip_held)
    done = [given[key] for key in given if key in attempt.completed] if attempt.completed else []
    held = {given[key]: hold for key, hold in attempt.held.items()}
    if done and not skip_held:
        raise AlreadyCompleted(done, under.trade_code, under.serial_no)
    if held and not skip_held:
        raise LockHeld(held)
    skipped: dict[LoanId, LoanLockError] = {
        loan_id: AlreadyCompleted([loan_id], under.trade_code, under.serial_no) for loan_id in done
    }
    skipped.update((loan_id, LockHeld({loan_id: hold})) for loan_id, hold in held.items())
    granted = Grant(connection.alias, under, attempt.granted, given)
    granted.announce()
    return granted, skipped


def resume(loan_id: LoanId, *, serial_no: LoanId) -> Lock:
    """Take over the hold with this serial, to settle a known outcome. Raises LockLost.

    The hold keeps its policy, and gets a new lease and version: every earlier handle is dead.
    """
    hold = _hold_with_serial(loan_id, serial_no)
    connection = reads.database()
    grant_id = terms.new_grant_id()
    leases = transitions.amend(
        connection,
        [hold.loan_id],
        transitions.at_version,
        transitions.resumed,
        version=hold.version,
        grant_id=grant_id,
    )
    if not leases:
        raise LockLost([loan_id])
    under = replace(hold, grant_id=grant_id)
    granted = Grant(connection.alias, under, leases, {hold.loan_id: loan_id})
    granted.announce()
    return Lock(granted, hold.loan_id)


def release(
    loan_id: LoanId, *, serial_no: LoanId, version: int | None = None, failed: bool = False
) -> None:
    """End the hold with this serial, and this version if one is given. Raises LockLost."""
    wanted = None if version is None else terms.version(version)
    hold = _hold_with_serial(loan_id, serial_no)
    outcome = Outcome.FAILED if failed else Outcome.COMPLETED
    if wanted not in (None, hold.version) or not _end(hold, outcome):
        raise LockLost([loan_id])


def holder(loan_id: LoanId) -> Hold | None:
    """The loan's current hold, overdue or not."""
    key = terms.identifier(loan_id)
    return reads.holds(reads.database(), [key]).get(key)


def force_release(
    loan_id: LoanId, *, version: int, by: Any, reason: str, completed: bool | None = None
) -> None:
    """End exactly that hold, for the staff member `by`. The caller checks their permission.

    A `once` hold needs `completed`: True refuses its serial from then on, False allows it again.
    Raises LockLost if the loan has changed hands, and LockHeld while its holder is in `guard()`.
    """
    key, version = terms.identifier(loan_id), terms.version(version)
    by, reason = terms.person(by, "by"), terms.text(reason, "reason", terms.MAX_REASON).strip()
    if not by or not reason:
        raise InvalidLockRequest("A forced release needs `by` and a `reason`.")
    if not isinstance(completed, bool | None):
        raise InvalidLockRequest("completed must be True, False or None.")
    connection = reads.database()

    def end_unless_pinned(hold: Hold) -> bool:
        with suppress(contention.Busy), contention.busy_errors():  # noqa: SIM117
            with transaction.atomic(connection.alias):
                details = {"forced_by": by, "reason": reason, "completed": completed}
                return bool(reads.pin(connection, [key])) and _end(hold, Outcome.FORCED, **details)
        return False

    for _ in contention.attempts(contention.GRACE):
        hold = holder(key)
        if hold is None or hold.version != version:
            raise LockLost([loan_id])
        if hold.once and completed is None:
            raise InvalidLockRequest(
                f"{hold.trade_code} runs once per serial: say whether it `completed` on loan {key}."
            )
        if contention.retry_deadlocks(connection, partial(end_unless_pinned, hold)):
            return
    raise LockHeld({loan_id: hold})


def sweep() -> int:
    """End the holds that have timed out, but for those kept for staff. Returns how many."""
    return sweeping.sweep(reads.database())


def _hold_with_serial(loan_id: LoanId, serial_no: LoanId) -> Hold:
    serial = terms.identifier(serial_no, "serial_no")
    hold = holder(loan_id)
    if hold is None or hold.serial_no != serial:
        raise LockLost([loan_id])
    return hold


def _end(hold: Hold, outcome: Outcome, **details: Any) -> bool:
    connection = reads.database()
    ended = transitions.end(
        connection, [hold.loan_id], transitions.at_version, outcome, version=hold.version, **details
    )
    if ended:
        signals.released(connection, lambda: [hold], outcome)
    return bool(ended)
