from rest_framework import serializers

from ..holding import MAX_REASON
from ..keys import MAX_KEY


class NextSerializer(serializers.Serializer):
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
        max_length=255, required=False, help_text="If given, a report that has changed is refused."
    )

    def get_fields(self) -> dict[str, serializers.Field]:
        # Not a class attribute, since serializers have a `data` of their own.
        form = serializers.DictField(required=False, help_text="`comment`, and the form's fields.")
        return super().get_fields() | {"data": form}


class ForceSerializer(TokenSerializer):
    reason = serializers.CharField(max_length=MAX_REASON)


class PageQuerySerializer(serializers.Serializer):
    page = serializers.IntegerField(min_value=1, max_value=10**6, default=1)


class DecisionSerializer(serializers.Serializer):
    name = serializers.CharField()
    needs_comment = serializers.BooleanField()


class QueueSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    decisions = DecisionSerializer(many=True)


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


class ReportPageSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True)
    results = ReportSerializer(many=True)


class ClaimSerializer(HolderSerializer):
    content = serializers.DictField()
    fingerprint = serializers.CharField()


class NextResultSerializer(serializers.Serializer):
    claim = ClaimSerializer(allow_null=True)


class RenewedSerializer(serializers.Serializer):
    expires_at = serializers.DateTimeField()


class ReleasedSerializer(serializers.Serializer):
    released = serializers.BooleanField()


class DecidedSerializer(serializers.Serializer):
    report_id = serializers.CharField()
    decision = serializers.CharField()
    created_at = serializers.DateTimeField()


class ReviewErrorSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()
    problems = serializers.JSONField(required=False, help_text="By field, for invalid_request.")
    holder = HolderSerializer(required=False)
