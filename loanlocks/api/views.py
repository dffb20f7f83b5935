from collections import defaultdict
from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions
from rest_framework.pagination import CursorPagination
from rest_framework.response import Response

from .. import locks, reads, terms
from ..exceptions import LockLost
from ..grants import Grant
from ..holds import Hold
from ..models import LoanInvoiceLock
from . import serializers as s
from .base import ERRORS, LockView


class Pages(CursorPagination):
    ordering = "loan_id"
    page_size = 100

    def decode_cursor(self, request: Any) -> Any:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None:
            terms.identifier(cursor.position, "cursor")
        return cursor


def _grant(user: Any, loan_ids: list[str], data: dict[str, Any]) -> Any:
    wait, skip_held = data.pop("wait"), data.pop("skip_held", False)
    data["locked_by"] = data["locked_by"] or user
    under = terms.for_grant(**data, api_user=str(user.pk))
    return locks.grant({key: key for key in loan_ids}, under, wait, skip_held)


def _act(
    user: Any, serial_no: str, versions: dict[str, int], verb: Callable[[Grant, list[str]], Any]
) -> None:
    """Apply the verb to each hold that is still as described, then report those that are not."""
    connection = reads.database()
    by_grant: dict[int, list[Hold]] = defaultdict(list)
    for key, hold in reads.holds(connection, list(versions)).items():
        if (hold.serial_no, hold.version) == (serial_no, versions[key]):
            if hold.api_user != str(user.pk):
                raise exceptions.PermissionDenied(f"Another user locked loan {key}.", "not_owner")
            by_grant[hold.grant_id].append(hold)
    done: set[str] = set()
    for holds in by_grant.values():
        grant = Grant.of(connection.alias, holds)
        done.update(verb(grant, list(grant.leases)))
    if lost := [key for key in versions if key not in done]:
        raise LockLost(lost)


def _renew(user: Any, data: dict[str, Any], versions: dict[str, int]) -> None:
    _act(user, data["serial_no"], versions, lambda g, keys: g.renew(keys, data.get("timeout")))


def _release(user: Any, data: dict[str, Any], versions: dict[str, int]) -> Response:
    _act(user, data["serial_no"], versions, lambda g, keys: g.release(keys, data["failed"]))
    return Response(status=204)


def _members(data: dict[str, Any]) -> dict[str, int]:
    return {member["loan_id"]: member["version"] for member in data["locks"]}


class Locks(LockView):
    @extend_schema(
        operation_id="loan_locks_list",
        parameters=[OpenApiParameter("cursor"), OpenApiParameter("trade_code")],
        responses={200: s.HoldPageSerializer, **ERRORS},
    )
    def get(self, request: Any) -> Response:
        """The current holds, 100 to a page."""
        connection, pages = reads.database(), Pages()
        rows = LoanInvoiceLock.objects.using(connection.alias).held()
        if code := request.query_params.get("trade_code"):
            rows = rows.filter(lock_trade_code=terms.identifier(code, "trade_code"))
        ids = [row["loan_id"] for row in pages.paginate_queryset(rows.values("loan_id"), request)]
        holds = reads.holds(connection, ids)
        found = [holds[key] for key in ids if key in holds]
        return pages.get_paginated_response(s.HoldSerializer(found, many=True).data)

    @extend_schema(request=s.AcquireSerializer, responses={201: s.HoldSerializer, **ERRORS})
    def post(self, request: Any) -> Response:
        """Take a loan's lock."""
        data = self.read(s.AcquireSerializer)
        loan_id = data.pop("loan_id")
        grant, _ = _grant(request.user, [loan_id], data)
        return Response(s.HoldSerializer(grant.hold(loan_id)).data, 201)


class Holder(LockView):
    @extend_schema(responses={200: s.HoldSerializer, **ERRORS})
    def get(self, request: Any, loan_id: str) -> Response:
        """The loan's current hold."""
        hold = locks.holder(loan_id)
        if hold is None:
            raise exceptions.NotFound("Nobody holds this loan.", "not_held")
        return Response(s.HoldSerializer(hold).data)


class Renew(LockView):
    @extend_schema(request=s.RenewSerializer, responses={200: s.HoldSerializer, **ERRORS})
    def post(self, request: Any, loan_id: str) -> Response:
        """Start the lease of your own hold again."""
        data = self.read(s.RenewSerializer)
        _renew(request.user, data, {terms.identifier(loan_id): data["version"]})
        hold = locks.holder(loan_id)
        if hold is None or hold.version != data["version"]:
            raise LockLost([loan_id])
        return Response(s.HoldSerializer(hold).data)


class Release(LockView):
    @extend_schema(request=s.ReleaseSerializer, responses={204: None, **ERRORS})
    def post(self, request: Any, loan_id: str) -> Response:
        """End your own hold."""
        data = self.read(s.ReleaseSerializer)
        return _release(request.user, data, {terms.identifier(loan_id): data["version"]})


class Batches(LockView):
    @extend_schema(request=s.AcquireManySerializer, responses={201: s.BatchSerializer, **ERRORS})
    def post(self, request: Any) -> Response:
        """Take up to 10,000 locks: all or none, or with skip_held the free ones."""
        data = self.read(s.AcquireManySerializer)
        grant, skipped = _grant(request.user, data.pop("loan_ids"), data)
        body = {
            "serial_no": grant.terms.serial_no,
            "locks": [{"loan_id": row[0], "version": row[1]} for row in grant.leases.values()],
            "skipped": {loan_id: error.code for loan_id, error in skipped.items()},
        }
        return Response(body, 201)


class RenewBatch(LockView):
    @extend_schema(request=s.RenewManySerializer, responses={204: None, **ERRORS})
    def post(self, request: Any) -> Response:
        """Renew these holds. A 409 lists those that were lost; the rest are renewed."""
        data = self.read(s.RenewManySerializer)
        _renew(request.user, data, _members(data))
        return Response(status=204)


class ReleaseBatch(LockView):
    @extend_schema(request=s.ReleaseManySerializer, responses={204: None, **ERRORS})
    def post(self, request: Any) -> Response:
        """End these holds. A 409 lists those that were lost; the rest are released."""
        data = self.read(s.ReleaseManySerializer)
        return _release(request.user, data, _members(data))
