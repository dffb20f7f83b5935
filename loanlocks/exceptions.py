from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from django.db import OperationalError

from .values import Hold, LoanId


class LoanLockError(Exception):
    """Base class. `code` is stable, and is what the HTTP API answers with."""

    code = "loan_lock_error"


class LockHeld(LoanLockError):
    """Somebody else has the loan. A hold is None while its holder has not committed."""

    code = "lock_held"

    def __init__(self, holders: Mapping[LoanId, Hold | None] | list[Any]) -> None:
        if isinstance(holders, list):  # as `args` gave them
            holders = {loan_id: hold and Hold(**hold) for loan_id, hold in holders}
        super().__init__(holders)
        self.holders = holders
        self.loan_id, self.holder = next(iter(holders.items()))

    @property
    def args(self) -> tuple[Any, ...]:  # type: ignore[override]
        """In a form that JSON can carry: Celery rebuilds a task's exception from this."""
        return ([[loan_id, hold and asdict(hold)] for loan_id, hold in self.holders.items()],)

    def __str__(self) -> str:
        if hold := self.holder:
            by = f"{hold.trade_code} (serial {hold.serial_no}) since {hold.locked_at}"
        else:
            by = "a transaction that has not committed"
        others = len(self.holders) - 1
        more = f"; {others} more of the loans are held" if others else ""
        return f"Loan {self.loan_id} is held by {by}{more}."


class LockLost(LoanLockError):
    """The hold has ended or changed hands, so nothing was done to these loans."""

    code = "lock_lost"

    def __init__(self, loan_ids: Sequence[LoanId]) -> None:
        super().__init__(loan_ids)
        self.loan_ids = loan_ids

    def __str__(self) -> str:
        return f"The hold on {_loans(self.loan_ids)} has ended or changed hands."


class AlreadyCompleted(LoanLockError):
    """A `once` trade has already completed on these loans.

    `serial_no` is None for a trade that runs once per loan, whatever the serial.
    """

    code = "already_completed"

    def __init__(self, loan_ids: Sequence[LoanId], trade_code: str, serial_no: str | None) -> None:
        super().__init__(loan_ids, trade_code, serial_no)
        self.loan_ids = loan_ids
        self.trade_code = trade_code
        self.serial_no = serial_no

    def __str__(self) -> str:
        serial = f" with serial {self.serial_no}" if self.serial_no else ""
        return f"{self.trade_code}{serial} has already completed on {_loans(self.loan_ids)}."


class OutcomeMissing(LoanLockError):
    """A `with` block ended without saying how the trade went. The holds need attention."""

    code = "outcome_missing"

    def __init__(self, loan_ids: Sequence[LoanId]) -> None:
        super().__init__(loan_ids)
        self.loan_ids = loan_ids

    def __str__(self) -> str:
        return (
            f"The trade on {_loans(self.loan_ids)} ended with no outcome, so its hold is kept. "
            "End it with complete(), release() or hand_off()."
        )


class NotOwner(LoanLockError):
    """The hold belongs to another user of the HTTP API, or to none."""

    code = "not_owner"


class TransactionConflict(LoanLockError, OperationalError):
    """The database will not let the caller's transaction go on. Run all of it again."""

    code = "transaction_conflict"


class UnsafeTransaction(LoanLockError):
    """A lock that has to survive a rollback was asked for inside a transaction."""

    code = "unsafe_transaction"


class InvalidLockRequest(LoanLockError, ValueError):
    """An argument is malformed or past its limit. Nothing was changed."""

    code = "invalid_request"


def _loans(loan_ids: Sequence[Any]) -> str:
    shown = ", ".join(map(str, islice(loan_ids, 5)))
    more = f" and {len(loan_ids) - 5} more" if len(loan_ids) > 5 else ""
    return f"loan{'s' if len(loan_ids) > 1 else ''} {shown}{more}"
