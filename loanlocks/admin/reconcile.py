"""Reconcile now: the main action on a hold that needs attention."""

import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path
from django.utils.translation import gettext as _

from .. import locks
from ..exceptions import InvalidLockRequest, LockHeld, LockLost
from ..locks import Hold
from ..models import LoanLockHistory
from .base import ReadOnlyAdmin
from .force import parse_holds

# How long a second click waits for the result of the first, in seconds.
WAIT_FOR_RESULT = 10


class ReconcileMixin(ReadOnlyAdmin):
    def has_reconcile_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("loanlocks.reconcile")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or self.has_reconcile_permission(request)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.reconcile_view)
        for alias in settings.DATABASES:  # the bank is not called inside a transaction
            view = transaction.non_atomic_requests(alias)(view)
        name = "loanlocks_loaninvoicelock_reconcile"
        return [path("reconcile/", view, name=name), *super().get_urls()]

    def reconcile_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_reconcile_permission(request):
            raise PermissionDenied
        if request.method != "POST":  # as after signing in again
            return HttpResponseRedirect(self.url("loaninvoicelock_changelist"))
        shown = parse_holds(request.POST.getlist("hold"))
        if len(shown) != 1:
            raise BadRequest("Name one hold.")
        ((loan_id, version),) = shown.items()
        if (hold := locks.holder(loan_id)) and hold.version == version:
            # Whatever stops it shows in the hold, which is reported next.
            with suppress(LockHeld, LockLost, InvalidLockRequest):
                locks.reconcile(loan_id, by=request.user, late="late" in request.POST)
        hold = _once_unattended(loan_id)
        if hold and hold.first_version <= version <= hold.version:
            self.message_user(request, *_still_held(hold, tried=hold.version > version))
        else:
            history = LoanLockHistory.objects.using(self.get_queryset(request).db)
            ended = history.filter(loan_id=loan_id, version__gte=version).order_by("version", "pk")
            self.message_user(request, *_ended(ended.first()))
        return HttpResponseRedirect(self.url("loaninvoicelock_change", loan_id))


def _once_unattended(loan_id: str) -> Hold | None:
    deadline = time.monotonic() + WAIT_FOR_RESULT
    while (hold := locks.holder(loan_id)) and hold.needs_attention and hold.attended:
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    return hold


def _still_held(hold: Hold, tried: bool) -> tuple[str, int]:
    if hold.waiting:
        return _("The trade now waits for its callback."), messages.INFO
    if hold.attended:
        return _("Somebody is at work on this trade. Look again in a moment."), messages.WARNING
    if tried:
        error = hold.last_error or hold.error
        return _("Reconciling did not settle it: %(error)s") % {"error": error}, messages.ERROR
    if hold.reconcile and not hold.may_reconcile:
        return _("Nothing was tried. Ask the bank first, and tick the box."), messages.ERROR
    return _("Nothing was tried: this hold cannot be reconciled now."), messages.ERROR


def _ended(row: LoanLockHistory | None) -> tuple[str, int]:
    if row is None or row.forced_by or row.completed is None:
        return _("Nothing was tried: this hold has already ended."), messages.WARNING
    if row.completed:
        return _("The trade has completed."), messages.SUCCESS
    return _("The trade did not happen, and its lock has been released."), messages.SUCCESS
