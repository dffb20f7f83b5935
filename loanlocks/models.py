from django.db import models
from django.db.models import Count, Min
from django.utils.translation import gettext_lazy as _

from . import trades
from .engine import states
from .engine.clock import Now
from .fields import ExactCharField, UTCDateTimeField
from .values import name_label


class LockQuerySet(models.QuerySet):
    def held(self) -> "LockQuerySet":
        return self.filter(lock_status=states.LOCKED)

    def overdue(self) -> "LockQuerySet":
        """Timed out, and waiting for the sweep or the next acquire."""
        return self.held().filter(states.takeable())

    def needing_attention(self) -> "LockQuerySet":
        return self.held().filter(states.needs_attention())

    def waiting(self) -> "LockQuerySet":
        """Handed off, and still within the time that their callback has."""
        return self.held().filter(states.waiting())

    def free(self) -> "LockQuerySet":
        return self.filter(~states.HELD)

    def by_trade(self) -> models.QuerySet:
        """For each trade, how many holds are in each state, and the oldest times."""
        return (
            self.held()
            .order_by()
            .values(trade=states.classic("lock_trade_code"))
            .annotate(
                held=Count("*"),
                waiting=Count("pk", filter=states.waiting()),
                overdue=Count("pk", filter=states.takeable()),
                needing_attention=Count("pk", filter=states.needs_attention()),
                reconcile_failing=Count("pk", filter=states.failed_to_reconcile()),
                oldest=Min("lock_time"),
                overdue_since=Min(states.expiry(), filter=states.takeable()),
                now=Min(Now()),
            )
        )

    def with_state(self) -> "LockQuerySet":
        return self.annotate(
            now=Now(),
            version=states.VERSION,
            is_held=states.flag(states.HELD),
            expires_at=states.expiry(),
            times_out_at=states.deadline(),
            is_overdue=states.flag(states.overdue()),
            is_waiting=states.flag(states.waiting()),
            needs_attention=states.flag(states.needs_attention()),
            holder=states.ours("locked_by", ""),
            failure=states.ours("error", ""),
        )


class LoanInvoiceLock(models.Model):
    """One row per loan, never deleted. Change it only through `loanlocks.locks`."""

    # The classic columns, shared with services that lock in plain SQL.
    loan_id = ExactCharField(_("loan"), max_length=64, primary_key=True)
    lock_status = models.CharField(
        _("status"),
        max_length=1,
        null=True,
        db_default=states.FREE,
        choices=[(states.FREE, _("Free")), (states.LOCKED, _("Held"))],
    )
    lock_serial_no = ExactCharField(_("serial"), max_length=64, null=True)
    lock_trade_code = ExactCharField(_("trade"), max_length=64, null=True)
    lock_trade_description = models.CharField(_("description"), max_length=255, null=True)
    lock_version = models.BigIntegerField(_("version"), null=True, db_default=0)
    lock_time = UTCDateTimeField(_("locked at"), null=True)
    create_time = UTCDateTimeField(_("created at"), null=True)
    update_time = UTCDateTimeField(_("updated at"), null=True)

    # Ours. They describe the hold only while terms_version equals lock_version.
    terms_version = models.BigIntegerField(db_default=-1)
    grant_id = models.BigIntegerField(db_default=0)
    expire_time = UTCDateTimeField(null=True)
    lease = models.BigIntegerField(db_default=0)  # microseconds
    locked_by = models.CharField(max_length=255, db_default="")
    api_user = models.CharField(max_length=255, db_default="")
    once = models.BooleanField(db_default=False)
    keep = models.BooleanField(db_default=False)  # never freed automatically
    error = models.CharField(max_length=1000, db_default="")
    phase = models.CharField(max_length=8, db_default=states.WORKING)
    origin = models.CharField(max_length=255, db_default="")
    keep_alive = models.BigIntegerField(null=True)  # microseconds
    alive_until = UTCDateTimeField(null=True)
    reconcile = models.CharField(max_length=255, db_default="")
    reconcile_until = UTCDateTimeField(null=True)

    # Written by `resume`. They describe the hold only while resumed_version equals lock_version.
    resumed_version = models.BigIntegerField(db_default=-1)
    first_version = models.BigIntegerField(db_default=0)
    resumed_by = models.CharField(max_length=255, db_default="")
    last_error = models.CharField(max_length=1000, db_default="")
    reconcile_tries = models.IntegerField(db_default=0)
    reconcile_at = UTCDateTimeField(null=True)

    # When we first saw a plain-SQL locker's hold with this version and this lock_time.
    seen_version = models.BigIntegerField(db_default=-1)
    seen_lock_time = UTCDateTimeField(null=True)
    seen_at = UTCDateTimeField(null=True)

    objects = LockQuerySet.as_manager()

    class Meta:
        db_table = "asset_loan_invoice_lock_info"
        verbose_name = _("loan lock")
        verbose_name_plural = _("loan locks")
        default_permissions = ["view"]
        permissions = [
            ("acquire", "Can take loan locks through the HTTP API"),
            ("force_release", "Can force-release loan locks"),
            ("reconcile", "Can reconcile loan locks"),
            ("resume", "Can resume any loan lock through the HTTP API"),
        ]
        indexes = [models.Index(fields=["lock_status", "expire_time"], name="loanlocks_expiry")]

    def __str__(self) -> str:
        return self.loan_id


class Outcome(models.TextChoices):
    COMPLETED = "completed", _("Completed")
    FAILED = "failed", _("Failed")
    EXPIRED = "expired", _("Expired")
    FORCED = "forced", _("Forced")
    CORRECTED = "corrected", _("Corrected")


class LoanLockHistory(models.Model):
    """One row per ended hold, written in the transaction that ends it.

    Correcting a force release adds a row, and marks the one before it as superseded.
    """

    loan_id = ExactCharField(_("loan"), max_length=64)
    serial_no = ExactCharField(_("serial"), max_length=64)
    trade_code = ExactCharField(_("trade"), max_length=64)
    description = models.CharField(_("description"), max_length=255, blank=True)
    version = models.BigIntegerField(_("version"))
    grant_id = models.BigIntegerField(default=0, editable=False)
    locked_by = models.CharField(_("holder"), max_length=255, blank=True)
    locked_at = UTCDateTimeField(_("from"), null=True)
    ended_at = UTCDateTimeField(_("end time"))
    outcome = models.CharField(_("outcome"), max_length=16, choices=Outcome)
    once = models.BooleanField(_("once only"), default=False)
    completed = models.BooleanField(_("trade completed"), null=True)
    error = models.CharField(_("error"), max_length=1000, blank=True)
    forced_by = models.CharField(_("forced by"), max_length=255, blank=True)
    reason = models.CharField(_("reason"), max_length=1000, blank=True)
    origin = models.CharField(_("ran on"), max_length=255, blank=True, db_default="")
    settled_by = models.CharField(_("settled by"), max_length=255, blank=True, db_default="")
    superseded = models.BooleanField(_("corrected later"), db_default=False)

    class Meta:
        verbose_name = _("ended hold")
        verbose_name_plural = _("lock history")
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["loan_id", "serial_no"], name="loanlocks_history_loan"),
            models.Index(fields=["ended_at", "id"], name="loanlocks_history_time"),
        ]

    def __str__(self) -> str:
        return f"{self.loan_id} {self.trade_code} v{self.version}"

    @property
    def trade_label(self) -> str:
        return trades.label(self.trade_code)

    @property
    def settled_by_label(self) -> str:
        return name_label(self.settled_by)

    @property
    def can_be_corrected(self) -> bool:
        return self.outcome in (Outcome.FORCED, Outcome.CORRECTED) and not self.superseded


class ApiAnswer(models.Model):
    """The answer to a request with an Idempotency-Key, committed with what the request did."""

    key = models.CharField(max_length=64, primary_key=True)  # a hash of the user and their key
    request = models.CharField(max_length=64)  # a hash of the path and the body
    status = models.SmallIntegerField()
    body = models.TextField()
    created_at = UTCDateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
