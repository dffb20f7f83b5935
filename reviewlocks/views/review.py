"""Next, the review page's buttons, Undo and the heartbeat."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from .. import events, people
from ..exceptions import (
    AlreadyClaimed,
    CannotUndo,
    ClaimLost,
    DecisionRefused,
    LockStoreUnavailable,
    NotReviewable,
    RemoteUnavailable,
    ReportChanged,
    StillInQueue,
    TooManyClaims,
)
from ..forms import unix_lines
from ..models import ReviewEvent
from ..queues import Claim, ModelQueue, Queue
from . import banner, heartbeat, report_page, typed
from .access import (
    filters,
    key_or_404,
    list_url,
    outage,
    own_transactions,
    page,
    posted_token,
    queue_or_404,
    report_url,
    tell,
)

NOT_FOR_ME = timedelta(days=365)


@page("POST")
def next_report(request: Any, queue: Queue) -> HttpResponse:
    if request.method != "POST":  # as after signing in, or switching language
        return _to_list(request, queue)
    if "again" in request.POST:
        queue.clear_skips(request.user)
    return _onward(request, queue, lambda chosen: queue.claim_next(request.user, filters=chosen))


@page("POST")
def undo(request: Any, queue: Queue) -> HttpResponse:
    if request.method != "POST":
        return _to_list(request, queue)
    event = request.POST.get("event", "")
    try:
        claim = queue.undo(int(event) if event.isdecimal() and len(event) < 19 else 0, request.user)
    except (CannotUndo, AlreadyClaimed, DecisionRefused) as error:
        tell(request, messages.ERROR, str(error))
        return _to_list(request, queue)
    except ValidationError as error:
        tell(request, messages.ERROR, " ".join(error.messages))
        return _to_list(request, queue)
    tell(request, messages.SUCCESS, _("Your decision is undone, and the report is yours again."))
    return _onward(request, queue, lambda chosen: claim)


@page("POST")
def review(request: Any, queue: Queue, key: str) -> HttpResponse:
    if request.method != "POST":
        return report_page.fresh(request, queue, key)
    try:
        return ACTIONS.get(request.POST.get("action"), _decide)(request, queue, key)
    except ValidationError as error:
        return _refuse(request, queue, key, 200, error=error)
    except (ClaimLost, NotReviewable, ReportChanged):
        return _refuse(request, queue, key, 409, _("Your decision was not saved."))
    except DecisionRefused as error:
        problem = _("The report service refused this decision. %(why)s") % {"why": error}
        return _refuse(request, queue, key, 409, problem)
    except StillInQueue as error:
        events.logger.error("%s", error)
        problem = _("Nothing was saved, because this queue is set up wrongly. %(why)s")
        return _refuse(request, queue, key, 500, problem % {"why": error})
    except LockStoreUnavailable:
        problem = _("That did not go through. Your text is kept; try again in a moment.")
        return _refuse(request, queue, key, 503, problem)
    except RemoteUnavailable as error:
        problem = _("The report service failed. Your text is kept; try again in a moment. %(why)s")
        return _refuse(request, queue, key, 503, problem % {"why": error})


def _decide(request: Any, queue: Queue, key: str) -> HttpResponse:
    user, post = request.user, request.POST
    decision, fingerprint = post.get("decision", ""), post.get("fingerprint", "")
    try:
        token = posted_token(request)
        event = queue.submit(key, user, token, decision, post, fingerprint=fingerprint)
    except ClaimLost:
        if (event := _first_of_two(request)) is None:  # type: ignore[assignment]
            raise
    label = queue.decision_label(decision)
    text = _("Saved for report %(id)s: %(decision)s.") % {"id": key, "decision": label}
    tell(request, messages.SUCCESS, text, undo=event if queue.may_undo(event) else None)
    if post.get("stop_after"):
        return _to_list(request, queue)
    # A report that stays in the queue would come straight back.
    previous = key if queue.choices[decision].stays else None
    try:
        return _onward(request, queue, lambda chosen: queue.claim_next(user, previous, chosen))
    except (LockStoreUnavailable, RemoteUnavailable) as error:
        return outage(request, error, queue)


def _first_of_two(request: Any) -> ReviewEvent | None:
    """The decision that this same form has already made, as on a double click."""
    same = events.current().filter(token=posted_token(request), user=request.user, undone=False)
    sent = request.POST.get("decision"), unix_lines(request.POST.get("comment", "")).strip()
    decisions = same.filter(kind=events.Kind.DECISION)
    return next((event for event in decisions if (event.decision, event.comment) == sent), None)


def _skip(request: Any, queue: Queue, key: str) -> HttpResponse:
    _keep_text(request, queue, key)
    until = timezone.now() + NOT_FOR_ME if request.POST["action"] == "not_for_me" else None

    def skip(chosen: Any) -> Claim | None:
        reason = request.POST.get("skip_reason", "")
        claim = queue.skip(key, request.user, reason, until, filters=chosen)
        tell(request, messages.INFO, _("Report %(id)s is skipped.") % {"id": key})
        return claim

    return _onward(request, queue, skip)


def _release(request: Any, queue: Queue, key: str) -> HttpResponse:
    _keep_text(request, queue, key)
    queue.release(key, request.user, posted_token(request))
    tell(request, messages.INFO, _("Report released."))
    return _to_list(request, queue)


def _hand_over(request: Any, queue: Queue, key: str) -> HttpResponse:
    _keep_text(request, queue, key)
    return HttpResponseRedirect(report_url(queue, key, filters(request, queue), "hand_over"))


def _claim(request: Any, queue: Queue, key: str) -> HttpResponse:
    _keep_text(request, queue, key)
    token, scripted = posted_token(request), "scripted" in request.POST
    lock = banner.claim(queue, key, request.user, token, expect_page=scripted)
    if "fingerprint" in request.POST:  # claimed again from a filled-in form
        return report_page.posted(request, queue, key, lock=lock)
    if lock.state == "gone" or lock.claimable:
        tell(request, messages.WARNING, lock.message)
    if lock.state == "gone":
        return _to_list(request, queue)
    return HttpResponseRedirect(report_url(queue, key, filters(request, queue)))


ACTIONS = {
    "skip": _skip,
    "not_for_me": _skip,
    "release": _release,
    "hand_over": _hand_over,
    "claim": _claim,
}


def _onward(request: Any, queue: Queue, find: Callable[[Any], Claim | None]) -> HttpResponse:
    chosen = filters(request, queue)
    try:
        claim = find(chosen)
    except TooManyClaims:
        tell(request, messages.WARNING, banner.too_many(queue))
        return _to_list(request, queue)
    if claim is None:
        if isinstance(queue, ModelQueue) and not queue.why_nothing_is_free(request.user, chosen):
            tell(request, messages.INFO, _("No report is free for you just now."))
        return _to_list(request, queue)
    key = queue.key_of(claim.report)
    if "scripted" not in request.POST:
        return HttpResponseRedirect(report_url(queue, key, chosen))
    # With JavaScript the page will beat, and puts its own address in the history. So the claim
    # need not outlast a page that never arrives, and the page needs no redirect.
    queue.store.expect_page(key, people.key(request.user), claim.token, queue.name)
    return report_page.fresh(request, queue, key, claim)


def _to_list(request: Any, queue: Queue) -> HttpResponse:
    return HttpResponseRedirect(list_url(queue, filters(request, queue)))


def _keep_text(request: Any, queue: Queue, key: str) -> None:
    if text := typed.from_post(request.POST):
        fingerprint = request.POST.get("fingerprint", "")
        typed.keep(queue, key, request.user, text, fingerprint, posted_token(request))


def _refuse(
    request: Any, queue: Queue, key: str, code: int, problem: Any = "", error: Any = None
) -> HttpResponse:
    with suppress(LockStoreUnavailable):  # the page that comes back still has the text
        _keep_text(request, queue, key)
    return report_page.posted(request, queue, key, code, problem, error)


@own_transactions
@never_cache
@login_not_required  # it answers 401 itself: a redirect would hide that from the script
@require_http_methods(["GET", "POST"])
@csrf_protect
def beat(request: Any, queue: str, report: str) -> HttpResponse:
    found = queue_or_404(queue)
    return heartbeat.answer(request, found, key_or_404(found, report))
