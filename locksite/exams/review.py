"""The site's two queues. Urgent reports go through both."""

from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from reviewlocks import queues

from .models import ExamReport, ExamReportQuerySet

Status = ExamReport.Status


def waiting(status: int) -> ExamReportQuerySet:
    return ExamReport.objects.filter(status=status, del_flag="0")


class CorrectionForm(forms.ModelForm):
    """The reviewer may correct the impression while deciding."""

    class Meta:
        model = ExamReport
        fields = ["impression"]
        widgets = {"impression": forms.Textarea({"rows": 2})}


@queues.register("exams")
class ExamQueue(queues.ModelQueue):
    title = _("Exam reports")
    model = ExamReport
    ordering = ["-urgent", "created_at"]
    fields = ["patient_name", "modality", "urgent", "created_at", "findings", "impression"]
    list_fields = ["modality", "created_at"]
    filter_fields = ["modality"]
    permission = "exams.review_examreport"
    form_class: type[forms.BaseForm] = CorrectionForm
    waiting_since = "queued_at"
    urgent_field = "urgent"
    urgent_due_within = timedelta(hours=1)

    def get_queryset(self, user: Any) -> QuerySet[ExamReport]:
        return waiting(Status.PENDING).not_written_by(user)

    def get_backlog(self, user: Any) -> QuerySet[ExamReport]:
        return waiting(Status.PENDING)

    def decide(self, report: ExamReport, user: Any, decision: str, data: dict[str, Any]) -> None:
        if decision == "reject":
            report.status = Status.REJECTED
        else:
            report.status = Status.SECOND_REVIEW if report.urgent else Status.APPROVED
        report.first_reviewer, report.review_note = user, data["comment"]
        report.queued_at = timezone.now()
        report.save()

    def revert(self, report: ExamReport, user: Any, event: Any) -> None:
        self.restore(report, event)


class SecondReviewForm(forms.Form):
    clinician_told = forms.BooleanField(
        label=_("The referring clinician has been told"), label_suffix="", required=False
    )

    def clean_clinician_told(self) -> bool:
        told = self.cleaned_data["clinician_told"]
        if self.data.get("decision") == "confirm" and not told:
            raise forms.ValidationError(_("Tell the clinician before you confirm."))
        return told


@queues.register("second-review")
class SecondReviewQueue(ExamQueue):
    """The four-eyes check: neither the author nor the first reviewer may take it."""

    title = _("Second review of urgent reports")
    ordering = ["queued_at"]
    list_fields = ["modality", "first_reviewer", "queued_at"]
    permission = "exams.second_review_examreport"
    form_class = SecondReviewForm
    decisions = [
        queues.Decision("confirm", _("Confirm"), key="a"),
        queues.Decision("reject", _("Reject"), needs_comment=True),
    ]

    def get_queryset(self, user: Any) -> QuerySet[ExamReport]:
        return waiting(Status.SECOND_REVIEW).not_written_by(user).exclude(first_reviewer=user)

    def get_backlog(self, user: Any) -> QuerySet[ExamReport]:
        return waiting(Status.SECOND_REVIEW)

    def decide(self, report: ExamReport, user: Any, decision: str, data: dict[str, Any]) -> None:
        report.status = Status.APPROVED if decision == "confirm" else Status.REJECTED
        report.review_note = data["comment"] or report.review_note
        report.save()
