from typing import Any

from django.db.models import prefetch_related_objects
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from .. import display, people
from ..exceptions import NotReviewable
from ..queues import Claim, ModelQueue, Queue, registry
from . import serializers as s
from .base import ERRORS, ReviewView

PER_PAGE = 100


def _content(queue: Queue, report: Any) -> dict[str, Any]:
    return {"content": queue.content(report), "fingerprint": queue.fingerprint(report)}


class ReportView(ReviewView):
    def claim(self, queue: Queue, claim: Claim) -> dict[str, Any]:
        return self.holder(claim, queue.key_of(claim.report)) | _content(queue, claim.report)

    def next_result(self, queue: Queue, claim: Claim | None) -> Response:
        result: dict[str, Any] = {"claim": claim and self.claim(queue, claim)}
        if claim is None and not isinstance(queue, ModelQueue):
            why = queue.why_nothing_is_free(self.request.user)
            result |= {"message": why.message} if why and why.message else {}
        return Response(result)

    def reports(self, queue: Queue, reports: list[Any]) -> list[dict[str, Any]]:
        by_key = {queue.key_of(report): report for report in reports}
        claims = queue.who_holds(list(by_key)).items()
        holders = {key: self.holder(queue.as_holder(held.record), key) for key, held in claims}
        return [
            {"report_id": key, "holder": holders.get(key), "due_at": queue.due_at(report)}
            | _content(queue, report)
            for key, report in by_key.items()
        ]


class Queues(ReviewView):
    @extend_schema(responses={200: s.QueueSerializer(many=True), **ERRORS})
    def get(self, request: Any) -> Response:
        """The queues that you may review."""
        queues = [
            {
                "name": queue.name,
                "title": queue.get_title(),
                "decisions": queue.choices.values(),
                "filter_fields": queue.filter_fields,
                "can_undo": queue.can_revert,
            }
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
        """Your queue in order, 100 to a page. Of a remote queue, only what you hold.

        Any of the queue's `filter_fields` may be given as a parameter.
        """
        queue, user = self.queue(name), request.user
        query = s.PageQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        page = query.validated_data["page"]
        window = slice((page - 1) * PER_PAGE, page * PER_PAGE + 1)
        if isinstance(queue, ModelQueue):
            filters = {name: request.query_params.get(name) for name in queue.filter_fields}
            found = list(queue.reports(user, filters)[window])
            prefetch_related_objects(found, *display.relations(queue.model, queue.fields))
        else:
            found = [report for _record, report in queue.held_reports(user)][window]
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
        return self.next_result(
            queue, queue.claim_next(request.user, **self.read(s.NextSerializer))
        )


class Skip(ReportView):
    @extend_schema(request=s.SkipSerializer, responses={200: s.NextResultSerializer, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Skip this report, with a reason or until a time, then claim the first free one."""
        queue = self.queue(name)
        claim = queue.skip(report_id, request.user, **self.read(s.SkipSerializer))
        return self.next_result(queue, claim)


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


class Undo(ReportView):
    @extend_schema(request=s.UndoSerializer, responses={200: s.ClaimSerializer, **ERRORS})
    def post(self, request: Any, name: str) -> Response:
        """Take back your own decision, and hold the report again."""
        queue = self.queue(name)
        claim = queue.undo(self.read(s.UndoSerializer)["event"], request.user)
        return Response(self.claim(queue, claim))


class HandingView(ReviewView):
    def queue(self, name: str) -> Queue:
        """A lead who may free the queue's claims may also hand them over."""
        queue = registry.get(name)
        return queue if queue.lets_free(self.request.user) else super().queue(name)


class Colleagues(HandingView):
    @extend_schema(responses={200: s.ColleagueSerializer(many=True), **ERRORS})
    def get(self, request: Any, name: str) -> Response:
        """The people to whom you may hand a report."""
        found = self.queue(name).get_colleagues(request.user)
        return Response([{"id": people.key(user), "name": people.name(user)} for user in found])


class HandOver(HandingView):
    @extend_schema(request=s.HandOverSerializer, responses={200: s.HolderSerializer, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Move a claim to a colleague, whose Next gives it first."""
        queue, given = self.queue(name), self.read(s.HandOverSerializer)
        given["to"] = people.fetch([given["to"]]).get(given["to"])
        if given["to"] is None:
            raise exceptions.ValidationError({"to": ["No user has that id."]})
        holder = queue.hand_over(report_id, request.user, **given)
        return Response(self.holder(holder, str(queue.to_key(report_id))))


class ForceRelease(ReviewView):
    @extend_schema(request=s.ForceSerializer, responses={204: None, **ERRORS})
    def post(self, request: Any, name: str, report_id: str) -> Response:
        """Free somebody's claim. Needs reviewlocks.force_release."""
        if not request.user.has_perm("reviewlocks.force_release"):
            raise exceptions.PermissionDenied
        queue = registry.get(name)
        holder = queue.holder(report_id)
        if not registry.by_name.get(holder.queue if holder else name, queue).lets_free(
            request.user
        ):
            raise exceptions.PermissionDenied
        queue.force_release(report_id, by=request.user, **self.read(s.ForceSerializer))
        return Response(status=204)
