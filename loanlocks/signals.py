"""Signals and log lines. Both come after the commit, and neither can undo it."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from django.dispatch import Signal

from .engine.backends import Backend
from .models import LoanInvoiceLock, Outcome
from .values import Hold

logger = logging.getLogger("loanlocks")

lock_acquired = Signal()  # hold
lock_released = Signal()  # hold, outcome
lock_kept = Signal()  # hold, error

# Holds are built only if somebody listens: a batch has up to 100,000.
Holds = Callable[[], Iterable[Hold]]


def acquired(db: Backend, holds: Holds) -> None:
    _announce(db, lock_acquired, holds, logging.DEBUG, "acquired")


def released(db: Backend, holds: Holds, outcome: Outcome) -> None:
    level = logging.INFO if outcome == Outcome.COMPLETED else logging.WARNING
    _announce(db, lock_released, holds, level, outcome.value, outcome=outcome.value)


def kept(db: Backend, holds: Holds, error: str) -> None:
    _announce(db, lock_kept, holds, logging.ERROR, "needs attention", error=error)


def _announce(
    db: Backend, signal: Signal, holds: Holds, level: int, event: str, **extra: Any
) -> None:
    def send() -> None:
        for hold in holds():
            logger.log(
                level, "loan=%r trade=%r holder=%r: %s",
                hold.loan_id, hold.trade_code, hold.locked_by, event,
            )  # fmt: skip
            signal.send_robust(LoanInvoiceLock, hold=hold, **extra)

    if signal.receivers or logger.isEnabledFor(level):
        db.after_commit(send)
