"""A report's history, and the feed of all events."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from .. import events, oversight
from ..exceptions import NotReviewable
from ..queues import registry
from . import serializers as s
from .base import ERRORS, ReviewView

PER_PAGE = 100


class History(ReviewView):
    @extend_schema(responses={200: s.ReviewEventSerializer(many=True), **ERRORS})
    def get(self, request: Any, name: str, report_id: str) -> Response:
        """Oldest first. For a lead, and for a reviewer who has the report or has worked on it."""
        queue, user = registry.get(name), request.user
        story = queue.history(report_id)
        if queue.is_on_board_of(user):
            hidden = oversight.hidden_queues(user)
            story = [event for event in story if event.queue not in hidden]
        elif not (queue.allows(user) and any(event.user_id == user.pk for event in story)):
            try:
                queue.get_report(report_id, user)
            except NotReviewable as error:
                raise exceptions.NotFound(str(error), error.code) from error
        return Response(s.ReviewEventSerializer(story, many=True).data)


class Feed(ReviewView):
    @extend_schema(parameters=[s.FeedQuerySerializer], responses={200: s.FeedSerializer, **ERRORS})
    def get(self, request: Any) -> Response:
        """Events after a cursor, 100 to a page. A reader that follows the cursor misses none."""
        user = request.user
        if user.has_perm("reviewlocks.view_reviewevent"):
            visible = events.current().exclude(queue__in=oversight.hidden_queues(user))
        elif oversight.has_board(user):
            visible = oversight.board_events(user, events.current())
        else:
            raise exceptions.PermissionDenied
        query = s.FeedQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        after = query.validated_data["after"]
        more = events.number_new_events()
        page = list(visible.filter(position__gt=after).order_by("position")[:PER_PAGE])
        after = page[-1].position if page else after
        following = replace_query_param(request.build_absolute_uri(), "after", after)
        following = following if more or len(page) == PER_PAGE else None
        return Response(s.FeedSerializer({"results": page, "after": after, "next": following}).data)
