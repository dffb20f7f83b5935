"""What a lead sees and frees: the live claims and the events of their queues."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from . import events, people
from .exceptions import ClaimLost, LockStoreUnavailable
from .forms import MAX_REASON
from .queues import Queue, registry
from .queues.holders import Held
from .store import Record

IDLE_AFTER = 300  # seconds without a key or a click


@dataclass(frozen=True, slots=True)
class LiveClaim:
    queue: Queue  # the one that it was claimed from; for the admin's, one on the same model
    held: Held

    @property
    def record(self) -> Record:
        return self.held.record

    @property
    def holder_name(self) -> str:
        return self.held.name

    @property
    def in_queue(self) -> bool:
        return self.record.queue in registry.by_name

    @property
    def source(self) -> Any:
        title = self.queue.get_title()
        return title if self.in_queue else _("%(reports)s (admin)") % {"reports": title}

    @property
    def held_for(self) -> float:
        return (self.held.now - self.record.since) / 1000

    @property
    def quiet_for(self) -> float:
        return (self.held.now - self.record.active) / 1000

    @property
    def idle(self) -> bool:
        return self.quiet_for >= IDLE_AFTER and not self.record.waiting


def live_claims(lead: Any = None) -> list[LiveClaim]:
    """Oldest first, without those of the queues that are hidden from `lead`."""
    hidden = set(hidden_queues(lead)) if lead else set()
    claims = [
        LiveClaim(registry.by_name.get(held.record.queue, queue), held)
        for queue in registry.one_per_model()
        for held in queue.who_holds().values()
    ]
    shown = (claim for claim in claims if claim.queue.name not in hidden)
    return sorted(shown, key=lambda claim: claim.record.since)


def board_queues(lead: Any) -> list[Queue]:
    return [queue for queue in registry.all_queues() if queue.is_on_board_of(lead)]


def hidden_queues(lead: Any) -> list[str]:
    return [queue.name for queue in registry.all_queues() if queue.is_hidden_from(lead)]


def has_board(user: Any) -> bool:
    return user.has_perm("reviewlocks.view_board") or bool(board_queues(user))


def board_events(lead: Any, found: QuerySet) -> QuerySet:
    """With the general permission, this includes the admin's events and those of former queues."""
    if lead.has_perm("reviewlocks.view_board"):
        return found.exclude(queue__in=hidden_queues(lead))
    return found.filter(queue__in=[queue.name for queue in board_queues(lead)])


def queue_title(name: str) -> Any:
    queue = registry.by_name.get(name)
    return queue.get_title() if queue else _("Admin") if name == "(admin)" else name


def decision_label(queue_name: str, decision: str) -> Any:
    queue = registry.by_name.get(queue_name)
    return queue.decision_label(decision) if queue else decision


class ForceReleaseForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason"),
        help_text=gettext_lazy("The reviewer will see this."),
        max_length=MAX_REASON,
        widget=forms.Textarea({"rows": 3}),
    )


class ForceRelease:
    """One POST of a confirmation page. Claims are named by token, so none is taken for another."""

    def __init__(self, request: Any, claims: list[LiveClaim]) -> None:
        self.request, self.tokens = request, set(request.POST.getlist("claim"))
        self.claims = [claim for claim in claims if claim.record.token in self.tokens]
        self.form = ForceReleaseForm(request.POST if "reason" in request.POST else None)

    def needs_confirming(self) -> bool:
        return bool(self.claims) and not self.form.is_valid()

    def release_and_report(self) -> None:
        by = self.request.user
        for claim in self.claims:
            record, reason = claim.record, self.form.cleaned_data["reason"]
            try:
                claim.queue.force_release(record.id, token=record.token, by=by, reason=reason)
            except ClaimLost:
                continue
        # Counted from the events, so that a form sent twice reports what the first did.
        tokens = [token for token in self.tokens if token.isalnum()]
        forced = events.current().filter(kind=events.Kind.FORCED, user=by, token__in=tokens)
        released = forced.count()
        missed = len(self.tokens) - released
        if released:
            text = ngettext("Released %(count)d lock.", "Released %(count)d locks.", released)
            messages.success(self.request, text % {"count": released}, fail_silently=True)
        if missed:
            text = ngettext(
                "%(count)d lock had already ended or changed hands, and was left alone.",
                "%(count)d locks had already ended or changed hands, and were left alone.",
                missed,
            )
            messages.warning(self.request, text % {"count": missed}, fail_silently=True)
        if not self.tokens:
            messages.warning(self.request, _("Select at least one lock."), fail_silently=True)


def release_on_logout(user: Any, **kwargs: Any) -> None:
    if user is None:
        return
    try:
        for queue in registry.one_per_model():
            for record in queue.survey(user).mine:
                if not record.waiting:  # a handover waits for their next sign-in
                    queue.release(record.id, user, record.token)
    except LockStoreUnavailable:  # signing out must still work, and the claims lapse anyway
        events.logger.warning("holder=%r: locks not freed at logout", people.key(user))


def release_on_deactivation(instance: Any, **kwargs: Any) -> None:
    """Frees the claims at once. Without this they would end when somebody asks about them."""
    deleted = "created" not in kwargs
    if kwargs.get("raw") or kwargs.get("created") or (instance.is_active and not deleted):
        return
    try:
        for queue in registry.one_per_model():
            for record in queue.survey(instance).mine:
                queue.store.release(record.id, record.user, record.token)
    except LockStoreUnavailable:
        events.logger.warning("holder=%r: locks not freed with the account", people.key(instance))
