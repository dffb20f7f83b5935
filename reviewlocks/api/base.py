"""What the views share: finding the queue, and how errors are answered."""

from io import BytesIO
from typing import Any

from django import db
from django.core import exceptions as django_errors
from rest_framework import exceptions, permissions, serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from .. import exceptions as ours
from ..events import logger
from ..queues import Holder, Queue, registry
from ..views.access import own_transactions
from .serializers import HolderSerializer, ReviewErrorSerializer

MAX_BODY = 500_000
CHUNKED = "HTTP_TRANSFER_ENCODING"
ERRORS = dict.fromkeys([400, 401, 403, 404, 409, 411, 415, 503], ReviewErrorSerializer)
STATUSES = {
    ours.UnknownQueue: 404,
    ours.StillInQueue: 500,
    ours.LockStoreUnavailable: 503,
    ours.RemoteUnavailable: 503,
}


class LengthRequired(exceptions.APIException):
    status_code = 411
    default_code = "length_required"
    default_detail = "Send this body with a Content-Length header."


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
        try:
            serializer = serializer_class(data=self._body())
        except (RecursionError, django_errors.BadRequest) as error:
            raise exceptions.ParseError("The request body is malformed.") from error
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def _body(self) -> Any:
        request, meta = self.request, self.request.META
        too_long = exceptions.ParseError(f"A request body may have at most {MAX_BODY:,} bytes.")
        if int(meta.get("CONTENT_LENGTH") or 0) > MAX_BODY:
            raise too_long
        if meta.get("CONTENT_LENGTH"):
            return request.data
        # A body that comes in chunks has no length, and Django and DRF would read it as empty.
        stream = meta["wsgi.input"] if meta.get("wsgi.input_terminated") else request._request
        body = stream.read(MAX_BODY + 1)
        if len(body) > MAX_BODY:
            raise too_long
        if not body:
            if "wsgi.input" in meta and stream is not meta["wsgi.input"] and CHUNKED in meta:
                raise LengthRequired
            return {}
        if (parser := request.negotiator.select_parser(request, request.parsers)) is None:
            raise exceptions.UnsupportedMediaType(request.content_type)
        if parser.media_type.startswith("multipart/"):
            raise LengthRequired
        return parser.parse(BytesIO(body), request.content_type, request.parser_context)

    def holder(self, holder: Holder, key: str) -> dict[str, Any]:
        user = self.request.user
        queue = registry.by_name.get(holder.queue) or registry.get(self.kwargs["name"])
        trusted = holder.user_id == user.pk or queue.lets_free(user)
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
                key = registry.get(self.kwargs["name"]).to_key(exc.holder.report_id)
                body["holder"] = self.holder(exc.holder, str(key))
            if isinstance(exc, ours.ReportChanged):
                body["fields"] = exc.fields
            return Response(body, status)
        if isinstance(exc, db.OperationalError | db.InterfaceError):
            logger.error("The database is not available (%s).", type(exc).__name__)
            body = {"code": "database_unavailable", "detail": "The database is not available."}
            return Response(body, 503)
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
