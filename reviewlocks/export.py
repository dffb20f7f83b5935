"""Review events as CSV and as XLSX."""

import io
import json
from collections.abc import Iterator
from datetime import UTC
from tempfile import TemporaryFile
from typing import Any

from defusedcsv import csv
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import FileResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from xlsxwriter import Workbook

COLUMNS = [
    *("created_at", "kind", "queue", "report_id", "user_name", "holder_name", "decision"),
    *("comment", "seconds_held", "receiver_name", "undone", "data"),
]
SHEET_ROWS, CELL_LENGTH = 1_048_576, 32_767  # Excel's limits


def _pages(events: QuerySet) -> Iterator[list[tuple[Any, ...]]]:
    """Paged by key, because MySQL's driver does not stream."""
    rows, last = events.order_by("pk").values_list("pk", *COLUMNS), 0
    while page := list(rows.filter(pk__gt=last)[:2000]):
        last = page[-1][0]
        yield [
            (*cells, json.dumps(data, ensure_ascii=False) if data else "")
            for _pk, *cells, data in page
        ]


def _lines(events: QuerySet) -> Iterator[str]:
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"  # with the mark by which Excel knows UTF-8
    for page in _pages(events):
        text = io.StringIO()
        csv.writer(text).writerows((at.astimezone(UTC).isoformat(), *rest) for at, *rest in page)
        yield text.getvalue()


def as_csv(events: QuerySet) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        _lines(events),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="review-events.csv"'},
    )


def as_xlsx(events: QuerySet) -> StreamingHttpResponse:
    """Times are in the current zone. Raises ValidationError if one sheet cannot hold the rows."""
    if events.order_by()[SHEET_ROWS - 1 :].exists():
        text = _("A sheet holds %(count)s events. Choose fewer, or export CSV.")
        raise ValidationError(text % {"count": f"{SHEET_ROWS - 1:,}"})
    file, zone = TemporaryFile(), timezone.get_current_timezone()  # noqa: SIM115
    with Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        time_format = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet.set_column(0, len(COLUMNS) - 1, 20)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, [f"created_at ({zone})", *COLUMNS[1:]], book.add_format({"bold": 1}))
        for number, (at, *cells, data) in enumerate((r for p in _pages(events) for r in p), 1):
            local = at.astimezone(zone).replace(tzinfo=None) if at.tzinfo else at
            sheet.write_datetime(number, 0, local, time_format)
            # Long form data runs on into the cells to its right.
            cells += [data[at : at + CELL_LENGTH] for at in range(0, len(data), CELL_LENGTH)]
            for column, value in enumerate(cells, 1):
                if isinstance(value, str) and value:  # never taken for a number, link or formula
                    sheet.write_string(number, column, value)
                elif isinstance(value, bool | float):
                    sheet.write(number, column, value)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename="review-events.xlsx")


FORMATS = {"csv": as_csv, "xlsx": as_xlsx}
