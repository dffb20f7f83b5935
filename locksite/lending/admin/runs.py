"""Interest runs: starting one, its progress, and the loans that it skipped or failed on."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from kombu.exceptions import OperationalError as BrokerError

from locksite.submissions import Result, act_once

from .. import tasks
from ..models import InterestRun, Loan
from .base import BookAdmin
from .confirming import confirmation
from .forms import InterestForm
from .results import skipped_for

logger = logging.getLogger(__name__)

STALLED_AFTER = timedelta(minutes=10)
COUNTS = ("done", "already_done", "not_due", "skipped", "failed")
RELOAD_EVERY = "3"  # seconds, while a run on the page is under way


@dataclass(frozen=True)
class Progress:
    done: int
    already_done: int
    not_due: int
    skipped: int
    failed: int
    under_way: bool
    text: str

    @classmethod
    def of(cls, run: InterestRun) -> "Progress":
        chunks = run.chunks.all()
        counts = [
            sum(chunk.done for chunk in chunks),
            sum(chunk.already_done for chunk in chunks),
            sum(chunk.not_due for chunk in chunks),
            sum(len(chunk.skipped) for chunk in chunks),
            sum(len(chunk.failed) for chunk in chunks),
        ]
        done, already_done, not_due, skipped, failed = counts
        last_step = max((chunk.finished_at for chunk in chunks), default=run.started_at)
        under_way = False
        if run.loans is not None and sum(counts) >= run.loans:
            text = gettext("Finished")
        elif timezone.now() - last_step > STALLED_AFTER:
            text = gettext("Stalled. Check the workers, and start the day again.")
        elif run.loans is None and not chunks:
            under_way, text = True, gettext("Waiting for a worker")
        else:
            parts = {"count": sum(counts), "total": run.loans or "…"}
            under_way, text = True, gettext("Running: %(count)s of %(total)s loans") % parts
        return cls(done, already_done, not_due, skipped, failed, under_way, text)


def _column(name: str, label: Any) -> Any:
    def column(model_admin: Any, run: InterestRun) -> Any:
        return getattr(Progress.of(run), name)

    return admin.display(column, description=label)


@admin.register(InterestRun)
class InterestRunAdmin(BookAdmin):
    list_display = ("day", "started_at", "starter", "progress", *COUNTS)
    fields = list_display
    list_per_page = 20
    change_form_template = "lending/run.html"

    progress = _column("text", _("progress"))
    done = _column("done", _("done"))
    already_done = _column("already_done", _("done before"))
    not_due = _column("not_due", _("not due"))
    skipped = _column("skipped", _("skipped"))
    failed = _column("failed", _("failed"))

    @admin.display(description=_("started by"))
    def starter(self, run: InterestRun) -> Any:
        return run.started_by or _("the schedule")

    def has_view_permission(self, request: Any, obj: Any = None) -> bool:
        return request.user.has_perm("lending.view_interestchunk")

    def has_add_permission(self, request: Any) -> bool:
        return self.has_trade_permission(request) and self.has_view_permission(request)

    def get_queryset(self, request: Any) -> Any:
        return super().get_queryset(request).prefetch_related("chunks")

    def changelist_view(self, request: Any, extra_context: Any = None) -> HttpResponse:
        response: Any = super().changelist_view(request, extra_context)
        changelist = getattr(response, "context_data", {}).get("cl")
        if changelist and any(Progress.of(run).under_way for run in changelist.result_list):
            response["Refresh"] = RELOAD_EVERY
        return response

    def render_change_form(self, request: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        run = context["original"]
        reasons: dict[int, str] = {}
        for chunk in run.chunks.all():
            reasons |= {int(pk): skipped_for(code) for pk, code in chunk.skipped.items()}
            reasons |= {int(pk): gettext(error) for pk, error in chunk.failed.items()}
        page = Paginator(sorted(reasons), 100).get_page(request.GET.get("p"))
        loans = Loan.objects.filter(pk__in=page.object_list).order_by("pk")
        context |= {"page": page, "left_out": [(loan, reasons[loan.pk]) for loan in loans]}
        response = super().render_change_form(request, context, *args, **kwargs)
        if Progress.of(run).under_way:
            response["Refresh"] = RELOAD_EVERY
        return response

    def add_view(self, request: Any, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = InterestForm(request.POST if request.method == "POST" else None)
        runs = reverse("admin:lending_interestrun_changelist")
        if not form.is_valid():
            return confirmation(self, request, _("Accrue interest on all loans"), form, runs)
        act_once(request, _start(form.cleaned_data["day"], request.user))
        return redirect(runs)


def _start(day: date, user: Any) -> Iterator[Result]:
    run = InterestRun.objects.create(day=day, started_by=user.username)
    try:
        tasks.send_interest_chunks.delay(run.pk)
    except BrokerError:
        logger.exception("The interest run for %s could not be started", day)
        # A worker that gets the message after all finds no run, and does nothing.
        run.delete()
        text = gettext("Not started: the task broker is not answering. Try again later.")
        yield Result(messages.ERROR, str(day), text)
    else:
        yield Result(messages.SUCCESS, str(day), gettext("The interest run has started."))
