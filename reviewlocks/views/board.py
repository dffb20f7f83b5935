"""The lead's board. It names reports by id alone: their content is for their reviewers."""

from collections import Counter
from datetime import date
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .. import export, oversight, reporting
from ..models import ReviewEvent
from ..queues import ModelQueue, Queue, registry
from . import story
from .access import page, query_string, show, tell

PERIODS = {1: _("24 hours"), 7: _("7 days"), 30: _("30 days")}
CHART_WIDTH, CHART_HEIGHT = 960, 150
CLAIMS_PER_PAGE = 50
COUNT_UP_TO = 10_000


def _day(label: Any) -> forms.DateField:
    limits = [MinValueValidator(date(1971, 1, 1)), MaxValueValidator(date(2999, 1, 1))]
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(label=label, required=False, validators=limits, widget=widget)


class Scope(forms.Form):
    """The board's filters, which its exports follow too."""

    queue = forms.ChoiceField(label=_("Queue"), required=False)
    days = forms.TypedChoiceField(choices=PERIODS, coerce=int, required=False)
    first = _day(_("From"))
    last = _day(_("To"))

    def __init__(self, request: Any) -> None:
        if not oversight.has_board(request.user):
            raise PermissionDenied
        super().__init__(request.GET, label_suffix="")
        self.lead, self.allowed = request.user, oversight.board_queues(request.user)
        titles = [(queue.name, queue.get_title()) for queue in self.allowed]
        self.fields["queue"].choices = [("", _("All queues")), *titles]  # type: ignore[attr-defined]
        self.full_clean()

    def clean(self) -> None:
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        if first and first > (last or reporting.today()):
            self.add_error("first", _("The first day comes after the last."))

    @property
    def chosen_queue(self) -> str:
        return self.cleaned_data.get("queue", "")

    @property
    def queues(self) -> list[Queue]:
        return [queue for queue in self.allowed if self.chosen_queue in ("", queue.name)]

    @property
    def preset(self) -> int | None:
        dated = self.cleaned_data.get("first") or self.cleaned_data.get("last")
        return None if dated else self.cleaned_data.get("days") or 1

    def period(self) -> reporting.Period:
        if self.preset:
            return reporting.last_days(self.preset)
        last = self.cleaned_data.get("last") or reporting.today()
        return reporting.between(self.cleaned_data.get("first") or last, last)

    def events(self) -> QuerySet:
        found = oversight.board_events(self.lead, ReviewEvent.objects.all())
        return found.filter(queue=self.chosen_queue) if self.chosen_queue else found

    def claims(self) -> list[oversight.LiveClaim]:
        names = {queue.name for queue in self.queues}
        everything = not self.chosen_queue and self.lead.has_perm("reviewlocks.view_board")
        claims = oversight.live_claims(self.lead)
        return [claim for claim in claims if everything or claim.queue.name in names]


def _outcomes(tally: reporting.Tally | None) -> list[tuple[str, int]]:
    labelled: Counter[str] = Counter()
    for (queue, decision), count in tally.outcomes.items() if tally else ():
        labelled[str(oversight.decision_label(queue, decision))] += count
    return labelled.most_common()


@page()
def board(request: Any) -> HttpResponse:
    scope = Scope(request)
    period, events, claims = scope.period(), scope.events(), scope.claims()
    decisions = reporting.decisions(events, period)
    held = Counter(claim.record.queue for claim in claims)
    context = {
        "scope": scope,
        "periods": PERIODS,
        "now": timezone.now(),
        "queues": [
            _backlog(queue, request.user)
            | {"held": held[queue.name], "outcomes": _outcomes(decisions.by_queue.get(queue.name))}
            for queue in scope.queues
        ],
        "claims": Paginator(claims, CLAIMS_PER_PAGE).get_page(request.GET.get("page")),
        "may_force": request.user.has_perm("reviewlocks.force_release"),
        "reviewers": [
            {"name": t.name, "decisions": t.total, "median": t.median, "outcomes": _outcomes(t)}
            for t in decisions.by_reviewer
        ],
        "skipped": [
            row | {"title": oversight.queue_title(row["queue"])}
            for row in reporting.most_skipped(events, period)
        ],
        "chart": _chart(period, decisions.over_time),
    }
    return show(request, "reviewlocks/board.html", context)


def _backlog(queue: Queue, lead: Any) -> dict[str, Any]:
    figures = {"title": queue.get_title()}
    if isinstance(queue, ModelQueue):
        waiting = queue.get_backlog(lead)
        figures["backlog"] = reporting.count(waiting, COUNT_UP_TO)
        figures["oldest"] = reporting.oldest_wait(queue, waiting)
        if queue.has_deadline:
            figures["overdue"] = reporting.count(queue.overdue(waiting), COUNT_UP_TO)
    return figures


def _chart(period: reporting.Period, counts: list[int]) -> dict[str, Any]:
    step = CHART_WIDTH // len(counts)
    width = min(step - 4, 90)
    bars = []
    for index, (start, decisions) in enumerate(zip(period.starts, counts, strict=True)):
        height = max(1, round(CHART_HEIGHT * decisions / max(*counts, 1)))
        bars.append(
            {
                "x": index * step + (step - width) // 2,
                "middle": index * step + step // 2,
                "y": 24 + CHART_HEIGHT - height,
                "height": height,
                "count": decisions,
                "label": f"{start:%H:%M}" if period.hourly else f"{start:%m-%d}",
                "labelled": index % (1 + len(counts) // 9) == len(counts) // 18,
            }
        )
    return {"bars": bars, "width": width, "total": sum(counts)}


@page()
def report_story(request: Any) -> HttpResponse:
    """Everything that happened to the reports with this id, one for each model."""
    scope, wanted = Scope(request), request.GET.get("report", "").strip()
    visible = {queue.name for queue in scope.allowed}
    reports = []
    for queue in {queue.store.label: queue for queue in reversed(scope.queues)}.values():
        for spelling in dict.fromkeys([wanted.removeprefix("#"), wanted]):
            if (key := queue.to_key(spelling)) is None:
                continue
            history = queue.history(key)
            shown = [e for e in history if e.queue in visible or e.queue not in registry.by_name]
            held = queue.who_holds([key]).get(key)
            held = (
                None if held and held.record.queue in oversight.hidden_queues(scope.lead) else held
            )
            if shown or held:
                lines = story.lines(shown)
                reports.append({"queue": queue, "key": key, "story": lines, "holder": held})
    context = {"wanted": wanted.removeprefix("#"), "reports": reports}
    return show(request, "reviewlocks/story.html", context)


@page("POST")
def force_release(request: Any) -> HttpResponse:
    scope = Scope(request)
    if not request.user.has_perm("reviewlocks.force_release"):
        raise PermissionDenied
    if request.method == "POST":
        step = oversight.ForceRelease(request, scope.claims())
        if step.needs_confirming():
            return show(request, "reviewlocks/force_release.html", {"step": step})
        step.release_and_report()
    return _to_board(request)


@page()
def export_events(request: Any, kind: str) -> Any:
    scope = Scope(request)
    if scope.errors:  # the board shows them
        return _to_board(request)
    try:
        return export.FORMATS[kind](scope.period().of(scope.events()))
    except ValidationError as error:
        tell(request, messages.ERROR, error.message)
        return _to_board(request)


def _to_board(request: Any) -> HttpResponse:
    return HttpResponseRedirect(reverse("reviewlocks:board") + query_string(request.GET))
