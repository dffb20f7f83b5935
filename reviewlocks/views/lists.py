"""The list of queues, and one queue's reports."""

from functools import reduce
from operator import or_
from typing import Any

from django.db.models import CharField, Q, QuerySet, TextField
from django.http import HttpResponse

from .. import content, events, people, registry
from ..base import Queue
from ..model_queue import ModelQueue
from .access import number, page, report_url, show
from .notices import notices

PER_PAGE = 25
COUNT_UP_TO = 1000


def count(rows: QuerySet, up_to: int = COUNT_UP_TO) -> dict[str, Any]:
    """Stops counting early, so that a page costs the same for any backlog."""
    found = rows.order_by().values("pk")[: up_to + 1].count()
    return {"number": min(found, up_to), "more": found > up_to}


@page("GET")
def index(request: Any) -> HttpResponse:
    cards = [
        {
            "queue": queue,
            "waiting": isinstance(queue, ModelQueue) and count(queue.reports(request.user)),
            "held": _held_by(request.user, queue),
        }
        for queue in registry.all_queues()
        if queue.allows(request.user)
    ]
    return show(request, "reviewlocks/index.html", {"cards": cards})


@page("GET")
def report_list(request: Any, queue: Queue) -> HttpResponse:
    user = request.user
    decided = events.current().filter(user=user, queue=queue.name, kind=events.Kind.DECISION)
    context = {
        "queue": queue,
        "held": _held_by(user, queue),
        "recent": [(e, queue.decision_label(e.decision)) for e in decided.order_by("-pk")[:8]],
    }
    if isinstance(queue, ModelQueue):
        context |= _listing(request, queue)
    elif "none" in request.GET and queue.survey(user).skipped:
        context["empty"] = "skipped"
    context["notices"] = notices(request, queue, "none" if context.get("empty") else "")
    return show(request, "reviewlocks/list.html", context)


def _held_by(user: Any, queue: Queue) -> list[dict[str, Any]]:
    return [
        {"heading": queue.heading(report), "url": report_url(queue, key)}
        for key, report in queue.held_reports(user).items()
    ]


def _listing(request: Any, queue: ModelQueue) -> dict[str, Any]:
    user, model = request.user, queue.model
    columns = queue.list_fields
    if columns is None:
        columns = [f for f in queue.fields if not isinstance(content.field(model, f), TextField)][
            :4
        ]
    search = request.GET.get("q", "").replace("\0", "").strip()[:200]
    rows = _search(queue, search, queue.reports(user))
    total = count(rows)
    rows = queue.with_related(rows, columns)
    page_number = max(1, number(request, "page", 1))
    reports = list(rows[(page_number - 1) * PER_PAGE : page_number * PER_PAGE + 1])
    shown = {queue.key_of(report): report for report in reports[:PER_PAGE]}

    claims = {record.id: record for record in queue.live(queue.store.read(list(shown))[1])}
    holders = people.fetch(record.user for record in claims.values())
    skipped = set(queue.survey(user).skipped)
    return {
        "listed": True,
        "columns": [content.label(model, name) for name in columns],
        "rows": [
            {
                "heading": queue.heading(report),
                "url": report_url(queue, key),
                "cells": [content.value(report, name) for name in columns],
                "mine": key in claims and claims[key].user == people.key(user),
                "holder": key in claims and people.name(holders.get(claims[key].user)),
                "skipped": key in skipped,
            }
            for key, report in shown.items()
        ],
        "search": search,
        "total": total,
        "page": page_number,
        "has_next": len(reports) > PER_PAGE,
        "empty": queue.why_nothing_is_free(user),
    }


def _search(queue: ModelQueue, text: str, rows: QuerySet) -> QuerySet:
    names = queue.search_fields
    if names is None:
        text_types = (CharField, TextField)
        names = [f for f in queue.fields if isinstance(content.field(queue.model, f), text_types)]
    for word in text.split()[:10]:
        matches = [Q(**{f"{name}__icontains": word}) for name in names]
        if (key := queue.to_key(word.removeprefix("#"))) is not None:
            matches.append(Q(pk=queue.to_pk(key)))
        rows = rows.filter(reduce(or_, matches, Q(pk__in=[])))
    return rows
