"""The bodies. Their help texts make the OpenAPI schema enough to write a client from."""

from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from .. import arguments

MAX_WAIT = 10  # seconds; a waiting request ties up a web worker
MAX_BATCH = 10_000

KEY_HELP = (
    "Send this to the bank with the payment. It is the same for every attempt at one trade, loan "
    "and serial."
)
VERSION_HELP = "The `version` from the answer that gave you the hold."


@extend_schema_field({"type": "string", "minLength": 1, "maxLength": arguments.MAX_IDENTIFIER})
class Identifier(serializers.Field):
    def to_internal_value(self, data: Any) -> str:
        try:
            return arguments.identifier(data, self.field_name or "loan_id")
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from error

    def to_representation(self, value: Any) -> str:
        return str(value)


class Body(serializers.Serializer):
    """Refuses unknown fields: a mistyped `failed` would record the trade as completed."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            unknown = sorted(data.keys() - self.fields.keys() - {"csrfmiddlewaretoken"})
            if unknown:
                text = f"Unknown field. The fields are {', '.join(self.fields)}."
                raise serializers.ValidationError(
                    {ascii(n)[1:-1][:64]: [text] for n in unknown[:9]}
                )
        return super().to_internal_value(data)


def _timeout(meaning: str) -> serializers.FloatField:
    return serializers.FloatField(
        min_value=0.001,
        max_value=arguments.MAX_SECONDS,
        default=None,
        allow_null=True,
        help_text=f"Seconds {meaning}.",
    )


def _version(help_text: str = VERSION_HELP, **options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=0, max_value=2**63 - 1, help_text=help_text, **options
    )


def _text(help_text: str) -> serializers.CharField:
    return serializers.CharField(
        max_length=arguments.MAX_TEXT, allow_blank=True, default="", help_text=help_text
    )


class TermsSerializer(Body):
    trade_code = Identifier(help_text="One of the trades that the server has been set up with.")
    serial_no = Identifier(
        required=False,
        allow_null=True,
        help_text="Names this trade, and is part of the idempotency key. Leave it out for a trade "
        "that runs once per loan. A trade that runs once per serial needs one that retries repeat.",
    )
    description = _text("Shown to staff.")
    locked_by = _text("Shown to staff. Default: the API user.")
    timeout = _timeout("until the hold times out. Default: the trade's")
    wait = serializers.FloatField(
        min_value=0, max_value=MAX_WAIT, default=0, help_text="Seconds to wait for a held loan."
    )


class AcquireSerializer(TermsSerializer):
    loan_id = Identifier()


class AcquireManySerializer(TermsSerializer):
    loan_ids = serializers.ListField(child=Identifier(), help_text=f"At most {MAX_BATCH:,}.")
    skip_held = serializers.BooleanField(
        default=False, help_text="Take the free loans, rather than all or none."
    )

    def to_internal_value(self, data: Any) -> Any:
        # A ListField's own max_length applies only after it has checked every item.
        ids = data.get("loan_ids") if isinstance(data, dict) else None
        if isinstance(ids, list) and len(ids) > MAX_BATCH:
            text = f"A request takes at most {MAX_BATCH:,} ids."
            raise serializers.ValidationError({"loan_ids": [text]})
        return super().to_internal_value(data)


class OwnHoldSerializer(Body):
    serial_no = Identifier()
    version = _version()


class Renewal(Body):
    timeout = _timeout("from now until the hold times out. Default: as long as at the grant")


class Ending(Body):
    failed = serializers.BooleanField(
        default=False,
        help_text="false: the trade happened, and is in your books. true: it certainly did not "
        "happen, and may run again. If you do not know, do not release.",
    )


class RenewSerializer(Renewal, OwnHoldSerializer):
    pass


class ReleaseSerializer(Ending, OwnHoldSerializer):
    pass


class HandOffSerializer(OwnHoldSerializer):
    timeout = _timeout("that the callback has. Default: as long as the hold had at the grant")


class ResumeSerializer(Body):
    serial_no = Identifier()
    version = _version(
        "Any version that this attempt has had. Required where the serial has been used on this "
        "loan before, so always send it if you can.",
        default=None,
        allow_null=True,
    )
    by = _text("Who settles it, for the history. Default: the API user.")


class StatusQuerySerializer(serializers.Serializer):
    trade_code = Identifier()
    serial_no = Identifier()


class MemberSerializer(Body):
    loan_id = Identifier()
    version = _version()
    idempotency_key = serializers.CharField(read_only=True, help_text=KEY_HELP)


class MembersSerializer(Body):
    serial_no = Identifier()
    locks = MemberSerializer(many=True, max_length=MAX_BATCH)


class RenewManySerializer(Renewal, MembersSerializer):
    pass


class ReleaseManySerializer(Ending, MembersSerializer):
    pass


class OtherHoldSerializer(serializers.Serializer):
    """Somebody else's hold. If it has your serial, another copy of you may be at work on it."""

    loan_id = serializers.CharField()
    serial_no = serializers.CharField()
    trade_code = serializers.CharField()
    description = serializers.CharField()
    locked_by = serializers.CharField()
    locked_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)
    overdue = serializers.BooleanField()
    waiting = serializers.BooleanField(help_text="Handed off, and waiting for a callback.")
    needs_attention = serializers.BooleanField(help_text="Nobody knows how its trade went.")


class HoldSerializer(OtherHoldSerializer):
    """A hold."""

    version = serializers.IntegerField(
        help_text="Higher than that of every earlier hold on the loan. Store it with your writes, "
        "and refuse a lower one."
    )
    idempotency_key = serializers.CharField(help_text=KEY_HELP)


class HoldPageSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True)
    previous = serializers.CharField(allow_null=True)
    results = HoldSerializer(many=True)


class BatchSerializer(serializers.Serializer):
    serial_no = serializers.CharField()
    locks = MemberSerializer(many=True)
    skipped = serializers.DictField(
        child=serializers.CharField(), help_text="Loan id to `lock_held` or `already_completed`."
    )


class TradeStatusSerializer(serializers.Serializer):
    status = serializers.ChoiceField(
        ["held", "completed", "failed", "expired", "forced"],
        allow_null=True,
        help_text="`forced`: staff ended it with no answer. null: never seen.",
    )


class LoanErrorSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="Stable. Each response's description lists its codes.")
    detail = serializers.CharField()
    problems = serializers.JSONField(required=False, help_text="By field, for invalid_request.")
    loan_ids = serializers.ListField(child=serializers.CharField(), required=False)
    holder = OtherHoldSerializer(required=False, allow_null=True)
