"""The history list, its exports, and correcting a force release's answer."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext_lazy as _

from .. import arguments, locks
from ..exceptions import LockHeld, LockLost
from ..models import LoanLockHistory, Outcome
from . import export
from .base import ReadOnlyAdmin, TradeFilter


class DaysForm(forms.Form):
    since = forms.DateField(
        label=_("Ended from"), required=False, widget=forms.DateInput({"type": "date"})
    )
    until = forms.DateField(label=_("to"), required=False, widget=forms.DateInput({"type": "date"}))

    def clean(self) -> None:
        for name, day in list(self.cleaned_data.items()):
            if day and not 1970 < day.year < 9999:
                self.add_error(name, self.fields[name].error_messages["invalid"])

    def select(self, rows: QuerySet) -> QuerySet:
        """The rows that ended on those days, both included."""
        if not self.is_valid():
            return rows.none()
        if since := self.cleaned_data["since"]:
            rows = rows.filter(ended_at__gte=_midnight(since))
        if until := self.cleaned_data["until"]:
            rows = rows.filter(ended_at__lt=_midnight(until + timedelta(days=1)))
        return rows


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


class HistoryList(ChangeList):
    def get_filters_params(self, params: Any = None) -> Any:
        filters = super().get_filters_params(params)
        return {name: value for name, value in filters.items() if name not in DaysForm.base_fields}

    def get_queryset(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        self.days = DaysForm(request.GET)
        self.other_params = [(k, v) for k, v in self.params.items() if k not in self.days.fields]
        return self.days.select(super().get_queryset(request, *args, **kwargs))


class CorrectionForm(forms.Form):
    completed = forms.TypedChoiceField(
        label=_("What is the right answer?"),
        label_suffix="",
        coerce=lambda value: value == "yes",
        choices=[
            ("yes", _("The trade happened, and is posted. Never let it run again.")),
            ("no", _("The trade did not happen, or is not posted. Allow it to run again.")),
        ],
        widget=forms.RadioSelect,
    )
    reason = forms.CharField(
        label=_("Reason"), max_length=arguments.MAX_REASON, widget=forms.Textarea({"rows": 3})
    )


def _clock_time(value: datetime | None) -> str:
    return f"{template_localtime(value):%Y-%m-%d %H:%M:%S}" if value else "-"


class LoanLockHistoryAdmin(ReadOnlyAdmin):
    change_list_template = "loanlocks/admin/history_list.html"
    list_display = ["loan", "trade", "period", "how_it_ended"]
    list_display_links = None
    list_filter = ["outcome", TradeFilter, ("ended_at", admin.DateFieldListFilter)]
    search_fields = ["loan_id", "=serial_no", "locked_by", "forced_by", "settled_by"]
    ordering = ["-ended_at", "-id"]
    fields = tuple(export.COLUMNS)
    actions = None

    @admin.display(description=_("loan"), ordering="loan_id")
    def loan(self, row: LoanLockHistory) -> str:
        timeline = self.url("loaninvoicelock_change", row.loan_id)
        return format_html('<a href="{}">{}</a>', timeline, row.loan_id)

    @admin.display(description=_("trade"))
    def trade(self, row: LoanLockHistory) -> str:
        return format_html(
            '{}<div>{}</div><div class="loanlock-quiet">{}</div>',
            row.trade_label,
            row.locked_by,
            row.serial_no,
        )

    @admin.display(description=_("from, until"), ordering="ended_at")
    def period(self, row: LoanLockHistory) -> str:
        return format_html("{}<br>{}", _clock_time(row.locked_at), _clock_time(row.ended_at))

    @admin.display(description=_("outcome"), ordering="outcome")
    def how_it_ended(self, row: LoanLockHistory) -> str:
        return render_to_string("loanlocks/admin/ending.html", {"ended": row})

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return HistoryList

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(
            request, {"title": _("Lock history"), **(extra_context or {})}
        )

    def get_urls(self) -> list[URLPattern]:
        def url(route: str, view: Any, name: str, **options: Any) -> URLPattern:
            name = f"loanlocks_loanlockhistory_{name}"
            return path(route, self.admin_site.admin_view(view), options, name=name)

        return [
            url("export/", self.export_view, "export"),
            url("export-xlsx/", self.export_view, "export_xlsx", xlsx=True),
            url("<int:pk>/correct/", self.correct_view, "correct"),
            *super().get_urls(),
        ]

    def export_view(self, request: HttpRequest, xlsx: bool = False) -> HttpResponseBase:
        """Every row that the list's search and filters select."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise BadRequest("Unknown filter.") from error
        if not xlsx:
            return export.as_csv(rows)
        if export.fits_a_sheet(rows):
            return export.as_xlsx(rows)
        text = _("A sheet holds %(rows)s rows, and these are more. Choose fewer days, or CSV.")
        self.message_user(request, text % {"rows": f"{export.SHEET_ROWS:,}"}, messages.ERROR)
        history = self.url("loanlockhistory_changelist")
        return HttpResponseRedirect(f"{history}?{request.GET.urlencode()}")

    def correct_view(self, request: HttpRequest, pk: int) -> HttpResponseBase:
        if not request.user.has_perm("loanlocks.force_release"):
            raise PermissionDenied
        by_staff = self.get_queryset(request).filter(
            outcome__in=[Outcome.FORCED, Outcome.CORRECTED]
        )
        row = get_object_or_404(by_staff, pk=pk)
        standing = by_staff.filter(loan_id=row.loan_id, version=row.version, superseded=False)
        form = CorrectionForm(request.POST if request.method == "POST" else None)
        if form.is_valid():
            try:
                with suppress(LockLost):  # another correction came first, and is reported below
                    if not row.superseded:
                        locks.correct(
                            row.loan_id, version=row.version, by=request.user, **form.cleaned_data
                        )
            except LockHeld:
                form.add_error(None, _("The loan is locked now. Try again when it is free."))
        if not form.is_valid():
            title = _("Correct the answer")
            return self.page(request, "correct", title, ended=standing.last() or row, form=form)
        if standing.filter(completed=form.cleaned_data["completed"]).exists():
            self.message_user(request, _("The history now has that answer."), messages.SUCCESS)
        else:
            text = _("Nothing was changed: somebody has corrected it since the page was loaded.")
            self.message_user(request, text, messages.ERROR)
        return HttpResponseRedirect(self.url("loaninvoicelock_change", row.loan_id))
