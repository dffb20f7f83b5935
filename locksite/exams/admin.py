from typing import Any

from django.contrib import admin
from django.utils.translation import gettext as _

from reviewlocks.admin import CappedCountMixin, ReviewLockAdminMixin

from .models import ExamReport

CONTENT = {"patient_name", "modality", "findings", "impression", "urgent"}


@admin.register(ExamReport)
class ExamReportAdmin(ReviewLockAdminMixin, CappedCountMixin):
    list_display = ["__str__", "modality", "urgent", "status", "author", "created_at"]
    list_filter = ["status", "urgent", "del_flag"]
    list_select_related = ["author"]
    search_fields = ["patient_name"]
    readonly_fields = ["status", "author", "first_reviewer", "review_note", "created_at"]

    def save_model(self, request: Any, obj: ExamReport, form: Any, change: bool) -> None:
        if not change:
            obj.author = request.user
        elif obj.status != ExamReport.Status.PENDING and CONTENT.intersection(form.changed_data):
            # A decision was about the text as it stood.
            obj.status, obj.first_reviewer = ExamReport.Status.PENDING, None
            self.message_user(request, _("The corrected report is back in the review queue."))
        super().save_model(request, obj, form, change)
