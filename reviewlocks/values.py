"""The values that a queue takes and returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from django.conf import settings
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

Duration = float | timedelta

# The review page's own shortcuts: skip, comment and help.
RESERVED_KEYS = ("s", "c", "?")


@dataclass(frozen=True, slots=True)
class Holder:
    report_id: Any
    user_id: Any
    token: str = field(repr=False)
    queue: str
    claimed_at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class Claim(Holder):
    report: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class NothingFree:
    """Why Next has no report to give. `message` is what a remote service said."""

    reason: Literal["done", "held", "skipped"]
    message: str = ""


@dataclass(frozen=True, slots=True)
class Decision:
    name: str
    label: Any = ""
    needs_comment: bool = False
    key: str = ""  # its shortcut; by default the first letter of the name that is free
    stays: bool = False  # whether the report may still be in the queue afterwards


USUAL_DECISIONS = {
    "approve": Decision("approve", _("Approve")),
    "reject": Decision("reject", _("Reject"), needs_comment=True),
}


def decisions_by_name(given: Iterable[Any]) -> dict[str, Decision]:
    """Accepts Decisions, names, (name, label) pairs, or a dict of name to label."""
    decisions = []
    for item in given.items() if isinstance(given, Mapping) else given:
        if not isinstance(item, Decision):
            name, label = (item, "") if isinstance(item, str) else item
            usual = USUAL_DECISIONS.get(name, Decision(name))
            item = replace(usual, label=label or usual.label)
        decisions.append(item)
    taken = {*RESERVED_KEYS, *(decision.key for decision in decisions)}
    result = {}
    for decision in decisions:
        letters = [c for c in decision.name.lower() + "123456789" if c.isascii() and c.isalnum()]
        key = decision.key or next((c for c in letters if c not in taken), "")
        taken.add(key)
        # Not `or`: that would translate a lazy label now.
        label = (
            decision.label if decision.label != "" else capfirst(decision.name.replace("_", " "))
        )
        result[decision.name] = replace(decision, label=label, key=key)
    return result


def moment(milliseconds: float) -> datetime:
    """A time on Redis's clock: aware under USE_TZ, otherwise local."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC if settings.USE_TZ else None)


def as_timedelta(duration: Duration) -> timedelta:
    return duration if isinstance(duration, timedelta) else timedelta(seconds=duration)


def milliseconds(duration: Duration) -> int:
    return round(1000 * (duration.total_seconds() if isinstance(duration, timedelta) else duration))


def is_token(token: object) -> bool:
    return isinstance(token, str) and len(token) == 32 and token.isascii() and token.isalnum()
