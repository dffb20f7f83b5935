"""What a reviewer has typed into the decision form, and which content it was about."""

import json
from collections.abc import Iterable
from datetime import timedelta
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.db import router
from django.db.models import Case, F, QuerySet, When
from django.utils import timezone

from . import events, people
from .models import ReviewDraft, ReviewEvent

MAX_SIZE = 1_000_000  # URL-encoded; 10,000 Chinese characters take 90,000


def _all() -> QuerySet[ReviewDraft]:
    return ReviewDraft.objects.using(router.db_for_write(ReviewDraft))


def _key(queue: str, report: str, user: Any) -> str:
    return sha256(json.dumps([queue, report, people.key(user)]).encode()).hexdigest()


def _oldest_kept() -> Any:
    life = getattr(settings, "REVIEWLOCKS_DRAFT_TIMEOUT", 3 * 24 * 3600)
    return timezone.now() - timedelta(seconds=life)


def topic(fingerprint: str, history: Iterable[ReviewEvent]) -> str:
    """Changes with the report's content, and with each round of review."""
    decided = [e.pk for e in history if e.kind == events.Kind.DECISION and not e.undone]
    return sha256(json.dumps([fingerprint, decided[-1:]]).encode()).hexdigest()


def save(
    queue: str,
    report: str,
    user: Any,
    data: str,
    about: str,
    token: str = "",
    page: str = "",
    sequence: int = 0,
) -> None:
    """Keep the text, unless the same page has sent a later one or the claim has decided.

    Text about another topic is not replaced, but moved to `earlier`.
    """
    key = _key(queue, report, user)
    values = {"data": data, "about": about, "page": page, "sequence": sequence}
    changes: dict[str, Any] = {
        # First, because MySQL's assignments see those before them.
        "earlier": Case(When(about=about, then=F("earlier")), default=F("data")),
        "saved_at": timezone.now(),
        **values,
    }
    older = _all().filter(key=key, saved_at__gt=_oldest_kept())
    older = older.exclude(page=page, sequence__gt=sequence)
    if not older.update(**changes):
        delete_expired()
        if not _all().get_or_create(key=key, defaults=values | {"saved_at": timezone.now()})[1]:
            older.update(**changes)
    # Checked after the write, as a decision deletes after its commit: one of them sees the other.
    if token and events.has_decided(token):
        delete(queue, report, user)


def erase(queue: str, report: str, user: Any, page: str, sequence: int) -> None:
    """The user has deleted their text. Only the page that typed a draft may empty it."""
    own = _all().filter(key=_key(queue, report, user), page=page, sequence__lt=sequence)
    own.update(data="", sequence=sequence)


def load(queue: str, report: str, user: Any) -> ReviewDraft | None:
    return _all().filter(key=_key(queue, report, user), saved_at__gt=_oldest_kept()).first()


def delete(queue: str, report: str, user: Any) -> None:
    _all().filter(key=_key(queue, report, user)).delete()


def delete_expired() -> None:
    _all().filter(saved_at__lte=_oldest_kept()).delete()
