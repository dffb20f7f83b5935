"""What every page does before and around its own work."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt, csrf_protect, requires_csrf_token
from django.views.decorators.http import require_http_methods

from .. import events, oversight, people, queues
from ..exceptions import LockStoreUnavailable, RemoteUnavailable, UnknownQueue
from ..queues import Queue, keys
from ..values import is_token
from . import typed

View = Callable[..., Any]

LEVELS = {messages.SUCCESS: "good", messages.WARNING: "warn", messages.ERROR: "bad"}


def own_transactions(view: View) -> View:
    """Opt out of ATOMIC_REQUESTS: a decision commits, and frees its lock, before the next claim."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def page(*methods: str, for_reviewers: bool = True) -> Callable[[View], View]:
    """Signs in, checks CSRF, finds the queue and the report's key, and answers for outages."""

    def decorate(view: View) -> View:
        @csrf_protect
        def checked(request: Any, **kwargs: Any) -> HttpResponse:
            request.review_csrf_passed = True
            if "queue" in kwargs:
                kwargs["queue"] = queue_or_404(kwargs["queue"])
                if for_reviewers:
                    kwargs["queue"].check(request.user)
            if "report" in kwargs:
                kwargs["key"] = key_or_404(kwargs["queue"], kwargs.pop("report"))
            try:
                return view(request, **kwargs)
            except (LockStoreUnavailable, RemoteUnavailable) as error:
                return outage(request, error, kwargs.get("queue"))

        @wraps(view)
        def explaining(request: Any, **kwargs: Any) -> HttpResponse:
            response = checked(request, **kwargs)
            return response if hasattr(request, "review_csrf_passed") else _out_of_date(request)

        allowed = require_http_methods(["GET", "HEAD", *methods])
        # Exempt from the middleware alone, so that `checked` meets a failure and can explain it.
        return csrf_exempt(own_transactions(never_cache(login_required(allowed(explaining)))))

    return decorate


@requires_csrf_token
def _out_of_date(request: HttpRequest) -> HttpResponse:
    text = _("That page was opened before you last signed in. Load it again, and try once more.")
    return refusal(request, text, 403, only=["comment", "reason", "note"])


def refusal(request: Any, text: Any, status: int, only: list[str] | None = None) -> HttpResponse:
    """A page that says why nothing was done, and shows what the user had typed."""
    posted = typed.listed(None, typed.from_post(request.POST))
    posted = [item for item in posted if only is None or item["name"] in only]
    context = {"problem": text, "typed": posted, "back": request.get_full_path()}
    return show(request, "reviewlocks/refused.html", context, status)


def queue_or_404(name: str) -> Queue:
    try:
        return queues.get(name)
    except UnknownQueue as error:
        raise Http404(error) from error


def key_or_404(queue: Queue, segment: str) -> str:
    key = queue.to_key(keys.from_url(segment))
    if key is None:
        raise Http404
    return key


def posted_token(request: HttpRequest) -> str:
    token = request.POST.get("token", "")
    return token if is_token(token) else ""


def filters(request: HttpRequest, queue: Queue) -> dict[str, str]:
    """The address's filters. They travel in it from the list to each report."""
    given = {name: request.GET[name] for name in queue.filter_fields if request.GET.get(name)}
    try:
        return {name: str(value) for name, value in queue.clean_filters(given).items()}
    except ValidationError as error:
        raise Http404(error) from error


def tell(request: HttpRequest, level: int, text: Any, undo: Any = None) -> None:
    """A notice for the next page. With `undo`, a decision's event, it has an Undo button."""
    tags = f"reviewlocks-undo:{undo.queue}:{undo.pk}" if undo else ""
    messages.add_message(request, level, text, tags, fail_silently=True)


def _notices(request: HttpRequest) -> list[tuple[str, Any]]:
    if is_refresh(request):  # they are for the next page that the user sees
        return []
    found = {}
    for message in messages.get_messages(request):
        text, (tag, *undo) = message.message, (message.extra_tags or "").split(":")
        if tag == "reviewlocks-undo":
            address = reverse("reviewlocks:undo", args=undo[:1])
            button = '<button class="small" form="undo" formaction="{}" name="event" value="{}"'
            html = "{} " + button + " data-acts>{}</button>"
            text = format_html(html, text, address + query_string(request.GET), undo[1], _("Undo"))
        found[text] = LEVELS.get(message.level, "plain")  # a form sent twice says it once
    return [(level, text) for text, level in found.items()]


def is_refresh(request: HttpRequest) -> bool:
    """Whether pages.js is fetching the page in the background."""
    return "X-Review-Refresh" in request.headers


def show(request: Any, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    shell = {
        "user_name": people.name(request.user),
        "may_see_board": oversight.has_board(request.user),
        "notices": _notices(request) + context.get("notices", []),
        "messages": (),  # they are among the notices
    }
    return render(request, template, context | shell, status=status)


def outage(request: HttpRequest, error: Exception, queue: Queue | None) -> HttpResponse:
    context = {"queue": queue, "remote": isinstance(error, RemoteUnavailable) and error}
    events.logger.error("%s", error)
    response = show(request, "reviewlocks/unavailable.html", context, status=503)
    response["Retry-After"] = "5"
    return response


def query_string(values: Any) -> str:
    return f"?{urlencode(values, doseq=True)}" if values else ""


def list_url(queue: Queue, filters: Any = None) -> str:
    return reverse("reviewlocks:list", args=[queue.name]) + query_string(filters)


def report_url(queue: Queue, key: str, filters: Any = None, view: str = "review") -> str:
    address = reverse(f"reviewlocks:{view}", args=[queue.name, keys.to_url(key)])
    return address + query_string(filters)


def number(request: HttpRequest, name: str, default: int = 0) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else default
