from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class ReviewEvent(models.Model):
    """One thing that happened to a report."""

    class Kind(models.TextChoices):
        OPENED = "opened", _("Opened")
        RELEASED = "released", _("Released")
        SKIP = "skip", _("Skipped")
        HANDED_OVER = "handed_over", _("Handed over")
        DECISION = "decision", _("Decided")
        UNDONE = "undone", _("Undone")
        FORCED = "forced", _("Forced release")
        EDITED = "edited", _("Edited in the admin")

    created_at = models.DateTimeField(_("time"), default=timezone.now, db_index=True)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    queue = models.CharField(_("queue"), max_length=64)
    # The label of the model, or remote queue, that `report_id` belongs to. Where it is blank,
    # the queue's name tells.
    subject = models.CharField(max_length=255, default="", db_default="", editable=False)
    report_id = models.CharField(_("report"), max_length=255)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False
    )
    # Names are copied, so that the record outlives the account.
    user_name = models.CharField(_("by"), max_length=255)
    holder_name = models.CharField(_("taken from"), max_length=255, blank=True)
    receiver_name = models.CharField(
        _("handed to"), max_length=255, blank=True, default="", db_default=""
    )
    decision = models.CharField(_("decision"), max_length=64, blank=True)
    comment = models.TextField(_("comment or reason"), blank=True)
    data = models.JSONField(_("form data"), null=True, blank=True)
    undone = models.BooleanField(_("undone"), default=False, db_default=False)
    seconds_held = models.FloatField(_("seconds held"), null=True, blank=True)
    token = models.CharField(max_length=32, db_index=True, editable=False)
    # Set on a decision or an undo, from the report and the one before it. Being unique, it lets
    # only one of two rivals commit, whatever each of them could see.
    decision_key = models.CharField(max_length=64, unique=True, null=True, editable=False)
    # For undo: the old values of the fields that a decision changed, and a hash of the row after.
    before = models.JSONField(null=True, editable=False)
    after_hash = models.CharField(max_length=64, default="", db_default="", editable=False)
    # The event's place in the feed, given after its commit. Ids can commit out of order.
    position = models.BigIntegerField(unique=True, null=True, editable=False)

    class Meta:
        verbose_name = _("review event")
        verbose_name_plural = _("review events")
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["user", "queue", "id"], name="reviewlocks_event_user"),
            models.Index(fields=["report_id", "queue"], name="reviewlocks_event_report"),
            models.Index(fields=["kind", "created_at"], name="reviewlocks_event_kind"),
        ]

    def __str__(self) -> str:
        return f"{self.queue} {self.report_id}: {self.decision or self.kind}"


class ReviewDraft(models.Model):
    """What a reviewer has typed. In the database, so that it outlives Redis."""

    # A hash of queue, report and user, which compares exactly under any collation.
    key = models.CharField(max_length=64, primary_key=True)
    data = models.TextField()  # the form, URL-encoded
    # A hash of the content that `data` was typed about, and the text typed about other content.
    about = models.CharField(max_length=64, default="")
    earlier = models.TextField(default="")
    page = models.CharField(max_length=32)
    sequence = models.PositiveIntegerField()
    saved_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.key


class NoRows(models.Manager):
    """Answers without a query, so that `dumpdata` and its like never look for a table."""

    def get_queryset(self) -> Any:
        return super().get_queryset().none()


class ReviewLock(models.Model):
    """Has no table: it anchors the permissions, and the admin page of the locks in Redis."""

    objects = NoRows()

    class Meta:
        managed = False
        base_manager_name = "objects"
        verbose_name = _("review lock")
        verbose_name_plural = _("review locks")
        default_permissions = ["view"]
        permissions = [
            ("force_release", "Can force-release review locks"),
            ("view_board", "Can view the review board"),
        ]

    def __str__(self) -> str:
        return str(self._meta.verbose_name)
