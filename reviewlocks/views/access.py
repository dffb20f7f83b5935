"""What every page does before and around its own work."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from .. import events, keys, people, registry
from ..base import Queue
from ..exceptions import LockStoreUnavailable, RemoteUnavailable, UnknownQueue

View = Callable[..., Any]


def own_transactions(view: View) -> View:
    """Opt out of ATOMIC_REQUESTS: a decision commits, and frees its lock, before the next claim."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


def page(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            if "queue" in kwargs:
                kwargs["queue"] = queue_or_404(kwargs["queue"])
                kwargs["queue"].check(request.user)
            try:
                return view(request, **kwargs)
            except (LockStoreUnavailable, RemoteUnavailable) as error:
                return outage(request, error, kwargs.get("queue"))

        allowed = require_http_methods([*methods, "HEAD"] if "GET" in methods else list(methods))
        return own_transactions(never_cache(login_required(allowed(csrf_protect(guarded)))))

    return decorate


def queue_or_404(name: str) -> Queue:
    try:
        return registry.get(name)
    except UnknownQueue as error:
        raise Http404(error) from error


def show(request: Any, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    shell = {
        "user_name": people.name(request.user),
        "may_see_board": request.user.has_perm("reviewlocks.view_board"),
    }
    return render(request, template, shell | context, status=status)


def outage(
    request: HttpRequest, error: Exception, queue: Queue | None, **more: Any
) -> HttpResponse:
    context = {"queue": queue, "remote": isinstance(error, RemoteUnavailable) and error, **more}
    events.logger.error("%s", error)
    response = show(request, "reviewlocks/unavailable.html", context, status=503)
    response["Retry-After"] = "5"
    return response


def list_url(queue: Queue) -> str:
    return reverse("reviewlocks:list", args=[queue.name])


def report_url(queue: Queue, key: str, view: str = "review") -> str:
    return reverse(f"reviewlocks:{view}", args=[queue.name, keys.to_url(key)])


def go(url: str, **notices: Any) -> HttpResponse:
    """Redirect. Notices travel in the address, so that a host needs no messages framework."""
    query = urlencode({name: value for name, value in notices.items() if value})
    return HttpResponseRedirect(f"{url}?{query}" if query else url)


def number(request: HttpRequest, name: str, default: int = 0) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else default
