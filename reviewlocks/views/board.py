"""The lead's board. It names reports by id alone: their content is for their reviewers."""

from collections import Counter
from datetime import datetime
from typing import Any

from django.contrib.auth.decorators import permission_required
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from .. import export as csv_export
from .. import oversight, registry, statistics
from ..model_queue import ModelQueue
from ..models import ReviewEvent
from .access import go, number, page, show
from .lists import count

PERIODS = {1: _("24 hours"), 7: _("7 days"), 30: _("30 days")}
CHART_WIDTH, CHART_HEIGHT = 960, 150

leads_only = permission_required("reviewlocks.view_board", raise_exception=True)


def _days(request: Any) -> int:
    days = number(request, "days")
    return days if days in PERIODS else 1


@page("GET")
@leads_only
def board(request: Any) -> HttpResponse:
    days = _days(request)
    starts = statistics.bucket_starts(days)
    claims = oversight.live_claims()
    held = Counter(claim.record.queue for claim in claims)
    queues = []
    for queue in registry.all_queues():
        row = {"title": queue.get_title(), "held": held[queue.name]}
        if isinstance(queue, ModelQueue):
            row["backlog"] = count(queue.get_backlog(request.user), 10_000)
            row["oldest"] = statistics.oldest_wait(queue, request.user)
        queues.append(row)
    titles = {queue.name: queue.get_title() for queue in registry.all_queues()}
    released, missed = number(request, "released"), number(request, "missed")
    context = {
        "notices": [("good", oversight.released_text(released))] * bool(released)
        + [("warn", oversight.missed_text(missed))] * bool(missed),
        "periods": PERIODS,
        "days": days,
        "queues": queues,
        "claims": claims,
        "may_force": request.user.has_perm("reviewlocks.force_release"),
        "reviewers": statistics.reviewers(starts[0]),
        "skipped": [
            row | {"title": titles.get(row["queue"], row["queue"])}
            for row in statistics.most_skipped(starts[0])
        ],
        "chart": _chart(starts, statistics.decisions_over_time(starts), days),
    }
    return show(request, "reviewlocks/board.html", context)


def _chart(starts: list[datetime], counts: list[int], days: int) -> dict[str, Any]:
    step = CHART_WIDTH // len(starts)
    bars = []
    for index, (start, decisions) in enumerate(zip(starts, counts, strict=True)):
        height = max(1, round(CHART_HEIGHT * decisions / max(*counts, 1)))
        bars.append(
            {
                "x": index * step + 3,
                "middle": index * step + step // 2,
                "y": 20 + CHART_HEIGHT - height,
                "height": height,
                "count": decisions,
                "label": f"{start:%H:%M}" if days == 1 else f"{start:%m-%d}",
                "labelled": days == 7 or index % 3 == 2,
            }
        )
    return {"bars": bars, "width": step - 6, "total": sum(counts)}


@page("POST")
@leads_only
@permission_required("reviewlocks.force_release", raise_exception=True)
def force_release(request: Any) -> HttpResponse:
    step = oversight.ForceRelease(request)
    if step.done:
        return go(reverse("reviewlocks:board"), released=step.released, missed=step.missed)
    return show(request, "reviewlocks/force_release.html", {"step": step})


@page("GET")
@leads_only
def export(request: Any) -> StreamingHttpResponse:
    since = statistics.bucket_starts(_days(request))[0]
    return csv_export.response(ReviewEvent.objects.filter(created_at__gte=since))
