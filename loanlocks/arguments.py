"""Checks what callers pass, and turns it into the terms that a grant writes on the row."""

import re
import secrets
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

from django.utils.functional import Promise

from . import diagnostics, trades
from .exceptions import InvalidLockRequest
from .trades import Duration
from .values import LoanId, Terms

MAX_IDENTIFIER = 64
MAX_TEXT = 255
MAX_REASON = 1000
MAX_BATCH = 100_000
MAX_SECONDS = 366 * 24 * 3600

# The serial of a trade that runs once per loan. It is part of the idempotency key: never change it.
ONLY_SERIAL = "once"

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def terms(
    trade_code: str,
    serial_no: LoanId | None,
    description: str,
    locked_by: Any,
    timeout: Duration | None,
    api_user: str,
) -> Terms:
    code = identifier(trade_code, "trade_code")
    trade = trades.get(code)
    if trade is None:
        known = ", ".join(trades.configured() or ()) or "none"
        raise InvalidLockRequest(f"Unknown trade_code {code!r}; LOANLOCKS_TRADES has {known}.")
    if timeout is None:
        timeout = trade.timeout or trades.default_timeout()
    # A client of the HTTP API can die while the web process that took its lock lives on.
    keep_alive = None if api_user else trade.keep_alive
    return Terms(
        trade_code=code,
        serial_no=_serial(serial_no, code, trade),
        description=text(description, "description"),
        locked_by=person(locked_by, "locked_by"),
        origin=diagnostics.origin(api_user),
        api_user=api_user,
        lease=lease(timeout),
        once=bool(trade.once),
        once_per_loan=trade.once == "loan",
        keep=trade.hold_on_failure,
        keep_alive=lease(keep_alive, "keep_alive") if keep_alive else None,
        reconcile=trade.reconcile,
        reconcile_for=lease(trade.reconcile_for, "reconcile_for") if trade.reconcile else None,
        grant_id=new_grant_id(),
    )


def _serial(given: LoanId | None, code: str, trade: trades.Trade) -> str:
    if given is not None:
        return identifier(given, "serial_no")
    if trade.once == "loan":
        return ONLY_SERIAL
    if trade.once:
        raise InvalidLockRequest(
            f"{code} runs once per serial, so it needs a serial_no that a retry would repeat."
        )
    return secrets.token_hex(16)


def new_grant_id() -> int:
    return secrets.randbits(63)


def identifier(value: object, name: str = "loan_id") -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, UUID)):
        raise InvalidLockRequest(f"{name} must be a str, int or UUID, not {type(value).__name__}.")
    if isinstance(value, int) and abs(value) >= 10**MAX_IDENTIFIER:
        raise InvalidLockRequest(f"{name} has more than {MAX_IDENTIFIER} digits.")
    # str.__str__ gives an enum member's value, where str() may give its name.
    key = str.__str__(value) if isinstance(value, str) else str(value)
    if not key:
        raise InvalidLockRequest(f"{name} is empty.")
    if len(key) > MAX_IDENTIFIER:
        raise InvalidLockRequest(
            f"{name} has {len(key)} characters; the limit is {MAX_IDENTIFIER}."
        )
    if CONTROL.search(key):
        raise InvalidLockRequest(f"{name} {key!r} contains a control character.")
    if key != key.strip():
        raise InvalidLockRequest(f"{name} {key!r} starts or ends with a space.")
    return key


def identifiers(loan_ids: Iterable[LoanId]) -> dict[str, LoanId]:
    """Map each id as it is stored to the id as the caller gave it."""
    if isinstance(loan_ids, (str, bytes)) or not isinstance(loan_ids, Iterable):
        raise InvalidLockRequest(f"loan_ids must be a list of ids, not {type(loan_ids).__name__}.")
    given = list(islice(loan_ids, MAX_BATCH + 1))
    if len(given) > MAX_BATCH:
        raise InvalidLockRequest(f"A batch takes at most {MAX_BATCH:,} loan ids.")
    return {identifier(loan_id): loan_id for loan_id in given}


def text(value: object, name: str, limit: int = MAX_TEXT) -> str:
    if not isinstance(value, (str, Promise)):
        raise InvalidLockRequest(f"{name} must be text, not {type(value).__name__}.")
    value = str(value)
    if len(value) > limit:
        raise InvalidLockRequest(f"{name} has {len(value)} characters; the limit is {limit}.")
    if diagnostics.UNSTORABLE.search(value):
        raise InvalidLockRequest(f"{name} contains a NUL or a lone surrogate.")
    return value


def person(value: Any, name: str) -> str:
    """A name, or a user's."""
    return text(str(value.get_username()) if hasattr(value, "get_username") else value, name)


def signature(by: Any, reason: object) -> tuple[str, str]:
    """Who overrules a hold's owner, and why. The history needs both."""
    name, why = person(by, "by"), text(reason, "reason", MAX_REASON).strip()
    if not name or not why:
        raise InvalidLockRequest("This needs `by` and a `reason`, for the history.")
    return name, why


def boolean(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidLockRequest(f"{name} must be True or False.")
    return value


def version(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) >= 2**63:
        raise InvalidLockRequest("version must be the whole number that the hold showed.")
    return value


def seconds(value: object, name: str) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise InvalidLockRequest(
            f"{name} must be seconds or a timedelta, not {type(value).__name__}."
        )
    if not 0 <= value <= MAX_SECONDS:
        raise InvalidLockRequest(f"{name} must be between 0 seconds and 366 days.")
    return value


def lease(timeout: object, name: str = "timeout") -> int:
    """A timeout in microseconds."""
    microseconds = round(seconds(timeout, name) * 1_000_000)
    if microseconds < 1000:
        raise InvalidLockRequest(f"{name} must be at least a millisecond.")
    return microseconds


def default_lease() -> int:
    return lease(trades.default_timeout(), "LOANLOCKS_TIMEOUT")
