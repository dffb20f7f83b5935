"""Answers lock.js: keeps the claim, saves the draft, and says what the banner should show."""

from math import ceil
from typing import Any

from django import forms
from django.http import HttpRequest, JsonResponse, QueryDict
from django.middleware.csrf import get_token
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from .. import drafts, people
from ..exceptions import LockStoreUnavailable
from ..queues import Queue
from ..values import milliseconds
from . import banner, typed
from .banner import Status

BEAT_EVERY = 15  # seconds
# For a page that came with its claim. It is less than the grace that a closing page leaves, so
# that another tab on the same report cannot take the claim with it.
FIRST_BEAT_AFTER = 5
WARN_BEFORE = 300


class BeatForm(forms.Form):
    page = forms.RegexField(r"^\w{1,32}\Z")
    token = forms.RegexField(r"^[0-9a-f]{32}\Z", required=False)
    fingerprint = forms.CharField(max_length=9999, required=False)
    quiet = forms.IntegerField(min_value=0, max_value=10**11, required=False)
    leaving = forms.BooleanField(required=False)
    claim = forms.BooleanField(required=False)
    draft = forms.CharField(max_length=drafts.MAX_SIZE, required=False, strip=False)
    sequence = forms.IntegerField(min_value=0, max_value=2**31 - 1, required=False)
    pull = forms.BooleanField(required=False)


def interval(queue: Queue) -> float:
    """Seconds between two beats."""
    return max(0.5, min(BEAT_EVERY, milliseconds(queue.timeout) / 8000))


def answer(request: HttpRequest, queue: Queue, key: str, allowed: bool = True) -> JsonResponse:
    """A GET only hands the script a CSRF token, which signing in again changes."""
    user = request.user
    # A page left open must not act for whoever signs in next.
    if not user.is_authenticated or request.POST.get("user", people.key(user)) != people.key(user):
        return JsonResponse({"state": "signed-out"}, status=401)
    if request.method != "POST":
        return JsonResponse({"csrf": get_token(request)})
    form = BeatForm(request.POST)
    if not form.is_valid():
        return JsonResponse({"errors": form.errors}, status=400)
    beat, reply = form.cleaned_data, {}
    try:
        if beat["leaving"] and not beat["sequence"]:  # nobody reads the answer to a goodbye
            page = (queue.name, beat["page"], True, beat["quiet"] or 0)
            queue.store.beat(key, people.key(user), beat["token"], *page)
            return JsonResponse({})
        if allowed and queue.allows(user):
            reply = _exchange_draft(queue, key, user, beat)
            status = _beat(queue, key, user, beat)
        else:
            _give_up(queue, key, user, beat["token"])
            status = Status("gone", _("You no longer have the permission to work on this report."))
    except LockStoreUnavailable:
        status = banner.unavailable(beat["token"])
    reply |= {"state": status.state, "message": status.message}
    reply |= {"token": status.token} if status.held else {}
    return JsonResponse(reply | {"every": interval(queue)})


def _exchange_draft(queue: Queue, key: str, user: Any, beat: dict[str, Any]) -> dict[str, Any]:
    if beat["sequence"]:
        text, origin = QueryDict(beat["draft"]), (beat["token"], beat["page"], beat["sequence"])
        typed.keep(queue, key, user, text, beat["fingerprint"], *origin)
        return {"saved": beat["sequence"]}
    if not beat["pull"]:
        return {}
    draft = drafts.load(queue.name, key, user)
    if draft is None or (report := queue.find(key, user)) is None:
        return {"draft": None}
    topic = drafts.topic(beat["fingerprint"] or queue.fingerprint(report), queue.history(key))
    return {"draft": draft.data if draft.about == topic else None}


def _give_up(queue: Queue, key: str, user: Any, token: str) -> None:
    if token:
        queue.store.release(key, people.key(user), token)


def _beat(queue: Queue, key: str, user: Any, beat: dict[str, Any]) -> Status:
    token = beat["token"]
    if queue.find(key, user) is None:
        _give_up(queue, key, user, token)
        return banner.gone(user, queue.history(key), token)

    def send(token: str) -> Status | None:
        page = (queue.name, beat["page"], beat["leaving"], beat["quiet"] or 0)
        found = queue.store.beat(key, people.key(user), token, *page)
        if not found:
            return None
        now, record = found
        left = (record.active + record.timeout - now) / 1000
        if left > min(WARN_BEFORE, record.timeout / 4000):
            return banner.held(token)
        minutes = max(1, ceil(left / 60))
        text = ngettext(
            "Still there? Your lock ends within %(count)d minute. Click or type to keep it.",
            "Still there? Your lock ends within %(count)d minutes. Click or type to keep it.",
            minutes,
        )
        return Status("idle", text % {"count": minutes}, token)

    if token and (status := send(token)):
        return status
    status = (banner.claim if beat["claim"] else banner.current)(queue, key, user, token)
    # The user has claimed it afresh, here or in another tab: this page joins that claim.
    return (status.held and not beat["leaving"] and send(status.token)) or status
