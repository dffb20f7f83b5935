"""The figures on the lead's board. Each is one or two queries, whatever the number of events."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from math import ceil
from statistics import median
from typing import Any

from django.db.models import Case, Count, F, Max, Min, QuerySet, Value, When
from django.utils import timezone

from .events import Kind
from .queues import ModelQueue
from .queues.model import as_datetime

MOST_BARS = 62
MEDIAN_SAMPLE = 5000  # with more decisions than this, medians come from an even sample


@dataclass(frozen=True, slots=True)
class Period:
    starts: list[datetime]  # of each bar of the chart, in local time
    end: datetime | None = None
    hourly: bool = False

    def of(self, events: QuerySet) -> QuerySet:
        events = events.filter(created_at__gte=self.starts[0])
        return events.filter(created_at__lt=self.end) if self.end else events


def today() -> date:
    now = timezone.now()
    return timezone.localdate(now) if timezone.is_aware(now) else now.date()


def last_days(days: int) -> Period:
    """At least that long, from a whole hour or day, so that daily exports leave no gap."""
    if days > 1:
        return between(today() - timedelta(days=days), today())
    now = timezone.now()
    if timezone.is_naive(now):
        hour = now.replace(minute=0, second=0, microsecond=0)
        return Period([hour - timedelta(hours=back) for back in range(24, -1, -1)], hourly=True)
    hour = timezone.localtime(now).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    starts = [timezone.localtime(hour - timedelta(hours=back)) for back in range(24, -1, -1)]
    return Period(starts, hourly=True)


def between(first: date, last: date) -> Period:
    days = (last - first).days + 1
    steps = range(0, days, ceil(days / MOST_BARS))
    starts = [as_datetime(first + timedelta(days=step)) for step in steps]
    return Period(starts, as_datetime(last + timedelta(days=1)))


@dataclass(slots=True)
class Tally:
    name: str = ""
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by queue and decision
    median: float | None = None  # seconds from the claim to the decision

    @property
    def total(self) -> int:
        return self.outcomes.total()


@dataclass(frozen=True, slots=True)
class Decisions:
    over_time: list[int]
    by_queue: dict[str, Tally]
    by_reviewer: list[Tally]


def _bar(starts: list[datetime], first: int = 0) -> Any:
    """A binary search in SQL. Not Trunc(): on MySQL that needs time zone tables."""
    if len(starts) == 1:
        return Value(first)
    half = len(starts) // 2
    earlier = When(created_at__lt=starts[half], then=_bar(starts[:half], first))
    return Case(earlier, default=_bar(starts[half:], first + half))


def decisions(events: QuerySet, period: Period) -> Decisions:
    standing = period.of(events).filter(kind=Kind.DECISION, undone=False).order_by()
    over_time = [0] * len(period.starts)
    queues: dict[str, Tally] = defaultdict(Tally)
    reviewers: dict[Any, Tally] = defaultdict(Tally)
    groups = standing.values_list("queue", "decision", "user", "user_name", _bar(period.starts))
    for queue, decision, user, name, bar, count in groups.annotate(count=Count("*")):
        over_time[bar] += count
        reviewers[user or name].name = name
        for tally in (queues[queue], reviewers[user or name]):
            tally.outcomes[queue, decision] += count

    sample = standing.exclude(seconds_held=None)
    if (total := sum(over_time)) > MEDIAN_SAMPLE:
        # By a scrambled key, since the keys of one reviewer's decisions may follow a pattern.
        share = 10_007 * MEDIAN_SAMPLE // total
        sample = sample.alias(lot=F("pk") * 7919 % 10_007).filter(lot__lte=share)
    times = defaultdict(list)
    for user, name, seconds in sample.values_list("user", "user_name", "seconds_held"):
        times[user or name].append(seconds)
    for who, tally in reviewers.items():
        tally.median = median(times[who]) if times[who] else None
    return Decisions(over_time, queues, sorted(reviewers.values(), key=lambda t: -t.total))


def most_skipped(events: QuerySet, period: Period) -> list[dict[str, Any]]:
    skips = period.of(events).filter(kind=Kind.SKIP)
    grouped = skips.values("queue", "report_id").annotate(skips=Count("*"), last=Max("pk"))
    top: list[Any] = list(grouped.order_by("-skips", "-last")[:10])
    with_reasons = skips.filter(report_id__in=[row["report_id"] for row in top]).exclude(comment="")
    latest = with_reasons.order_by("-pk")[:200]
    reasons = {(event.queue, event.report_id): event.comment for event in reversed(latest)}
    return [row | {"reason": reasons.get((row["queue"], row["report_id"]), "")} for row in top]


def oldest_wait(queue: ModelQueue, backlog: QuerySet) -> float | None:
    """In seconds; None if the queue is empty or has no time to go by."""
    oldest = queue.waiting_field and backlog.aggregate(oldest=Min(queue.waiting_field))["oldest"]
    return timezone.now().timestamp() - as_datetime(oldest).timestamp() if oldest else None


def count(rows: QuerySet, up_to: int) -> dict[str, Any]:
    """Stops counting early, so that a page costs the same for any backlog."""
    found = rows.order_by().values("pk")[: up_to + 1].count()
    return {"number": min(found, up_to), "more": found > up_to}
