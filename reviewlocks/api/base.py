"""What the views share: finding the queue, and how errors are answered."""

from typing import Any

from django.core import exceptions as django_errors
from rest_framework import exceptions, permissions, serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from .. import exceptions as ours
from .. import registry
from ..base import Queue
from ..claims import Holder
from ..views.access import own_transactions
from .serializers import HolderSerializer, ReviewErrorSerializer

MAX_BODY = 500_000
ERRORS = dict.fromkeys([400, 401, 403, 404, 409, 415, 503], ReviewErrorSerializer)
STATUSES = {ours.UnknownQueue: 404, ours.LockStoreUnavailable: 503, ours.RemoteUnavailable: 503}


class ReviewView(APIView):
    """Any signed-in user gets this far; each queue then checks its own permission."""

    permission_classes = [permissions.IsAuthenticated]

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        return own_transactions(super().as_view(**options))

    def queue(self, name: str) -> Queue:
        queue = registry.get(name)
        queue.check(self.request.user)
        return queue

    def read(self, serializer_class: Any) -> dict[str, Any]:
        if int(self.request.META.get("CONTENT_LENGTH") or 0) > MAX_BODY:
            raise exceptions.ParseError(f"A request body may have at most {MAX_BODY:,} bytes.")
        try:
            serializer = serializer_class(data=self.request.data)
        except (RecursionError, django_errors.BadRequest) as error:
            raise exceptions.ParseError("The request body is malformed.") from error
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def holder(self, holder: Holder, key: str) -> dict[str, Any]:
        user = self.request.user
        trusted = holder.user_id == user.pk or user.has_perm("reviewlocks.force_release")
        shown = {"report_id": key, "token": holder.token if trusted else None}
        return dict(HolderSerializer(holder).data) | shown

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, ours.ReviewLockError):
            status = STATUSES.get(type(exc), 409)
            # Not Redis's own words, which name its address.
            down = isinstance(exc, ours.LockStoreUnavailable)
            body: Any = {
                "code": exc.code,
                "detail": "Redis is not available." if down else str(exc),
            }
            if isinstance(exc, ours.AlreadyClaimed):
                body["holder"] = self.holder(exc.holder, self.kwargs["report_id"])
            return Response(body, status)
        if isinstance(exc, django_errors.ValidationError):
            exc = exceptions.ValidationError(serializers.as_serializer_error(exc))
        elif isinstance(exc, django_errors.PermissionDenied):
            exc = exceptions.PermissionDenied(str(exc))
        response = super().handle_exception(exc)
        if isinstance(exc, exceptions.APIException):
            invalid = isinstance(exc, exceptions.ValidationError)
            response.data = {
                "code": "invalid_request" if response.status_code == 400 else exc.get_codes(),
                "detail": "See problems." if invalid else str(exc.detail),
            } | ({"problems": exc.detail} if invalid else {})
        return response
