"""Server-side drafts of the decision form."""

import json
from datetime import timedelta
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.db import router
from django.db.models import QuerySet
from django.utils import timezone

from . import events, people
from .models import ReviewDraft

MAX_SIZE = 200_000  # URL-encoded; 10,000 Chinese characters take 90,000


def _all() -> QuerySet[ReviewDraft]:
    return ReviewDraft.objects.using(router.db_for_write(ReviewDraft))


def _key(queue: str, report: str, user: Any) -> str:
    return sha256(json.dumps([queue, report, people.key(user)]).encode()).hexdigest()


def _oldest_kept() -> Any:
    life = getattr(settings, "REVIEWLOCKS_DRAFT_TIMEOUT", 3 * 24 * 3600)
    return timezone.now() - timedelta(seconds=life)


def save(
    queue: str, report: str, user: Any, data: str, token: str, page: str = "", sequence: int = 0
) -> None:
    """Keep the text, unless the same page has sent a later one or the claim has decided."""
    key = _key(queue, report, user)
    values = {"data": data, "page": page, "sequence": sequence, "saved_at": timezone.now()}
    older = _all().filter(key=key).exclude(page=page, sequence__gt=sequence)
    if not older.update(**values):
        delete_expired()
        if not _all().get_or_create(key=key, defaults=values)[1]:
            older.update(**values)
    # Checked after the write, as a decision deletes after its commit: one of them sees the other.
    if events.has_decided(token):
        delete(queue, report, user)


def load(queue: str, report: str, user: Any) -> str | None:
    fresh = _all().filter(key=_key(queue, report, user), saved_at__gt=_oldest_kept())
    return fresh.values_list("data", flat=True).first()


def delete(queue: str, report: str, user: Any) -> None:
    _all().filter(key=_key(queue, report, user)).delete()


def delete_expired() -> None:
    _all().filter(saved_at__lte=_oldest_kept()).delete()
