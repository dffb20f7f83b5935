from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class ExamReportQuerySet(models.QuerySet):
    def not_written_by(self, user: Any) -> "ExamReportQuerySet":
        """Nobody reviews their own words, whether they wrote the report or rewrote it."""
        return self.exclude(author=user).exclude(editors=user)


class ExamReport(models.Model):
    class Status(models.IntegerChoices):
        PENDING = 1, _("Awaiting review")
        APPROVED = 2, _("Approved")
        REJECTED = 3, _("Rejected")
        SECOND_REVIEW = 4, _("Awaiting second review")

    patient_name = models.CharField(_("patient"), max_length=100)
    modality = models.CharField(_("modality"), max_length=20)
    findings = models.TextField(_("findings"))
    impression = models.TextField(_("impression"), blank=True)
    urgent = models.BooleanField(_("urgent"), default=False)
    status = models.PositiveSmallIntegerField(_("status"), choices=Status, default=Status.PENDING)
    del_flag = models.CharField(
        _("deleted"), max_length=1, choices=[("0", _("No")), ("1", _("Yes"))], default="0"
    )
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("author"),
    )
    editors = models.ManyToManyField(
        settings.AUTH_USER_MODEL, blank=True, related_name="+", verbose_name=_("rewritten by")
    )
    first_reviewer = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("first reviewer"),
    )
    review_note = models.TextField(_("last review comment"), blank=True)
    created_at = models.DateTimeField(_("submitted"), default=timezone.now)
    queued_at = models.DateTimeField(_("in this queue since"), default=timezone.now)

    objects = ExamReportQuerySet.as_manager()

    class Meta:
        verbose_name = _("exam report")
        verbose_name_plural = _("exam reports")
        permissions = [
            ("review_examreport", "Can review exam reports"),
            ("second_review_examreport", "Can give urgent exam reports their second review"),
        ]
        indexes = [
            # The queues' filter, then their ordering: Next reads a few rows of any backlog.
            models.Index(
                fields=["status", "del_flag", "-urgent", "created_at", "id"], name="exams_queue"
            ),
            models.Index(fields=["status", "del_flag", "queued_at", "id"], name="exams_longest"),
        ]

    def __str__(self) -> str:
        return f"#{self.pk} {self.patient_name}"
