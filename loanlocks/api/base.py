"""What the views share: their permissions, and how errors are answered."""

from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.db import InterfaceError, OperationalError, transaction
from rest_framework import exceptions, permissions
from rest_framework.response import Response
from rest_framework.views import APIView

from ..exceptions import InvalidLockRequest, LoanLockError, LockHeld
from ..signals import logger
from .serializers import HoldSerializer, LoanErrorSerializer

MAX_BODY = 2_000_000
ERRORS = dict.fromkeys([400, 401, 403, 404, 409, 415, 503], LoanErrorSerializer)


class MayUseLocks(permissions.BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        user, reading = request.user, request.method in permissions.SAFE_METHODS
        if not user or not user.is_authenticated:
            return False
        may_read = reading and user.has_perm("loanlocks.view_loaninvoicelock")
        return may_read or user.has_perm("loanlocks.acquire")


class LockView(APIView):
    permission_classes = [MayUseLocks]

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        # A lock is reported only once it is committed, whatever ATOMIC_REQUESTS says.
        view = super().as_view(**options)
        for alias in settings.DATABASES:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def read(self, serializer_class: Any) -> dict[str, Any]:
        if int(self.request.META.get("CONTENT_LENGTH") or 0) > MAX_BODY:
            raise InvalidLockRequest(f"A request body may have at most {MAX_BODY:,} bytes.")
        try:
            serializer = serializer_class(data=self.request.data)
            serializer.is_valid(raise_exception=True)
        except (RecursionError, OverflowError, BadRequest, RequestDataTooBig) as error:
            raise InvalidLockRequest("The request body is too large or malformed.") from error
        return dict(serializer.validated_data)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, LoanLockError):
            body: dict[str, Any] = {"code": exc.code, "detail": str(exc)}
            if isinstance(exc, LockHeld):
                body["loan_ids"] = list(exc.holders)
                body["holder"] = exc.holder and HoldSerializer(exc.holder).data
            elif loan_ids := getattr(exc, "loan_ids", None):
                body["loan_ids"] = loan_ids
            return Response(body, 400 if isinstance(exc, InvalidLockRequest) else 409)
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
