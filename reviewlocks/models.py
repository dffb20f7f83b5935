from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class ReviewEvent(models.Model):
    """A decision, a skip made on the page, or a forced release."""

    class Kind(models.TextChoices):
        DECISION = "decision", _("Decision")
        SKIP = "skip", _("Skip")
        FORCED = "forced", _("Forced release")

    created_at = models.DateTimeField(_("time"), default=timezone.now, db_index=True)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    queue = models.CharField(_("queue"), max_length=64)
    report_id = models.CharField(_("report"), max_length=255)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False
    )
    # Names are copied, so that the record outlives the account.
    user_name = models.CharField(_("by"), max_length=255)
    holder_name = models.CharField(_("taken from"), max_length=255, blank=True)
    decision = models.CharField(_("decision"), max_length=64, blank=True)
    comment = models.TextField(_("comment or reason"), blank=True)
    seconds_held = models.FloatField(_("seconds held"), null=True, blank=True)
    token = models.CharField(max_length=32, db_index=True, editable=False)
    # Set on decisions alone. Being unique, it lets a claim decide only once.
    decision_key = models.CharField(max_length=64, unique=True, null=True, editable=False)

    class Meta:
        verbose_name = _("review event")
        verbose_name_plural = _("review events")
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["user", "queue", "id"], name="reviewlocks_event_user"),
            models.Index(fields=["report_id", "queue"], name="reviewlocks_event_report"),
        ]

    def __str__(self) -> str:
        return f"{self.queue} {self.report_id}: {self.decision or self.kind}"


class ReviewDraft(models.Model):
    """What a reviewer has typed. In the database, so that it outlives Redis."""

    # A hash of queue, report and user, which compares exactly under any collation.
    key = models.CharField(max_length=64, primary_key=True)
    data = models.TextField()  # the form, URL-encoded
    page = models.CharField(max_length=32)
    sequence = models.PositiveIntegerField()
    saved_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.key


class ReviewLock(models.Model):
    """Has no table: it anchors the permissions, and the admin page of the locks in Redis."""

    class Meta:
        managed = False
        verbose_name = _("review lock")
        verbose_name_plural = _("review locks")
        default_permissions = ["view"]
        permissions = [
            ("force_release", "Can force-release review locks"),
            ("view_board", "Can view the review board"),
        ]

    def __str__(self) -> str:
        return str(self._meta.verbose_name)
