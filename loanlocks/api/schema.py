"""What the OpenAPI schema says of every operation."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema

from .serializers import LoanErrorSerializer

_MEANINGS = {
    400: "`invalid_request`: a bad or unknown field, or a reused Idempotency-Key. Nothing changed.",
    401: "`not_authenticated` or `authentication_failed`.",
    403: "`permission_denied`, or `not_owner`: another user took this hold.",
    404: "`not_held`: the loan is free. Or `not_found`.",
    409: "Never permission to carry on. `lock_held`: somebody else is at work; try later with a "
    "new Idempotency-Key. `already_completed`: the trade has been done. `lock_lost`: your hold has "
    "ended or changed hands; ask for its status.",
    411: "`length_required`: this server needs a Content-Length.",
    415: "`unsupported_media_type`.",
    503: "`database_unavailable`: it may or may not have taken effect. Send it again with the same "
    "Idempotency-Key.",
}
ERRORS = {status: OpenApiResponse(LoanErrorSerializer, text) for status, text in _MEANINGS.items()}

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "minLength": 1, "maxLength": 255},
    OpenApiParameter.HEADER,
    description="A random value, new for each attempt and shared with no other process. If the "
    "answer is lost, send the same request with the same key: for a day, it gets its first answer.",
)


def post(body: Any, status: int, answer: Any = None) -> Any:
    return extend_schema(
        request=body, parameters=[IDEMPOTENCY_KEY], responses={status: answer, **ERRORS}
    )
