from rest_framework import serializers

from ..forms import MAX_REASON
from ..models import ReviewEvent
from ..queues.keys import MAX_KEY


class FiltersSerializer(serializers.Serializer):
    filters = serializers.DictField(
        required=False, help_text="A value for any of the queue's `filter_fields`."
    )


class SkipSerializer(FiltersSerializer):
    reason = serializers.CharField(max_length=MAX_REASON, required=False, allow_blank=True)
    until = serializers.DateTimeField(required=False, help_text="Default: the queue's timeout.")


class NextSerializer(FiltersSerializer):
    previous = serializers.CharField(
        max_length=MAX_KEY, required=False, allow_null=True, trim_whitespace=False
    )


class TokenSerializer(serializers.Serializer):
    token = serializers.CharField(max_length=64)


class OptionalTokenSerializer(serializers.Serializer):
    token = serializers.CharField(max_length=64, required=False, allow_null=True)


class SubmitSerializer(TokenSerializer):
    decision = serializers.CharField(max_length=64)
    fingerprint = serializers.CharField(
        max_length=9999, required=False, help_text="If given, a report that has changed is refused."
    )

    def get_fields(self) -> dict[str, serializers.Field]:
        # Not a class attribute, since serializers have a `data` of their own.
        form = serializers.DictField(required=False, help_text="`comment`, and the form's fields.")
        return super().get_fields() | {"data": form}


class ForceSerializer(TokenSerializer):
    reason = serializers.CharField(max_length=MAX_REASON)


class HandOverSerializer(TokenSerializer):
    to = serializers.CharField(max_length=255, help_text="The colleague's user id.")
    note = serializers.CharField(max_length=MAX_REASON, required=False, allow_blank=True)


class UndoSerializer(serializers.Serializer):
    event = serializers.IntegerField(
        min_value=1, max_value=2**63 - 1, help_text="The `id` that submit answered with."
    )


class FeedQuerySerializer(serializers.Serializer):
    after = serializers.IntegerField(
        min_value=0, max_value=2**63 - 1, default=0, help_text="From the last answer."
    )


class PageQuerySerializer(serializers.Serializer):
    page = serializers.IntegerField(min_value=1, max_value=10**6, default=1)


class DecisionSerializer(serializers.Serializer):
    name = serializers.CharField()
    needs_comment = serializers.BooleanField()


class QueueSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    decisions = DecisionSerializer(many=True)
    filter_fields = serializers.ListField(child=serializers.CharField())
    can_undo = serializers.BooleanField()


class ColleagueSerializer(serializers.Serializer):
    id = serializers.CharField()
    name = serializers.CharField()


class ReviewEventSerializer(serializers.ModelSerializer):
    user_id = serializers.CharField(allow_null=True)

    class Meta:
        model = ReviewEvent
        fields = [
            *("id", "created_at", "kind", "queue", "report_id", "user_id", "user_name"),
            *("holder_name", "receiver_name", "decision", "comment", "data", "undone"),
            "seconds_held",
        ]


class FeedSerializer(serializers.Serializer):
    results = ReviewEventSerializer(many=True)
    after = serializers.IntegerField(help_text="Keep it, and send it with the next request.")
    next = serializers.CharField(allow_null=True, help_text="Null once you have caught up.")


class HolderSerializer(serializers.Serializer):
    report_id = serializers.CharField()
    user_id = serializers.CharField()
    expires_at = serializers.DateTimeField()
    token = serializers.CharField(
        allow_null=True, help_text="Given to its holder, and to staff who may force-release."
    )


class ReportSerializer(serializers.Serializer):
    report_id = serializers.CharField()
    content = serializers.DictField()
    fingerprint = serializers.CharField()
    holder = HolderSerializer(allow_null=True)
    due_at = serializers.DateTimeField(allow_null=True)


class ReportPageSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True)
    results = ReportSerializer(many=True)


class ClaimSerializer(HolderSerializer):
    content = serializers.DictField()
    fingerprint = serializers.CharField()


class NextResultSerializer(serializers.Serializer):
    claim = ClaimSerializer(allow_null=True)
    message = serializers.CharField(required=False, help_text="A remote service's, if it had none.")


class RenewedSerializer(serializers.Serializer):
    expires_at = serializers.DateTimeField()


class ReleasedSerializer(serializers.Serializer):
    released = serializers.BooleanField()


class DecidedSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    report_id = serializers.CharField()
    decision = serializers.CharField()
    created_at = serializers.DateTimeField()


class ReviewErrorSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()
    problems = serializers.JSONField(required=False, help_text="By field, for invalid_request.")
    holder = HolderSerializer(required=False)

    def get_fields(self) -> dict[str, serializers.Field]:
        # Not a class attribute, since serializers have `fields` of their own.
        changed = serializers.ListField(
            child=serializers.CharField(), required=False, help_text="For report_changed."
        )
        return super().get_fields() | {"fields": changed}
