"""Next, the review page and its heartbeat."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, QueryDict
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from .. import drafts, events, keys, status
from ..base import Queue
from ..claims import Claim
from ..decisions import CONTROLS
from ..exceptions import (
    ClaimLost,
    LockStoreUnavailable,
    NotReviewable,
    RemoteUnavailable,
    ReportChanged,
    TooManyClaims,
)
from ..holding import is_token
from .access import go, list_url, outage, own_transactions, page, queue_or_404, report_url, show
from .notices import notices


@page("POST")
def next_report(request: Any, queue: Queue) -> HttpResponse:
    if "again" in request.POST:
        queue.clear_skips(request.user)
    return _onward(queue, lambda: queue.claim_next(request.user))


def _onward(queue: Queue, find: Callable[[], Claim | None], **notice: Any) -> HttpResponse:
    try:
        claim = find()
    except TooManyClaims:
        return go(list_url(queue), full=1, **notice)
    if claim is None:
        return go(list_url(queue), none=1, **notice)
    return go(report_url(queue, queue.key_of(claim.report)), **notice)


def _key(queue: Queue, segment: str) -> str:
    key = queue.to_key(keys.from_url(segment))
    if key is None:
        raise Http404
    return key


@page("GET", "POST")
def review(request: Any, queue: Queue, report: str) -> HttpResponse:
    key = _key(queue, report)
    if request.method != "POST":
        return _render(request, queue, key)
    try:
        return _act(request, queue, key)
    except ValidationError as error:
        return _refuse(request, queue, key, 200, error=error)
    except ReportChanged:
        return _refuse(request, queue, key, 409)
    except (ClaimLost, NotReviewable):
        return _refuse(request, queue, key, 409, problem=_("Your decision was not saved."))
    except LockStoreUnavailable:
        problem = _("That did not go through. Your text is kept; try again in a moment.")
        return _refuse(request, queue, key, 503, problem=problem)
    except RemoteUnavailable:
        problem = _(
            "The report service is not answering. Your text is kept; try again in a moment."
        )
        return _refuse(request, queue, key, 503, problem=problem)


def _token(request: Any) -> str:
    token = request.POST.get("token")
    return token if is_token(token) else ""


def _act(request: Any, queue: Queue, key: str) -> HttpResponse:
    user, post = request.user, request.POST
    action = post.get("action")
    if action not in ("claim", "release", "skip"):
        return _decide(request, queue, key)
    _keep_text(request, queue, key)
    if action == "release":
        queue.release(key, user, _token(request))
        return go(list_url(queue), released=1)
    if action == "skip":
        return _onward(queue, lambda: queue.skip(key, user, post.get("skip_reason", "")), skipped=1)
    lock = status.claim(queue, key, user, _token(request))
    if "fingerprint" in post:  # claimed again from a filled-in form
        return _render(request, queue, key, lock=lock)
    if lock.state == "gone":
        return go(list_url(queue), gone=1)
    return go(report_url(queue, key), full=int(lock.claimable))


def _decide(request: Any, queue: Queue, key: str) -> HttpResponse:
    user, post, token = request.user, request.POST, _token(request)
    decision = post.get("decision", "")
    try:
        event = queue.submit(
            key, user, token, decision, post, fingerprint=post.get("fingerprint", "")
        )
    except ClaimLost:
        # The same form sent twice, by a double click, leads where the first did.
        same = events.current().filter(token=token, user=user, kind=events.Kind.DECISION)
        comment = post.get("comment", "").strip()
        twins = [e for e in same if (e.decision, e.comment) == (decision, comment)]
        if not twins:
            raise
        event = twins[0]
    try:
        return _onward(queue, lambda: queue.claim_next(user), decided=event.pk)
    except (LockStoreUnavailable, RemoteUnavailable) as error:
        return outage(request, error, queue, decided=True)


def _keep_text(request: Any, queue: Queue, key: str) -> None:
    typed = request.POST.copy()
    for name in CONTROLS:
        typed.pop(name, None)
    data = typed.urlencode()
    if typed and len(data) <= drafts.MAX_SIZE and queue.still_waiting([key], request.user):
        drafts.save(queue.name, key, request.user, data, _token(request))


def _refuse(request: Any, queue: Queue, key: str, code: int, **why: Any) -> HttpResponse:
    try:
        _keep_text(request, queue, key)
        return _render(request, queue, key, code, **why)
    except LockStoreUnavailable:  # a remote queue's reports are kept in Redis too
        return _page(request, queue, key, None, status.unavailable(_token(request)), 503, **why)


def _render(
    request: Any, queue: Queue, key: str, code: int = 200, lock: Any = None, **why: Any
) -> HttpResponse:
    report = queue.find(key, request.user)
    if report is None and request.method != "POST":
        return show(request, "reviewlocks/gone.html", {"queue": queue}, status=404)
    if report is not None:
        key = queue.key_of(report)
    lock = lock or status.current(queue, key, request.user, _token(request), report is not None)
    if lock.state == "unavailable" and request.method != "POST":
        raise LockStoreUnavailable("Redis is not available.")
    return _page(request, queue, key, report, lock, code, **why)


def _page(
    request: Any,
    queue: Queue,
    key: str,
    report: Any,
    lock: status.Status,
    code: int,
    error: ValidationError | None = None,
    problem: str = "",
) -> HttpResponse:
    posted = request.method == "POST"
    draft = None if posted else drafts.load(queue.name, key, request.user)
    context = {
        "queue": queue,
        "report": report,
        "heading": _("Report %(id)s") % {"id": key},
        "fingerprint": request.POST.get("fingerprint", ""),
        "lock": lock,
        "heartbeat_url": report_url(queue, key, "heartbeat"),
        "form": _form(queue, request.POST if posted else draft and QueryDict(draft), error),
        "restored": bool(draft and any(QueryDict(draft).values())),
        "decisions": queue.choices.values(),
        "notices": [("bad", problem)] if problem else [] if posted else notices(request, queue),
    }
    if report is not None:
        fingerprint = queue.fingerprint(report)
        if posted and fingerprint != context["fingerprint"]:
            changed = _("This report changed after you opened it. Read it again before you decide.")
            context["notices"].append(("warn", changed))
        context |= {
            "heading": queue.heading(report),
            "fields": queue.describe(report),
            "fingerprint": fingerprint,
        }
    return show(request, queue.template_name, context, status=code)


def _form(queue: Queue, typed: Any, error: ValidationError | None) -> Any:
    """The form with the typed text in it, and no errors but those that refused it."""
    form = queue.get_form(typed or None)
    if form.is_bound:
        form.errors.clear()
    if error and form.is_bound:
        by_field = error.error_dict if hasattr(error, "error_dict") else {"": error.error_list}
        for name, errors in by_field.items():
            form.add_error(name if name in form.fields else None, ValidationError(errors))
    return form


@own_transactions
@never_cache
@login_not_required  # it answers 401 itself: a redirect would hide that from the script
@require_http_methods(["GET", "POST"])
@csrf_protect
def heartbeat(request: Any, queue: str, report: str) -> HttpResponse:
    found = queue_or_404(queue)
    return status.heartbeat(request, found, _key(found, report))
