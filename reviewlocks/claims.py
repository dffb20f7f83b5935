"""The values that describe a claim."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.conf import settings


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


def moment(milliseconds: float) -> datetime:
    """A time on Redis's clock: aware under USE_TZ, otherwise local."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC if settings.USE_TZ else None)
