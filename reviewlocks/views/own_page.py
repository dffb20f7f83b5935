"""For a host's own page about a report."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _

from .. import queues
from ..exceptions import (
    ClaimLost,
    LockStoreUnavailable,
    NotReviewable,
    ReportChanged,
    ReviewLockError,
)
from . import banner
from .access import View, posted_token, refusal


def guarded(queue_name: str) -> Callable[[View], View]:
    """Turns the URL's `pk` into a report of the user's queue, and runs a POST inside `guard()`.

    The view is called as `view(request, report)`. A refusal is answered with a page that says
    why, and shows what was typed.
    """

    def decorate(view: View) -> View:
        @login_required
        @wraps(view)
        def wrapper(request: Any, pk: Any, **kwargs: Any) -> HttpResponse:
            queue, user = queues.get(queue_name), request.user
            if request.method in ("GET", "HEAD"):
                try:
                    return view(request, queue.get_report(pk, user), **kwargs)
                except NotReviewable as error:
                    raise Http404(error) from error
            token, fingerprint = posted_token(request), request.POST.get("fingerprint", "")
            try:
                with queue.guard(pk, user, token, fingerprint=fingerprint) as report:
                    return view(request, report, **kwargs)
            except ValidationError as error:
                return refusal(request, " ".join(error.messages), 400)
            except LockStoreUnavailable:
                return refusal(request, banner.unavailable().message, 503)
            except ReviewLockError as error:
                return refusal(request, _why(error), 409)

        return wrapper

    return decorate


def _why(error: ReviewLockError) -> str:
    if isinstance(error, ReportChanged):
        return _("This report changed after you opened it. Read it again before you decide.")
    if isinstance(error, NotReviewable):
        return _("This report is no longer in your queue.")
    return _("You do not hold this report.") if isinstance(error, ClaimLost) else str(error)
