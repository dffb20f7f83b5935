"""Signals and log lines. Both come after the commit, and neither can undo it."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.dispatch import Signal

from .holds import Hold
from .models import LoanInvoiceLock, Outcome

logger = logging.getLogger("loanlocks")

lock_acquired = Signal()  # hold
lock_released = Signal()  # hold, outcome
lock_kept = Signal()  # hold, error

# Holds are built only if somebody listens: a batch has up to 100,000.
Holds = Callable[[], Iterable[Hold]]


def acquired(connection: Connection, holds: Holds) -> None:
    _announce(connection, lock_acquired, holds, logging.DEBUG, "acquired")


def released(connection: Connection, holds: Holds, outcome: Outcome) -> None:
    level = logging.INFO if outcome == Outcome.COMPLETED else logging.WARNING
    _announce(connection, lock_released, holds, level, outcome.value, outcome=outcome.value)


def kept(connection: Connection, holds: Holds, error: str) -> None:
    _announce(connection, lock_kept, holds, logging.ERROR, "kept for staff", error=error)


def _announce(
    connection: Connection, signal: Signal, holds: Holds, level: int, event: str, **extra: Any
) -> None:
    def send() -> None:
        for hold in holds():
            logger.log(
                level, "loan=%r trade=%r holder=%r: %s",
                hold.loan_id, hold.trade_code, hold.locked_by, event,
            )  # fmt: skip
            signal.send_robust(LoanInvoiceLock, hold=hold, **extra)

    if signal.receivers or logger.isEnabledFor(level):
        connection.on_commit(send, robust=True)
