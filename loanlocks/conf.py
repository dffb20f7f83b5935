"""The app's settings, read on access."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings

from .exceptions import InvalidLockRequest


@dataclass(frozen=True, slots=True)
class Trade:
    """One entry of LOANLOCKS_TRADES."""

    label: str = ""
    timeout: float | timedelta | None = None
    hold_on_failure: bool = False
    once: bool = False


def default_timeout() -> float | timedelta:
    return getattr(settings, "LOANLOCKS_TIMEOUT", 1800)


def trades() -> dict[str, Any] | None:
    return getattr(settings, "LOANLOCKS_TRADES", None)


def trade(code: str) -> Trade:
    known = trades()
    if known is None:
        return Trade()
    if code not in known:
        raise InvalidLockRequest(
            f"Unknown trade_code {code!r}; LOANLOCKS_TRADES has {', '.join(known) or 'none'}."
        )
    return Trade(**known[code])


def trade_label(code: str) -> str:
    """A name to show, also for a code that is no longer, or never was, in the settings."""
    return str((trades() or {}).get(code, {}).get("label") or code)
