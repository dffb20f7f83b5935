"""Health, metrics, and error pages that API clients can read too."""

import sys
from typing import Any

from django.contrib.sessions.models import Session
from django.db import Error, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.defaults import page_not_found
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from rest_framework.exceptions import PermissionDenied
from rest_framework.views import APIView

from loanlocks.metrics import LoanLockCollector
from reviewlocks import store
from reviewlocks.exceptions import LockStoreUnavailable
from reviewlocks.metrics import ReviewLockCollector


@never_cache
def health(request: HttpRequest) -> JsonResponse:
    """Each part is asked to write, as a claim would: one that is read-only or full is down."""
    parts = {"database": "ok", "redis": "ok"}
    try:
        Session.objects.filter(pk="").update(session_data="")  # matches no row
    except Error:
        parts["database"] = "down"
    try:
        store.ping()
    except LockStoreUnavailable:
        parts["redis"] = "down"
    return JsonResponse(parts, status=503 if "down" in parts.values() else 200)


@extend_schema(exclude=True)
class Metrics(APIView):
    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # any Accept will do

    def get(self, request: Any) -> HttpResponse:
        if not request.user.has_perms(["loanlocks.view_loaninvoicelock", "reviewlocks.view_board"]):
            raise PermissionDenied
        registry = CollectorRegistry()
        registry.register(LoanLockCollector())
        registry.register(ReviewLockCollector(request.user))
        return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return JsonResponse({"code": "not_found", "detail": "No such address."}, status=404)
    return page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    outage = isinstance(sys.exception(), OperationalError | InterfaceError)
    status = 503 if outage else 500
    if request.path_info.startswith("/api/"):
        code = "database_unavailable" if outage else "server_error"
        detail = "The database is not answering." if outage else "The request failed."
        return JsonResponse({"code": code, "detail": detail}, status=status)
    # Rendered without the request, whose user would be read from the database.
    return HttpResponse(render_to_string("500.html", {"outage": outage}), status=status)
