"""The history list and its CSV export."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from defusedcsv import csv
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext_lazy as _

from .. import conf
from ..models import LoanLockHistory
from .base import ReadOnlyAdmin, TradeFilter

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
]


def _clock_time(value: datetime | None) -> str | None:
    return f"{template_localtime(value):%Y-%m-%d %H:%M:%S}" if value else None


def _csv(rows: QuerySet) -> Iterator[str]:
    # The byte order mark makes Excel read UTF-8.
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"
    # Paged by key: MySQL's driver would load a whole iterator() into memory.
    rows, last = rows.order_by("pk").values_list("pk", *COLUMNS), 0
    while page := list(rows.filter(pk__gt=last)[:2000]):
        text = io.StringIO()
        csv.writer(text).writerows(
            [v.astimezone(UTC).isoformat() if isinstance(v, datetime) else v for v in row[1:]]
            for row in page
        )
        last = page[-1][0]
        yield text.getvalue()


class LoanLockHistoryAdmin(ReadOnlyAdmin):
    change_list_template = "loanlocks/admin/history_list.html"
    list_display = ["loan", "trade", "serial_no", "locked_by", "start", "end", "outcome", "notes"]
    list_display_links = None
    list_filter = ["outcome", TradeFilter, ("ended_at", admin.DateFieldListFilter)]
    search_fields = ["loan_id", "serial_no", "locked_by", "forced_by"]
    ordering = ["-ended_at", "-id"]
    fields = tuple(COLUMNS)
    actions = None

    @admin.display(description=_("loan"), ordering="loan_id")
    def loan(self, row: LoanLockHistory) -> str:
        timeline = self.url("loaninvoicelock_change", row.loan_id)
        return format_html('<a href="{}">{}</a>', timeline, row.loan_id)

    @admin.display(description=_("trade"))
    def trade(self, row: LoanLockHistory) -> str:
        return conf.trade_label(row.trade_code)

    @admin.display(description=_("from"))
    def start(self, row: LoanLockHistory) -> str | None:
        return _clock_time(row.locked_at)

    @admin.display(description=_("until"), ordering="ended_at")
    def end(self, row: LoanLockHistory) -> str | None:
        return _clock_time(row.ended_at)

    @admin.display(description=_("notes"))
    def notes(self, row: LoanLockHistory) -> str:
        return f"{row.forced_by}: {row.reason}" if row.forced_by else row.error

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(
            request, {"title": _("Lock history"), **(extra_context or {})}
        )

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.export_view)
        return [path("export/", view, name="loanlocks_loanlockhistory_export"), *super().get_urls()]

    def export_view(self, request: HttpRequest) -> StreamingHttpResponse:
        """Every row that the list's search and filters select."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise BadRequest("Unknown filter.") from error
        return StreamingHttpResponse(
            _csv(rows),
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": 'attachment; filename="loan-lock-history.csv"'},
        )
