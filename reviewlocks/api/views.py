from datetime import date
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from .. import registry
from ..base import Queue
from ..claims import Claim
from ..exceptions import NotReviewable
from ..model_queue import ModelQueue
from . import serializers as s
from .base import ERRORS, ReviewView

PER_PAGE = 100


def _content(queue: Queue, report: Any) -> dict[str, Any]:
    plain = (bool, int, float, date, dict, list, type(None))
    content = {k: v if isinstance(v, plain) else str(v) for k, v in queue.content(report).items()}
    return {"content": content, "fingerprint": queue.fingerprint(report)}


class ReportView(ReviewView):
    def claim(self, queue: Queue, claim: Claim) -> dict[str, Any]:
        return self.holder(claim, queue.key_of(claim.report)) | _content(queue, claim.report)

    def reports(self, queue: Queue, reports: list[Any]) -> list[dict[str, Any]]:
        by_key = {queue.key_of(report): report for report in reports}
        records = queue.live(queue.store.read(list(by_key))[1])
        holders = {r.id: self.holder(queue.as_holder(r), r.id) for r in records}
        return [
            {"report_id": key, "holder": holders.get(key), **_content(queue, report)}
            for key, report in by_key.items()
        ]


class Queues(ReviewView):
    @extend_schema(responses={200: s.QueueSerializer(many=True), **ERRORS})
    def get(self, request: Any) -> Response:
        """The queues that you may review."""
        queues = [
            {"name": queue.name, "title": queue.get_title(), "decisions": queue.choices.values()}
            for queue in registry.all_queues()
            if queue.allows(request.user)
        ]
        return Response(s.QueueSerializer(queues, many=True).data)


class Reports(ReportView):
    @extend_schema(
        operation_id="review_queues_reports_list",
        parameters=[s.PageQuerySerializer],
        responses={200: s.ReportPageSerializer, **ERRORS},
    )
    def get(self, request: Any, name: str) -> Response:
        """Your queue in order, 100 to a page. Of a remote queue, only what you hold."""
        queue, user = self.queue(name), request.user
        query = s.PageQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        page = query.validated_data["page"]
        rows: Any = (
            queue.with_related(queue.reports(user), queue.fields)
            if isinstance(queue, ModelQueue)
            else list(queue.held_reports(user).values())
        )
        found = list(rows[(page - 1) * PER_PAGE : page * PER_PAGE + 1])
        following = replace_query_param(request.build_absolute_uri(), "page", page + 1)
        results = self.reports(queue, found[:PER_PAGE])
        return Response({"next": following if len(found) > PER_PAGE else None, "results": results})


class Report(ReportView):
    @extend_schema(responses={200: s.ReportSerializer, **ERRORS})
    def get(self, request: Any, name: str, report_id: str) -> Response:
        """A report in your queue, and who holds it."""
        queue = self.queue(name)
        try:
            report = queue.get_report(report_id, request.user)
        except NotReviewable as error:
            raise exceptions.NotFound(str(error), error.code) from error
        return Response(self.reports(queue, [report])[0])


class Next(ReportView):
    @extend_schema(request=s.NextSerializer, responses={200: s.NextResultSerializer, **ERRORS})
    def post(self, request: Any, name: str) -> Response:
        """Release and skip `previous`, then claim the first free report, if there is one."""
        queue = self.queue(name)
        claim = queue.claim_next(request.user, self.read(s.NextSerializer).get("previous"))
        return Response({"claim": claim and self.claim(queue, claim)})


class ClearSkips(ReviewView):
    @extend_schema(request=None, responses={204: None, **ERRORS})
    def post(self, request: Any, name: str) -> Response:
        """Be offered the reports that you skipped."""
        self.queue(name).clear_skips(request.user)
        return Response(status=204)


class ClaimReport(ReportView):
    @extend_schema(request=None, responses={200: s.ClaimSerializer, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Claim this report."""
        queue = self.queue(name)
        return Response(self.claim(queue, queue.claim(report_id, request.user)))


class Renew(ReviewView):
    @extend_schema(request=s.TokenSerializer, responses={200: s.RenewedSerializer, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Extend your claim."""
        until = self.queue(name).renew(report_id, request.user, **self.read(s.TokenSerializer))
        return Response(s.RenewedSerializer({"expires_at": until}).data)


class Release(ReviewView):
    @extend_schema(
        request=s.OptionalTokenSerializer, responses={200: s.ReleasedSerializer, **ERRORS}
    )
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Free your claim."""
        queue, token = self.queue(name), self.read(s.OptionalTokenSerializer).get("token")
        return Response({"released": queue.release(report_id, request.user, token)})


class Submit(ReviewView):
    @extend_schema(request=s.SubmitSerializer, responses={200: s.DecidedSerializer, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Decide the report that you hold."""
        event = self.queue(name).submit(report_id, request.user, **self.read(s.SubmitSerializer))
        return Response(s.DecidedSerializer(event).data)


class ForceRelease(ReviewView):
    @extend_schema(request=s.ForceSerializer, responses={204: None, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Free somebody's claim. Needs reviewlocks.force_release."""
        if not request.user.has_perm("reviewlocks.force_release"):
            raise exceptions.PermissionDenied
        registry.get(name).force_release(report_id, by=request.user, **self.read(s.ForceSerializer))
        return Response(status=204)
