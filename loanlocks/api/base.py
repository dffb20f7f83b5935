"""What the views share: permissions, reading a body, repeated requests, and errors."""

import io
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.core.handlers.asgi import ASGIRequest
from django.db import InterfaceError, OperationalError, transaction
from rest_framework import exceptions, permissions
from rest_framework.response import Response
from rest_framework.views import APIView

from .. import arguments, locks
from ..exceptions import AlreadyCompleted, InvalidLockRequest, LockHeld, LockLost, NotOwner
from ..locks import Answer
from ..signals import logger
from .serializers import OtherHoldSerializer

MAX_BODY = 2_000_000
REFUSALS = (LockHeld, LockLost, AlreadyCompleted)


class LengthRequired(exceptions.APIException):
    status_code = 411
    default_code = "length_required"
    default_detail = "This server cannot read a body in chunks. Send a Content-Length."


class MayUseLocks(permissions.BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        user = request.user
        if not user or not user.is_authenticated:
            return False
        needed = view.readers if request.method in permissions.SAFE_METHODS else view.writers
        return any(user.has_perm(f"loanlocks.{name}") for name in needed)


class LockView(APIView):
    permission_classes = [MayUseLocks]
    # Any one of these permissions will do.
    readers = ("acquire", "resume", "view_loaninvoicelock")
    writers: tuple[str, ...] = ("acquire",)

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        # A lock is reported only once it is committed, whatever ATOMIC_REQUESTS says.
        view = super().as_view(**options)
        for alias in settings.DATABASES:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    @property
    def api_user(self) -> str:
        return str(self.request.user.pk)

    def act(self, serializer_class: Any, work: Callable[..., Answer]) -> Response:
        """Call `work` with the body's fields. With an Idempotency-Key, only the first time."""
        fields = self._read(serializer_class)

        def attempt(**overrides: Any) -> Answer:
            try:
                return work(**fields | overrides)
            except REFUSALS as error:
                return _refusal(error)

        key = self.request.headers.get("Idempotency-Key")
        if key is None:
            answer = attempt()
        else:
            if not arguments.text(key, "Idempotency-Key").strip():
                raise InvalidLockRequest("Idempotency-Key is empty.")
            # The waiting is done between transactions, not inside one.
            wait = fields.get("wait", 0)
            work_now = (lambda: attempt(wait=0)) if wait else attempt
            answer = locks.answer_once(
                self.api_user, key, [self.request.path, fields], work_now, wait
            )
        return Response(answer.body, answer.status)

    def _read(self, serializer_class: Any) -> dict[str, Any]:
        try:
            serializer = serializer_class(data=self._body())
            serializer.is_valid(raise_exception=True)
        except (RecursionError, OverflowError, BadRequest, RequestDataTooBig) as error:
            raise InvalidLockRequest("The request body is too large or malformed.") from error
        return dict(serializer.validated_data)

    def _body(self) -> Any:
        request = self.request
        if length := request.META.get("CONTENT_LENGTH"):
            _refuse_if_too_long(int(length))
            return request.data
        # With no length, REST framework would take the body to be empty.
        if isinstance(request._request, ASGIRequest):
            body = request._request.read(MAX_BODY + 1)
        elif request.META.get("wsgi.input_terminated"):
            body = request.META["wsgi.input"].read(MAX_BODY + 1)
        else:
            raise LengthRequired
        _refuse_if_too_long(len(body))
        parser = request.negotiator.select_parser(request, request.parsers)
        if parser is None or "multipart" in parser.media_type:
            raise exceptions.UnsupportedMediaType(request.content_type)
        return parser.parse(io.BytesIO(body), request.content_type, request.parser_context)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, InvalidLockRequest | NotOwner):
            status = 403 if isinstance(exc, NotOwner) else 400
            return Response({"code": exc.code, "detail": str(exc)}, status)
        if isinstance(exc, OperationalError | InterfaceError):
            logger.error("The database failed during an API call (%s)", type(exc).__name__)
            detail = "The database failed. The call may or may not have taken effect."
            return Response({"code": "database_unavailable", "detail": detail}, 503)
        response = super().handle_exception(exc)
        if isinstance(exc, exceptions.ValidationError):
            response.data = {"code": "invalid_request", "detail": "See problems."}
            response.data["problems"] = exc.detail
        elif isinstance(exc, exceptions.APIException):
            code = "invalid_request" if response.status_code == 400 else exc.get_codes()
            response.data = {"code": code, "detail": str(exc.detail)}
        return response


def _refuse_if_too_long(length: int) -> None:
    if length > MAX_BODY:
        raise InvalidLockRequest(f"A request body may have at most {MAX_BODY:,} bytes.")


def _refusal(error: LockHeld | LockLost | AlreadyCompleted) -> Answer:
    body: dict[str, Any] = {"code": error.code, "detail": str(error)}
    if not isinstance(error, LockHeld):
        return Answer(409, body | {"loan_ids": error.loan_ids})
    holder = error.holder and OtherHoldSerializer(error.holder).data
    return Answer(409, body | {"loan_ids": list(error.holders), "holder": holder}, blocked=True)
