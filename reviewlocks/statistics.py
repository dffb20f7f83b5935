"""The figures on the lead's board. Each is one query, whatever the number of events."""

from collections import defaultdict
from datetime import datetime, timedelta
from statistics import mean
from typing import Any

from django.db.models import Case, Count, DateField, F, Max, Min, QuerySet, When, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from . import content
from .model_queue import ModelQueue
from .models import ReviewEvent

Kind = ReviewEvent.Kind


def bucket_starts(days: int) -> list[datetime]:
    """The last 24 hours for one day, else the last so many days, in local time."""
    now = timezone.now()
    now = timezone.localtime(now) if timezone.is_aware(now) else now
    hour = now.replace(minute=0, second=0, microsecond=0)
    if days == 1:
        return [hour - timedelta(hours=back) for back in reversed(range(24))]
    return [hour.replace(hour=0) - timedelta(days=back) for back in reversed(range(days))]


def _events(kind: str, since: datetime) -> QuerySet[ReviewEvent]:
    return ReviewEvent.objects.filter(kind=kind, created_at__gte=since)


def decisions_over_time(starts: list[datetime]) -> list[int]:
    # Not Trunc(): on MySQL that needs time zone tables, which many servers lack.
    latest_first = reversed(list(enumerate(starts)))
    bucket = Case(*(When(created_at__gte=start, then=index) for index, start in latest_first))
    rows = _events(Kind.DECISION, starts[0]).values(bucket=bucket).annotate(decisions=Count("*"))
    counts = {row["bucket"]: row["decisions"] for row in rows}
    return [counts.get(index, 0) for index in range(len(starts))]


def reviewers(since: datetime) -> list[dict[str, Any]]:
    """Each reviewer's number of decisions, and median time from claim to decision."""
    middle_rows = (
        _events(Kind.DECISION, since)
        .annotate(
            rank=Window(RowNumber(), partition_by="user", order_by="seconds_held"),
            total=Window(Count("pk"), partition_by="user"),
        )
        .alias(twice=F("rank") * 2)
        .filter(twice__gte=F("total"), twice__lte=F("total") + 2)
    )
    middles = defaultdict(list)
    for row in middle_rows.values("user", "user_name", "total", "seconds_held"):
        middles[row["user"]].append(row)
    people = [
        {
            "name": rows[0]["user_name"] if user is not None else None,
            "decisions": rows[0]["total"],
            "median": mean(row["seconds_held"] or 0 for row in rows),
        }
        for user, rows in middles.items()
    ]
    return sorted(people, key=lambda person: -person["decisions"])


def most_skipped(since: datetime) -> list[dict[str, Any]]:
    grouped = _events(Kind.SKIP, since).values("queue", "report_id")
    top: list[Any] = list(
        grouped.annotate(skips=Count("*"), last=Max("pk")).order_by("-skips", "-last")[:10]
    )
    with_reasons = _events(Kind.SKIP, since).filter(report_id__in=[row["report_id"] for row in top])
    latest = with_reasons.exclude(comment="").order_by("-pk")[:200]
    reasons = {(event.queue, event.report_id): event.comment for event in reversed(latest)}
    return [row | {"reason": reasons.get((row["queue"], row["report_id"]), "")} for row in top]


def oldest_wait(queue: ModelQueue, user: Any) -> float | None:
    """In seconds; None if the queue is empty or has no time to go by."""
    ordered_by = [name.lstrip("-") for name in queue.ordering if isinstance(name, str)]
    times = [name for name in ordered_by if isinstance(content.field(queue.model, name), DateField)]
    name = queue.waiting_since or next(iter(times), None)
    oldest = name and queue.get_backlog(user).aggregate(oldest=Min(name))["oldest"]
    if not oldest:
        return None
    if not isinstance(oldest, datetime):
        oldest = datetime.combine(oldest, datetime.min.time())
    return timezone.now().timestamp() - oldest.timestamp()
