"""Lock history as a file, in constant memory."""

import io
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import xlsxwriter
from defusedcsv import csv
from django.db.models import QuerySet
from django.http import FileResponse, StreamingHttpResponse
from django.utils import timezone

COLUMNS = [
    "loan_id",
    "trade_code",
    "serial_no",
    "description",
    "version",
    "locked_by",
    "locked_at",
    "ended_at",
    "outcome",
    "completed",
    "error",
    "forced_by",
    "reason",
    "settled_by",
    "origin",
    "superseded",
]
NAME = "loan-lock-history"
SHEET_ROWS = 1_048_575  # below the heading


def _pages(rows: QuerySet) -> Iterator[list[Any]]:
    # Paged by key: MySQL's driver would load a whole iterator() into memory.
    rows, last = rows.order_by("pk").values_list("pk", *COLUMNS), 0
    while page := list(rows.filter(pk__gt=last)[:2000]):
        last = page[-1][0]
        yield [row[1:] for row in page]


def as_csv(rows: QuerySet) -> StreamingHttpResponse:
    def lines() -> Iterator[str]:
        # The byte order mark makes Excel read UTF-8.
        yield "\ufeff" + ",".join(COLUMNS) + "\r\n"
        for page in _pages(rows):
            text = io.StringIO()
            csv.writer(text).writerows(
                [v.astimezone(UTC).isoformat() if isinstance(v, datetime) else v for v in row]
                for row in page
            )
            yield text.getvalue()

    return StreamingHttpResponse(
        lines(),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{NAME}.csv"'},
    )


def fits_a_sheet(rows: QuerySet) -> bool:
    return not rows.order_by()[SHEET_ROWS:].exists()


def as_xlsx(rows: QuerySet) -> FileResponse:
    """Text stays text, and times are dates in the zone that the page shows."""
    file, zone = tempfile.TemporaryFile(), timezone.get_current_timezone()  # noqa: SIM115
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(file, options | {"remove_timezone": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(COLUMNS) - 1, 20)
        sheet.write_row(0, 0, COLUMNS, book.add_format({"bold": True}))
        for number, row in enumerate(chain.from_iterable(_pages(rows)), 1):
            for column, value in enumerate(row):
                if isinstance(value, datetime):
                    sheet.write_datetime(number, column, value.astimezone(zone))
                elif not isinstance(value, str):
                    sheet.write(number, column, value)
                elif value:
                    sheet.write_string(number, column, value)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"{NAME}.xlsx")
