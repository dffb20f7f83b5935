"""The lock list, and one loan's timeline."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import locks, trades
from ..models import LoanLockHistory
from .base import CappedPaginator, ReadOnlyAdmin, TradeFilter
from .force import ForceReleaseMixin, hold_key
from .reconcile import ReconcileMixin

# Two missed runs, even of a sweep that is due only every five minutes.
SWEEP_IS_LATE = 600

STATES = {
    "held": _("Held"),
    "waiting": _("Waiting"),
    "overdue": _("Overdue"),
    "attention": _("Needs attention"),
    "free": _("Free"),
    "all": _("All"),
}
COUNTED = {
    "held": "held",
    "waiting": "waiting",
    "overdue": "overdue",
    "attention": "needing_attention",
}


def state_of(row: Any) -> str:
    if not row.is_held:
        return "free"
    if row.needs_attention:
        return "attention"
    return "overdue" if row.is_overdue else "waiting" if row.is_waiting else "held"


def duration(start: Any, end: Any) -> str:
    minutes, seconds = divmod(max(0, round(end.timestamp() - start.timestamp())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return gettext("%(hours)d h %(minutes)d min") % {"hours": hours, "minutes": minutes}
    return gettext("%(minutes)d min %(seconds)d s") % {"minutes": minutes, "seconds": seconds}


class StateFilter(admin.SimpleListFilter):
    """Starts on the held locks, since most rows are free; a search looks through them all."""

    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Iterable[tuple[str, Any]]:
        return STATES.items()

    def value(self) -> str:
        chosen = super().value()
        return chosen if chosen in STATES else "all" if self.request.GET.get("q") else "held"

    def choices(self, changelist: Any) -> Iterator[Any]:
        return iter(list(super().choices(changelist))[1:])

    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet:
        return {
            "held": queryset.held,
            "waiting": queryset.waiting,
            "overdue": queryset.overdue,
            "attention": queryset.needing_attention,
            "free": queryset.free,
            "all": queryset.all,
        }[self.value()]()


class HeldTradeFilter(TradeFilter):
    column = "lock_trade_code"

    def recent(self, rows: Any) -> QuerySet:
        return rows.held().order_by()

    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet:
        # A free row still carries its last trade.
        return super().queryset(request, queryset.held() if self.value() else queryset)


class MomentForm(forms.Form):
    at = forms.DateTimeField(
        label=_("Who held it at"),
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
    )

    def clean_at(self) -> Any:
        at = self.cleaned_data["at"]
        if at and not 1970 < at.year < 9999:
            raise forms.ValidationError(self.fields["at"].error_messages["invalid"])
        return at


class LoanInvoiceLockAdmin(ReconcileMixin, ForceReleaseMixin, ReadOnlyAdmin):
    change_list_template = "loanlocks/admin/lock_list.html"
    list_display = ["loan_id", "state", "trade", "serial", "holder", "age", "time_left"]
    list_filter = [StateFilter, HeldTradeFilter]
    search_fields = ["loan_id", "=lock_serial_no", "=lock_trade_code", "locked_by"]
    ordering = ["loan_id"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        rows: Any = super().get_queryset(request)
        return rows.with_state()

    @admin.display(description=_("state"))
    def state(self, row: Any) -> str:
        state = state_of(row)
        badge = format_html('<span class="loanlock loanlock-{}">{}</span>', state, STATES[state])
        if state == "free":
            return badge
        # The hidden field lets force release tell whether this is still the hold that was shown.
        return format_html(
            '{}<input type="hidden" name="shown" value="{}"><div class="loanlock-error">{}</div>',
            badge,
            hold_key(row.loan_id, row.version),
            Truncator(row.failure).chars(120) if row.failure else "",
        )

    @admin.display(description=_("trade"), ordering="lock_trade_code")
    def trade(self, row: Any) -> str | None:
        return _if_held(row, trades.label(row.lock_trade_code or ""))

    @admin.display(description=_("serial"))
    def serial(self, row: Any) -> str | None:
        return _if_held(row, row.lock_serial_no)

    @admin.display(description=_("holder"))
    def holder(self, row: Any) -> str | None:
        return _if_held(row, row.holder)

    @admin.display(description=_("age"), ordering="-lock_time")
    def age(self, row: Any) -> str | None:
        if not _if_held(row, row.lock_time):
            return None
        since = date_format(template_localtime(row.lock_time), "Y-m-d H:i:s")
        return format_html('<span title="{}">{}</span>', since, duration(row.lock_time, row.now))

    @admin.display(description=_("time left"), ordering="expires_at")
    def time_left(self, row: Any) -> str | None:
        if not _if_held(row, row.expires_at):
            return None
        if row.is_overdue:
            return gettext("%(time)s overdue") % {"time": duration(row.expires_at, row.now)}
        return gettext("Kept") if row.needs_attention else duration(row.now, row.times_out_at)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        rows: Any = super().get_queryset(request)
        by_trade = list(rows.by_trade())
        context = {
            "title": _("Loan locks"),
            "counts": [
                (name, STATES[name], sum(trade[column] for trade in by_trade))
                for name, column in COUNTED.items()
            ],
            "sweep_late_by": _sweep_late_by(by_trade),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        """The loan's timeline: its current hold, then those that have ended."""
        may_see_hold = self.has_view_permission(request)
        may_see_history = request.user.has_perm("loanlocks.view_loanlockhistory")
        if request.method == "POST" or not (may_see_hold or may_see_history):
            raise PermissionDenied
        row = self.get_object(request, unquote(object_id))
        if row is None:
            raise Http404
        hold = locks.holder(row.pk) if may_see_hold and row.is_held else None
        history = LoanLockHistory.objects.using(row._state.db).filter(loan_id=row.pk)
        form = MomentForm(request.GET)
        at = form.cleaned_data["at"] if form.is_valid() else None
        held_then = bool(hold)
        if at:
            # "02:14" means any time in that minute.
            until = at + timedelta(seconds=1 if at.second else 60)
            history = history.filter(Q(locked_at__lt=until) | Q(locked_at=None), ended_at__gte=at)
            held_then &= at <= row.now and (not row.lock_time or row.lock_time < until)
        page = CappedPaginator(history.order_by("-version", "-pk"), 50).get_page(
            request.GET.get("page")
        )
        return self.page(
            request,
            "timeline",
            _("Loan %(loan)s") % {"loan": row.pk},
            row=row,
            hold=hold,
            hold_key=hold and hold_key(hold.loan_id, hold.version),
            state=state_of(row),
            state_label=STATES[state_of(row)],
            time_left=self.time_left(row),
            held_then=held_then,
            form=form,
            at=at,
            page=page,
            may_see_hold=may_see_hold,
            may_see_history=may_see_history,
            may_force=self.has_force_release_permission(request),
            may_reconcile=self.has_reconcile_permission(request),
        )


def _sweep_late_by(by_trade: list[dict[str, Any]]) -> str | None:
    """How long the oldest hold has been overdue, if a running sweep would have ended it."""
    overdue = [(t["overdue_since"], t["now"]) for t in by_trade if t["overdue_since"]]
    if not overdue:
        return None
    since, now = min(overdue)
    return duration(since, now) if now.timestamp() - since.timestamp() > SWEEP_IS_LATE else None


def _if_held(row: Any, value: Any) -> Any:
    return value if row.is_held and value else None
