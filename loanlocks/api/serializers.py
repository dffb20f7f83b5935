from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from .. import terms

MAX_WAIT = 10  # seconds; a waiting request ties up a web worker
MAX_BATCH = 10_000


@extend_schema_field({"type": "string", "minLength": 1, "maxLength": terms.MAX_IDENTIFIER})
class Identifier(serializers.Field):
    def to_internal_value(self, data: Any) -> str:
        try:
            return terms.identifier(data, self.field_name or "loan_id")
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from error

    def to_representation(self, value: Any) -> str:
        return str(value)


def _timeout() -> serializers.FloatField:
    return serializers.FloatField(
        min_value=0.001, max_value=terms.MAX_SECONDS, required=False, allow_null=True
    )


def _version() -> serializers.IntegerField:
    return serializers.IntegerField(min_value=0, max_value=2**63 - 1)


class TermsSerializer(serializers.Serializer):
    trade_code = Identifier()
    serial_no = Identifier(required=False, allow_null=True)
    description = serializers.CharField(max_length=terms.MAX_TEXT, allow_blank=True, default="")
    locked_by = serializers.CharField(
        max_length=terms.MAX_TEXT, allow_blank=True, default="", help_text="Default: the API user."
    )
    timeout = _timeout()
    wait = serializers.FloatField(min_value=0, max_value=MAX_WAIT, default=0)


class AcquireSerializer(TermsSerializer):
    loan_id = Identifier()


class AcquireManySerializer(TermsSerializer):
    loan_ids = serializers.ListField(child=Identifier())
    skip_held = serializers.BooleanField(default=False)

    def to_internal_value(self, data: Any) -> Any:
        _refuse_long_list(data, "loan_ids")
        return super().to_internal_value(data)


class RenewSerializer(serializers.Serializer):
    serial_no = Identifier()
    version = _version()
    timeout = _timeout()


class ReleaseSerializer(serializers.Serializer):
    serial_no = Identifier()
    version = _version()
    failed = serializers.BooleanField(default=False)


class MemberSerializer(serializers.Serializer):
    loan_id = Identifier()
    version = _version()


class MembersSerializer(serializers.Serializer):
    serial_no = Identifier()
    locks = MemberSerializer(many=True, max_length=MAX_BATCH)


class RenewManySerializer(MembersSerializer):
    timeout = _timeout()


class ReleaseManySerializer(MembersSerializer):
    failed = serializers.BooleanField(default=False)


class HoldSerializer(serializers.Serializer):
    loan_id = serializers.CharField()
    serial_no = serializers.CharField()
    trade_code = serializers.CharField()
    description = serializers.CharField()
    locked_by = serializers.CharField()
    version = serializers.IntegerField()
    locked_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)
    overdue = serializers.BooleanField()
    needs_attention = serializers.BooleanField()


class HoldPageSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True)
    previous = serializers.CharField(allow_null=True)
    results = HoldSerializer(many=True)


class BatchSerializer(serializers.Serializer):
    serial_no = serializers.CharField()
    locks = MemberSerializer(many=True)
    skipped = serializers.DictField(child=serializers.CharField(), help_text="Loan id to code.")


class LoanErrorSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()
    problems = serializers.JSONField(required=False, help_text="By field, for invalid_request.")
    loan_ids = serializers.ListField(child=serializers.CharField(), required=False)
    holder = HoldSerializer(required=False, allow_null=True)


def _refuse_long_list(data: Any, name: str) -> None:
    # A ListField's own max_length applies only after it has checked every item.
    if isinstance(data, dict) and isinstance(data.get(name), list) and len(data[name]) > MAX_BATCH:
        raise serializers.ValidationError({name: [f"A request takes at most {MAX_BATCH:,} ids."]})
