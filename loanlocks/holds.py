"""The values that describe a hold."""

from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

LoanId = str | int | UUID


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
    api_user: str = field(default="", repr=False)
    grant_id: int = field(default=0, repr=False)
