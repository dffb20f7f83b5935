"""Data in the site's first tables opens whole after `migrate`."""

import json
from datetime import UTC, date, datetime

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from locksite.exams.models import ExamReport
from locksite.lending.models import InterestRun, Loan

THEN = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def first_models(transactional_db):
    first = [("exams", "0001_initial"), ("lending", "0001_initial")]
    executor = MigrationExecutor(connection)
    executor.migrate(first)
    yield executor.loader.project_state(first).apps.get_model
    call_command("migrate", verbosity=0)


def test_loans_keep_their_bank_keys_and_interest_results_become_runs(first_models, staff):
    terms = {"borrower": "Pat", "principal": 900, "due_on": date(2099, 1, 1)}
    approved, active = (
        first_models("lending.Loan").objects.create(status=status, **terms)
        for status in ("approved", "active")
    )
    active.postings.create(kind="disbursement", amount=900, created_at=THEN)
    for first_loan in (1, 501, 1):
        first_models("lending.InterestChunk").objects.create(
            day=THEN, first_loan=first_loan, done=7, already_done=0, skipped={active.pk: "REPAY"}
        )
    call_command("migrate", verbosity=0)

    assert list(Loan.objects.order_by("pk").values_list("earlier_bank_key", "disbursed_on")) == [
        (f"disburse-{approved.pk}", None),
        ("", THEN.date()),
    ]
    first, second = InterestRun.objects.order_by("pk")
    assert (first.day, first.loans, second.loans) == (THEN.date(), 16, 8)
    page = staff.get(f"/admin/lending/interestrun/{first.pk}/change/").text
    assert "Finished" in page and "held by Repayment" in page


def test_whoever_rewrote_a_report_before_is_known_from_the_admins_log(first_models, alice, bob):
    report = first_models("exams.ExamReport").objects.create(created_at=THEN)
    for user, changed in ((alice, "Findings"), (bob, "Deleted")):
        LogEntry.objects.create(
            user=user,
            content_type=ContentType.objects.get_for_model(ExamReport),
            object_id=report.pk,
            action_flag=CHANGE,
            change_message=json.dumps([{"changed": {"fields": [changed]}}]),
        )
    call_command("migrate", verbosity=0)
    report = ExamReport.objects.get()
    assert (list(report.editors.all()), report.queued_at) == ([alice], THEN)
