"""Every live claim, for the admin, the board and logout."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from . import events, people, registry
from .base import Queue
from .exceptions import ClaimLost, LockStoreUnavailable
from .holding import MAX_REASON
from .store import Record

IDLE_AFTER = 300  # seconds without a key or a click


@dataclass(frozen=True, slots=True)
class LiveClaim:
    queue: Queue
    record: Record
    holder_name: str
    now: int

    @property
    def source(self) -> Any:
        if self.record.queue in registry.by_name:
            return registry.get(self.record.queue).get_title()
        return _("%(reports)s (admin)") % {"reports": self.queue.get_title()}

    @property
    def held_for(self) -> float:
        return (self.now - self.record.since) / 1000

    @property
    def quiet_for(self) -> float:
        return (self.now - self.record.active) / 1000

    @property
    def time_left(self) -> float:
        return (self.record.expires - self.now) / 1000

    @property
    def idle(self) -> bool:
        return self.quiet_for >= IDLE_AFTER


def live_claims() -> list[LiveClaim]:
    """Oldest first."""
    found = []
    for queue in registry.one_per_model():
        now, records = queue.store.read()
        found += [(queue, record, now) for record in queue.live(records)]
    users = people.fetch(record.user for _queue, record, _now in found)
    claims = [LiveClaim(q, r, people.name(users.get(r.user)), now) for q, r, now in found]
    return sorted(claims, key=lambda claim: claim.record.since)


class ForceReleaseForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason"),
        help_text=gettext_lazy("The reviewer will see this."),
        max_length=MAX_REASON,
        widget=forms.Textarea({"rows": 3}),
    )


class ForceRelease:
    """One POST of a confirmation page. Claims are named by token, so none is taken for another."""

    def __init__(self, request: Any) -> None:
        tokens = set(request.POST.getlist("claim"))
        self.claims = [claim for claim in live_claims() if claim.record.token in tokens]
        self.form = ForceReleaseForm(request.POST if "reason" in request.POST else None)
        self.done = self.form.is_valid() or not self.claims
        self.released = sum(self._release(self.claims, request.user)) if self.done else 0
        self.missed = len(tokens) - (self.released if self.done else len(self.claims))

    def _release(self, claims: list[LiveClaim], by: Any) -> Iterable[bool]:
        for claim in claims:
            record, reason = claim.record, self.form.cleaned_data["reason"]
            try:
                claim.queue.force_release(record.id, token=record.token, by=by, reason=reason)
                yield True
            except ClaimLost:
                yield False


def released_text(count: int) -> str:
    return ngettext("Released %(count)d lock.", "Released %(count)d locks.", count) % {
        "count": count
    }


def missed_text(count: int) -> str:
    return ngettext(
        "%(count)d lock had already ended or changed hands, and was left alone.",
        "%(count)d locks had already ended or changed hands, and were left alone.",
        count,
    ) % {"count": count}


def release_on_logout(user: Any, **kwargs: Any) -> None:
    if user is None:
        return
    try:
        for queue in registry.one_per_model():
            for record in queue.survey(user).mine:
                queue.release(record.id, user, record.token)
    except LockStoreUnavailable:  # signing out must still work, and the claims lapse anyway
        events.logger.warning("holder=%r: locks not freed at logout", people.key(user))
