"""The values that describe a hold."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID

from django.utils.translation import gettext, gettext_noop

from . import trades

LoanId = str | int | UUID
Status = Literal["held", "completed", "failed", "expired", "forced"]

THE_SWEEP = gettext_noop("the sweep")  # stored in place of a person's name


def name_label(name: str) -> str:
    return gettext(name) if name == THE_SWEEP else name


def idempotency_key(trade_code: str, loan_id: str, serial_no: str) -> str:
    """Banks remember these keys across our upgrades, so this formula must never change."""
    return hashlib.sha256(f"{trade_code}\n{loan_id}\n{serial_no}".encode()).hexdigest()[:32]


class Terms(NamedTuple):
    """What a grant writes on the row. Durations are in microseconds."""

    trade_code: str
    serial_no: str
    description: str
    locked_by: str
    origin: str
    api_user: str
    lease: int
    once: bool
    once_per_loan: bool
    keep: bool  # whether the hold ends only when somebody says how the trade went
    keep_alive: int | None
    reconcile: str
    reconcile_for: int | None
    # Tells this grant from one that was rolled back and had the same version and serial.
    grant_id: int


class Lease(NamedTuple):
    """One loan's share of a grant. Times come as the database's text, parsed only if asked for."""

    loan_id: str
    version: int
    locked_at: datetime | str | None
    expires_at: datetime | str | None


@dataclass(frozen=True, slots=True)
class Hold:
    """A loan's hold as it was when it was read."""

    loan_id: str
    serial_no: str
    trade_code: str
    description: str
    locked_by: str
    version: int
    # The times are None only if a plain-SQL locker left `lock_time` empty.
    locked_at: datetime | None
    expires_at: datetime | None
    overdue: bool = False
    needs_attention: bool = False
    error: str = ""
    once: bool = False
    waiting: bool = False
    origin: str = ""
    resumed_by: str = ""
    last_error: str = ""
    reconcile: str = ""
    reconcile_tries: int = 0
    reconcile_at: datetime | None = None
    reconcile_until: datetime | None = None
    # The rest is for the library's own use.
    attended: bool = field(default=False, repr=False)
    may_reconcile: bool = field(default=False, repr=False)
    due_to_reconcile: bool = field(default=False, repr=False)
    first_version: int = field(default=0, repr=False)
    lease: int = field(default=0, repr=False)
    keep: bool = field(default=False, repr=False)
    keep_alive: int | None = field(default=None, repr=False)
    api_user: str = field(default="", repr=False)
    grant_id: int = field(default=0, repr=False)

    @property
    def idempotency_key(self) -> str:
        return idempotency_key(self.trade_code, self.loan_id, self.serial_no)

    @property
    def trade_label(self) -> str:
        return trades.label(self.trade_code)

    @property
    def resumed_by_label(self) -> str:
        return name_label(self.resumed_by)

    def terms(self) -> Terms:
        """The terms that an owner of this hold acts under."""
        shared = {name: getattr(self, name) for name in Terms._fields if hasattr(self, name)}
        return Terms(**shared, once_per_loan=False, reconcile_for=None)
