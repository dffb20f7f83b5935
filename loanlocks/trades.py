"""Each trade's policy, read from the settings on access."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from django.conf import settings

Duration = float | timedelta


@dataclass(frozen=True, slots=True)
class Trade:
    """One entry of LOANLOCKS_TRADES."""

    label: str = ""
    timeout: Duration | None = None
    hold_on_failure: bool = False
    once: bool | Literal["loan"] = False
    keep_alive: Duration | None = None
    reconcile: str = ""
    reconcile_for: Duration = timedelta(hours=12)


def default_timeout() -> Duration:
    return getattr(settings, "LOANLOCKS_TIMEOUT", 1800)


def configured() -> dict[str, Any] | None:
    return getattr(settings, "LOANLOCKS_TRADES", None)


def get(code: str) -> Trade | None:
    """The trade's policy, or None if the settings list trades and this is not one of them."""
    known = configured()
    if known is None:
        return Trade()
    return Trade(**known[code]) if code in known else None


def label(code: str) -> str:
    """A name to show, also for a code that is no longer, or never was, in the settings."""
    return str((configured() or {}).get(code, {}).get("label") or code)
