"""For a host's own tests."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import arguments, locks, trades
from .engine import amend, reads, states
from .engine.clock import Later, Now
from .engine.keepalive import keeper
from .exceptions import LockLost
from .values import Hold, LoanId


@contextmanager
def held(loan_id: LoanId, trade_code: str | None = None) -> Iterator[Hold]:
    """Somebody else holds the loan in this block: for the trade given, or the first there is."""
    code = trade_code or next(iter(trades.configured() or ["TEST"]))
    serial = f"test-{arguments.new_grant_id()}"
    lock = locks.acquire(loan_id, trade_code=code, serial_no=serial, locked_by="somebody else")
    try:
        yield lock.hold
    finally:
        with suppress(LockLost):
            lock.release(failed=True)


def expire(loan_id: LoanId) -> None:
    """Make the loan's hold time out now, as if its holder had stalled. Raises LockLost if none."""
    hold = locks.holder(loan_id)
    if hold is None:
        raise LockLost([loan_id])
    keeper.stop(hold.grant_id, [hold.loan_id])
    amend.amend(reads.database(), [hold.loan_id], _any_hold, _timed_out)


def _any_hold() -> Any:
    return states.HELD


def _timed_out() -> dict[str, Any]:
    return {"expire_time": Later(Now(), -1000), "reconcile_at": None}
