"""Each view translates between HTTP and one call of `locks`."""

from collections.abc import Callable
from typing import Any

from django.db import router
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions
from rest_framework.pagination import CursorPagination
from rest_framework.response import Response

from .. import arguments, locks
from ..exceptions import LockHeld, LockLost
from ..locks import Answer, LockBatch
from ..models import LoanInvoiceLock
from . import schema
from . import serializers as s
from .base import LockView


class Pages(CursorPagination):
    ordering = "loan_id"
    page_size = 100

    def decode_cursor(self, request: Any) -> Any:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None:
            arguments.identifier(cursor.position, "cursor")
        return cursor


def _current(loan_id: str, version: int) -> Answer:
    hold = locks.holder(loan_id)
    if hold is None or hold.version != version:
        raise LockLost([loan_id])
    return Answer(200, s.HoldSerializer(hold).data)


def _versions(members: list[dict[str, Any]]) -> dict[str, int]:
    return {member["loan_id"]: member["version"] for member in members}


class Locks(LockView):
    @extend_schema(
        operation_id="loan_locks_list",
        parameters=[OpenApiParameter("cursor"), OpenApiParameter("trade_code")],
        responses={200: s.HoldPageSerializer, **schema.ERRORS},
    )
    def get(self, request: Any) -> Response:
        """The current holds, 100 to a page."""
        pages = Pages()
        rows = LoanInvoiceLock.objects.using(router.db_for_write(LoanInvoiceLock)).held()
        if code := request.query_params.get("trade_code"):
            rows = rows.filter(lock_trade_code=arguments.identifier(code, "trade_code"))
        page = pages.paginate_queryset(rows.values("loan_id"), request)
        holds = locks.holders(row["loan_id"] for row in page).values()
        return pages.get_paginated_response(s.HoldSerializer(holds, many=True).data)

    @schema.post(s.AcquireSerializer, 201, s.HoldSerializer)
    def post(self, request: Any) -> Response:
        """Take a loan's lock.

        Only a 201 lets you act. Then check the loan, pay with the hold's `idempotency_key`, write
        your posting, and release. If the bank will call back, hand the hold off instead. If you do
        not know whether it paid, leave the hold: it will need attention when it times out.
        """

        def acquire(locked_by: str, **terms: Any) -> Answer:
            lock = locks.acquire(
                **terms, locked_by=locked_by or request.user, api_user=self.api_user
            )
            return Answer(201, s.HoldSerializer(lock.hold).data)

        return self.act(s.AcquireSerializer, acquire)


class Holder(LockView):
    @extend_schema(responses={200: s.HoldSerializer, **schema.ERRORS})
    def get(self, request: Any, loan_id: str) -> Response:
        """The loan's current hold."""
        hold = locks.holder(loan_id)
        if hold is None:
            raise exceptions.NotFound("Nobody holds this loan.", "not_held")
        return Response(s.HoldSerializer(hold).data)


class Status(LockView):
    @extend_schema(
        parameters=[s.StatusQuerySerializer],
        responses={200: s.TradeStatusSerializer, **schema.ERRORS},
    )
    def get(self, request: Any, loan_id: str) -> Response:
        """Where a trade stands under one serial: what to ask after `lock_lost`."""
        query = s.StatusQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        return Response({"status": locks.status(loan_id, **query.validated_data)})


class Resume(LockView):
    writers = ("resume",)

    @schema.post(s.ResumeSerializer, 200, s.HoldSerializer)
    def post(self, request: Any, loan_id: str) -> Response:
        """Take over the hold with this serial, whoever took it, to settle it.

        It is for a bank's callback, or for a hold that needs attention. The hold gets a new
        version, and its earlier owner can do nothing more. Needs the permission `resume`.
        """

        def resume(by: str, **hold: Any) -> Answer:
            lock = locks.resume(loan_id, **hold, by=by or request.user, api_user=self.api_user)
            return _current(loan_id, lock.version)

        return self.act(s.ResumeSerializer, resume)


class OwnerView(LockView):
    """For the user who took or resumed the holds."""

    writers = ("acquire", "resume")

    def as_owner(
        self, serial_no: str, versions: dict[str, int], verb: Callable[[LockBatch], Any]
    ) -> None:
        locks.as_owner(self.api_user, serial_no, versions, verb)


class Renew(OwnerView):
    @schema.post(s.RenewSerializer, 200, s.HoldSerializer)
    def post(self, request: Any, loan_id: str) -> Response:
        """Start the lease of your own hold again."""

        def renew(serial_no: str, version: int, timeout: float | None) -> Answer:
            self.as_owner(serial_no, {loan_id: version}, lambda batch: batch.renew(timeout))
            return _current(loan_id, version)

        return self.act(s.RenewSerializer, renew)


class HandOff(OwnerView):
    @schema.post(s.HandOffSerializer, 204)
    def post(self, request: Any, loan_id: str) -> Response:
        """Say that a callback will bring the outcome. The callback resumes the hold.

        `lock_lost` may mean that the callback has come already: ask for the status.
        """

        def hand_off(serial_no: str, version: int, timeout: float | None) -> Answer:
            self.as_owner(
                serial_no, {loan_id: version}, lambda batch: next(iter(batch)).hand_off(timeout)
            )
            return Answer(204)

        return self.act(s.HandOffSerializer, hand_off)


class Release(OwnerView):
    @schema.post(s.ReleaseSerializer, 204)
    def post(self, request: Any, loan_id: str) -> Response:
        """End your own hold, and say how the trade went."""

        def release(serial_no: str, version: int, failed: bool) -> Answer:
            self.as_owner(serial_no, {loan_id: version}, lambda batch: batch.release(failed))
            return Answer(204)

        return self.act(s.ReleaseSerializer, release)


class Batches(LockView):
    @schema.post(s.AcquireManySerializer, 201, s.BatchSerializer)
    def post(self, request: Any) -> Response:
        """Take up to 10,000 locks: all or none, or with skip_held the free ones."""

        def acquire_many(locked_by: str, **terms: Any) -> Answer:
            batch = locks.acquire_many(
                **terms, locked_by=locked_by or request.user, api_user=self.api_user
            )
            members = [
                {name: getattr(lock, name) for name in ("loan_id", "version", "idempotency_key")}
                for lock in batch
            ]
            skipped = {loan_id: error.code for loan_id, error in batch.skipped.items()}
            body = {"serial_no": batch.serial_no, "locks": members, "skipped": skipped}
            return Answer(201, body, blocked=LockHeld.code in skipped.values())

        return self.act(s.AcquireManySerializer, acquire_many)


class RenewBatch(OwnerView):
    @schema.post(s.RenewManySerializer, 204)
    def post(self, request: Any) -> Response:
        """Renew these holds. A 409 lists those that were lost; the rest are renewed."""

        def renew(serial_no: str, locks: list[Any], timeout: float | None) -> Answer:
            self.as_owner(serial_no, _versions(locks), lambda batch: batch.renew(timeout))
            return Answer(204)

        return self.act(s.RenewManySerializer, renew)


class ReleaseBatch(OwnerView):
    @schema.post(s.ReleaseManySerializer, 204)
    def post(self, request: Any) -> Response:
        """End these holds. A 409 lists those that were lost; the rest are released."""

        def release(serial_no: str, locks: list[Any], failed: bool) -> Answer:
            self.as_owner(serial_no, _versions(locks), lambda batch: batch.release(failed))
            return Answer(204)

        return self.act(s.ReleaseManySerializer, release)
