"""The home page: each person's way to their own work."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from .exams.models import ExamReport

# Each link is a label, an address's name, and the permissions of which any one opens it.
REVIEW_LINKS = [
    (
        _("Review reports"),
        "reviewlocks:index",
        ["exams.review_examreport", "exams.second_review_examreport"],
    ),
    (_("Watch the board"), "reviewlocks:board", ["reviewlocks.view_board"]),
    (
        _("Exam reports"),
        "admin:exams_examreport_changelist",
        ["exams.view_examreport", "exams.change_examreport"],
    ),
    (_("Submit a report"), "admin:exams_examreport_add", ["exams.add_examreport"]),
    (
        _("Review history"),
        "admin:reviewlocks_reviewevent_changelist",
        ["reviewlocks.view_reviewevent"],
    ),
]
LOAN_LINKS = [
    (_("Open the loan book"), "admin:lending_loan_changelist", ["lending.view_loan"]),
    (
        _("See the locks"),
        "admin:loanlocks_loaninvoicelock_changelist",
        ["loanlocks.view_loaninvoicelock", "loanlocks.force_release"],
    ),
    (
        _("Lock history"),
        "admin:loanlocks_loanlockhistory_changelist",
        ["loanlocks.view_loanlockhistory"],
    ),
    (_("Interest runs"), "admin:lending_interestrun_changelist", ["lending.view_interestchunk"]),
]


def home(request: Any) -> HttpResponse:
    user = request.user
    if not user.is_authenticated:
        return render(request, "home.html")
    lacks_staff_status = False

    def open_to_user(links: list[tuple[Any, str, list[str]]]) -> list[tuple[str, str]]:
        nonlocal lacks_staff_status
        found = []
        for label, name, permissions in links:
            if not any(map(user.has_perm, permissions)):
                continue
            if name.startswith("admin:") and not user.is_staff:
                lacks_staff_status = True
            else:
                found.append((label, reverse(name)))
        return found

    rejected = ExamReport.objects.filter(
        author=user, status=ExamReport.Status.REJECTED, del_flag="0"
    )
    context = {
        "review_links": open_to_user(REVIEW_LINKS),
        "loan_links": open_to_user(LOAN_LINKS),
        "lacks_staff_status": lacks_staff_status,
        "rejected": rejected.order_by("-queued_at")[:20],
        "demo": settings.DEMO,
    }
    return render(request, "home.html", context)
