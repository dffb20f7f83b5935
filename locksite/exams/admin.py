from typing import Any

from django.contrib import admin, messages
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext as _

from locksite.search import NumberSearchMixin
from locksite.submissions import AddOnceMixin
from reviewlocks.admin import CappedCountMixin, ReviewLockAdminMixin

from .forms import LineField, TextField
from .models import ExamReport

CONTENT = {"patient_name", "modality", "findings", "impression", "urgent"}


@admin.register(ExamReport)
class ExamReportAdmin(ReviewLockAdminMixin, AddOnceMixin, NumberSearchMixin, CappedCountMixin):
    list_display = ["__str__", "modality", "urgent", "status", "author", "created_at"]
    list_filter = ["status", "urgent", "del_flag"]
    list_select_related = ["author"]
    search_fields = ["patient_name"]
    readonly_fields = ["status", "review_note", "author", "editors", "first_reviewer", "created_at"]
    exclude = ["queued_at"]
    formfield_overrides = {
        models.TextField: {"form_class": TextField},
        models.CharField: {"form_class": LineField},
    }

    def save_model(self, request: Any, obj: ExamReport, form: Any, change: bool) -> None:
        if not change:
            obj.author = request.user
        elif CONTENT.intersection(form.changed_data):
            obj.editors.add(request.user)
            if obj.status != ExamReport.Status.PENDING:
                self._withdraw_decision(request, obj)
        super().save_model(request, obj, form, change)

    def _withdraw_decision(self, request: Any, report: ExamReport) -> None:
        """A decision was about the text as it stood."""
        report.status, report.first_reviewer = ExamReport.Status.PENDING, None
        report.queued_at = timezone.now()
        if report.del_flag == "0":
            text = _("The corrected report is back in the review queue.")
        else:
            text = _("The corrected report is deleted. If it is restored, it needs a new review.")
        self.message_user(request, text, messages.INFO)
