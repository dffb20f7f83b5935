"""The list of queues, and one queue's reports."""

from typing import Any

from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.utils import timezone

from .. import display, events, queues, reporting, searching
from ..queues import ModelQueue, Queue
from .access import filters, is_refresh, number, page, query_string, report_url, show

PER_PAGE = 25
COUNT_UP_TO = 1000


@page()
def index(request: Any) -> HttpResponse:
    user = request.user
    cards = [
        {
            "queue": queue,
            "waiting": isinstance(queue, ModelQueue)
            and reporting.count(queue.reports(user), COUNT_UP_TO),
            "held": _held_by(user, queue),
        }
        for queue in queues.all_queues()
        if queue.allows(user)
    ]
    return show(request, "reviewlocks/index.html", {"cards": cards})


@page()
def report_list(request: Any, queue: Queue) -> HttpResponse:
    user, chosen = request.user, filters(request, queue)
    decided = events.current().filter(user=user, queue=queue.name, kind=events.Kind.DECISION)
    context = {
        "queue": queue,
        "query": query_string(chosen),
        "held": _held_by(user, queue, chosen),
        "recent": [
            {"event": e, "label": queue.decision_label(e.decision), "undo": queue.may_undo(e)}
            for e in decided.filter(undone=False).order_by("-pk")[:8]
        ],
        "empty": queue.why_nothing_is_free(user, chosen),
    }
    if isinstance(queue, ModelQueue):
        context |= _listing(request, queue, chosen)
    return show(request, "reviewlocks/list.html", context)


def _held_by(user: Any, queue: Queue, chosen: Any = None) -> list[dict[str, Any]]:
    return [
        {
            "heading": queue.heading(report),
            "url": report_url(queue, record.id, chosen),
            "handed": record.waiting,
        }
        for record, report in queue.held_reports(user)
    ]


def _listing(request: Any, queue: ModelQueue, chosen: dict[str, str]) -> dict[str, Any]:
    user, columns = request.user, searching.columns(queue)
    search = request.GET.get("q", "").replace("\0", "").strip()[:200]
    rows = searching.search(queue, search, queue.reports(user, chosen))
    page_number = max(1, number(request, "page", 1))
    reports = list(rows[(page_number - 1) * PER_PAGE : page_number * PER_PAGE + 1])
    shown = {queue.key_of(report): report for report in reports[:PER_PAGE]}
    prefetch_related_objects(reports, *display.relations(queue.model, columns))
    holders, skipped = queue.who_holds(list(shown)), set(queue.survey(user).skipped)
    values, now = queue.clean_filters(chosen), timezone.now()
    return {
        "listed": True,
        "columns": [queue.label(name) for name in columns],
        "rows": [
            {
                "heading": queue.heading(report),
                "url": report_url(queue, key, chosen),
                "cells": [queue.show(report, name) for name in columns],
                "urgent": queue.is_urgent(report),
                "overdue": (due := queue.due_at(report)) is not None and due <= now,
                "mine": key in holders and holders[key].user == user,
                "holder": key in holders and holders[key].name,
                "skipped": key in skipped,
            }
            for key, report in shown.items()
        ],
        "filters": [
            {
                "name": name,
                "label": queue.label(name),
                "value": chosen.get(name, ""),
                "choices": searching.filter_choices(queue, name, user, values.get(name)),
            }
            for name in (() if is_refresh(request) else queue.filter_fields)
        ],
        "search": search,
        "total": reporting.count(rows, COUNT_UP_TO),
        "page": page_number,
        "has_next": len(reports) > PER_PAGE,
    }
