"""What the lock banner says, and the heartbeat that keeps it true."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from django import forms
from django.http import HttpRequest, JsonResponse
from django.middleware.csrf import get_token
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from . import drafts, events, people
from .base import Queue
from .exceptions import AlreadyClaimed, LockStoreUnavailable, NotReviewable, TooManyClaims

BEAT_EVERY = 15  # seconds
WARN_BEFORE = 300


@dataclass(frozen=True, slots=True)
class Status:
    state: str  # held, idle, free, lost, taken, gone, unavailable
    message: str
    token: str = ""

    @property
    def held(self) -> bool:
        return self.state in ("held", "idle")

    @property
    def claimable(self) -> bool:
        return self.state in ("free", "lost")


def held(token: str) -> Status:
    return Status("held", _("You hold this report. Nobody else can change it."), token)


def unavailable(token: str = "") -> Status:
    text = _("The lock service is not answering, so nothing can be claimed or saved for now.")
    return Status("unavailable", text, token)


def too_many(queue: Queue) -> str:
    return _("You already hold %(count)d reports. Finish or release one first.") % {
        "count": queue.max_held or 0
    }


def current(queue: Queue, key: str, user: Any, token: str = "", waiting: bool = True) -> Status:
    """The lock as this user finds it. `token` is that of the claim which their page had."""
    ended = events.current().filter(token=token).first() if token else None
    if ended and ended.kind == events.Kind.DECISION:
        return Status("gone", _("You have already decided this report."), token)
    if not waiting:
        return Status("gone", _("This report is no longer in your queue."), token)
    try:
        holder = queue.holder(key)
    except LockStoreUnavailable:
        return unavailable(token)
    if holder and str(holder.user_id) == people.key(user):
        return held(holder.token)
    why = ""
    if ended and ended.kind == events.Kind.FORCED:
        why = _("%(name)s released your lock: “%(reason)s”") % {
            "name": ended.user_name,
            "reason": ended.comment,
        }
    elif token:
        why = _("Your lock expired, or you released it in another window.")
    if holder:
        taken = _("%(name)s holds this report.") % {"name": people.name_of(holder.user_id)}
        return Status("taken", f"{why} {taken}".strip(), token)
    return Status("lost", why, token) if why else Status("free", _("Nobody holds this report."))


def claim(queue: Queue, key: str, user: Any, token: str = "") -> Status:
    """Try to claim, and say how that went."""
    try:
        return held(queue.claim(key, user).token)
    except AlreadyClaimed:
        return current(queue, key, user, token)
    except NotReviewable:
        return current(queue, key, user, token, waiting=False)
    except TooManyClaims:
        return Status("lost" if token else "free", too_many(queue), token)
    except LockStoreUnavailable:
        return unavailable(token)


class BeatForm(forms.Form):
    page = forms.RegexField(r"^\w{1,32}\Z")
    token = forms.RegexField(r"^[0-9a-f]{32}\Z", required=False)
    quiet = forms.IntegerField(min_value=0, max_value=10**11, required=False)
    leaving = forms.BooleanField(required=False)
    claim = forms.BooleanField(required=False)
    draft = forms.CharField(max_length=drafts.MAX_SIZE, required=False, strip=False)
    sequence = forms.IntegerField(min_value=0, max_value=2**31 - 1, required=False)
    pull = forms.BooleanField(required=False)


def heartbeat(request: HttpRequest, queue: Queue, key: str, allowed: bool = True) -> JsonResponse:
    """Answer lock.js. A GET only hands it a CSRF token, which signing in again changes."""
    user = request.user
    # A page left open must not act for whoever signs in next.
    if not user.is_authenticated or request.POST.get("user", people.key(user)) != people.key(user):
        return JsonResponse({"state": "signed-out"}, status=401)
    queue.check(user)
    if request.method != "POST":
        return JsonResponse({"csrf": get_token(request)})
    form = BeatForm(request.POST)
    if not form.is_valid():
        return JsonResponse({"errors": form.errors}, status=400)
    beat, reply = form.cleaned_data, {}
    token = beat["token"]
    try:
        waiting = allowed and key in queue.still_waiting([key], user)
        if waiting and beat["sequence"]:
            drafts.save(queue.name, key, user, beat["draft"], token, beat["page"], beat["sequence"])
            reply["saved"] = beat["sequence"]
        elif waiting and beat["pull"]:
            reply["draft"] = drafts.load(queue.name, key, user)
        status = _beat(queue, key, user, beat, waiting)
    except LockStoreUnavailable:
        status = unavailable(token)
    reply |= {"state": status.state, "message": status.message}
    reply |= {"token": status.token} if status.held else {}
    return JsonResponse(reply | {"every": max(0.5, min(BEAT_EVERY, queue.timeout_ms / 8000))})


def _beat(queue: Queue, key: str, user: Any, beat: dict[str, Any], waiting: bool) -> Status:
    token = beat["token"]
    if not waiting:
        queue.release(key, user, token)
        return current(queue, key, user, token, waiting=False)

    def send(token: str) -> Status | None:
        page, leaving, quiet = beat["page"], beat["leaving"], beat["quiet"] or 0
        found = queue.store.beat(key, people.key(user), token, page, leaving, quiet)
        if not found:
            return None
        now, record = found
        left = (record.active + record.timeout - now) / 1000
        if left > min(WARN_BEFORE, record.timeout / 4000):
            return held(token)
        minutes = max(1, ceil(left / 60))
        text = ngettext(
            "Still there? Your lock ends within %(count)d minute. Click or type to keep it.",
            "Still there? Your lock ends within %(count)d minutes. Click or type to keep it.",
            minutes,
        )
        return Status("idle", text % {"count": minutes}, token)

    if token and (status := send(token)):
        return status
    status = (claim if beat["claim"] else current)(queue, key, user, token)
    # The user has claimed it afresh, here or in another tab: this page joins that claim.
    return (status.held and not beat["leaving"] and send(status.token)) or status
