"""A ready group for each kind of person. `migrate` adds those that are missing."""

from typing import Any

from django.contrib.auth.models import Group, Permission
from django.db import connections, transaction

REVIEWING = ["exams.review_examreport", "exams.second_review_examreport"]
READING_LOANS = [
    "lending.view_loan",
    "lending.view_posting",
    "lending.view_interestchunk",
    "loanlocks.view_loaninvoicelock",
    "loanlocks.view_loanlockhistory",
]
GROUPS = {
    "Reviewers": REVIEWING,
    "Review leads": [*REVIEWING, "reviewlocks.view_board", "reviewlocks.force_release"],
    "Loan staff": [*READING_LOANS, "lending.add_loan", "lending.trade", "loanlocks.reconcile"],
    "Auditors": [
        *READING_LOANS,
        "exams.view_examreport",
        "reviewlocks.view_reviewlock",
        "reviewlocks.view_reviewevent",
        "reviewlocks.view_board",
    ],
}


def create_missing(using: str, **kwargs: Any) -> None:
    """Receives `post_migrate`. A group that exists is the administrator's, and is left alone."""
    if Group._meta.db_table not in connections[using].introspection.table_names():
        return  # only some apps have been migrated so far
    rows = Permission.objects.using(using).values_list("content_type__app_label", "codename", "pk")
    known = {f"{app}.{codename}": pk for app, codename, pk in rows}
    with transaction.atomic(using):
        for name, permissions in GROUPS.items():
            if known.keys() >= set(permissions):
                group, created = Group.objects.using(using).get_or_create(name=name)
                if created:
                    group.permissions.add(*(known[each] for each in permissions))
