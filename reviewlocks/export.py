"""Review events as CSV."""

import io
from collections.abc import Iterator
from datetime import UTC

from defusedcsv import csv
from django.db.models import QuerySet
from django.http import StreamingHttpResponse

COLUMNS = [
    "created_at",
    "kind",
    "queue",
    "report_id",
    "user_name",
    "holder_name",
    "decision",
    "comment",
    "seconds_held",
]


def _lines(events: QuerySet) -> Iterator[str]:
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"  # with the mark by which Excel knows UTF-8
    # Paged by key, because MySQL's driver does not stream.
    rows, last = events.order_by("pk").values_list("pk", *COLUMNS), 0
    while page := list(rows.filter(pk__gt=last)[:2000]):
        text = io.StringIO()
        csv.writer(text).writerows((at.astimezone(UTC).isoformat(), *rest) for _, at, *rest in page)
        last = page[-1][0]
        yield text.getvalue()


def response(events: QuerySet) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        _lines(events),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="review-events.csv"'},
    )
