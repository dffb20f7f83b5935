"""Rows in bulk, made inside PostgreSQL. Each call adds those numbered from `start` to `end`."""

from typing import Any

from django.contrib.auth.models import Group, User
from django.test import Client

from .timing import sql

REPORT_COLUMNS = (
    "patient_name, modality, findings, impression, urgent, status, del_flag, review_note"
)


def reports(start: int, end: int, table: str = "exams_examreport") -> None:
    sql(
        f"INSERT INTO {table} ({REPORT_COLUMNS}, created_at, queued_at) "
        "SELECT 'Patient ' || n, CASE MOD(n, 7) WHEN 0 THEN 'MR' ELSE 'CT' END, "
        "REPEAT('Nothing of note. ', 12), '', MOD(n, 50) = 0, 1, '0', '', "
        "NOW() - n * INTERVAL '1 second', NOW() - n * INTERVAL '1 second' "
        f"FROM GENERATE_SERIES({start} + 1, {end}) n"
    )


def locks_and_history(start: int, end: int) -> None:
    numbers = f"FROM GENERATE_SERIES({start} + 1, {end}) n"
    sql(
        "INSERT INTO asset_loan_invoice_lock_info (loan_id, lock_version, lock_time) "
        f"SELECT n, 2, NOW() {numbers}",
        "INSERT INTO loanlocks_loanlockhistory (loan_id, serial_no, trade_code, description, "
        "version, grant_id, locked_by, locked_at, ended_at, outcome, once, completed, error, "
        "forced_by, reason) SELECT n, MD5(n::text), 'REPAY', '', 1, 0, 'teller', NOW(), "
        f"NOW() - n * INTERVAL '30 seconds', 'completed', TRUE, TRUE, '', '', '' {numbers}",
    )


def events(start: int, end: int) -> None:
    """One every 30 s, going back: 2,880 a day, by 20 reviewers, and one in ten a skip."""
    sql(
        "INSERT INTO reviewlocks_reviewevent (created_at, kind, queue, report_id, user_id, "
        "user_name, holder_name, decision, comment, seconds_held, token) "
        "SELECT NOW() - n * INTERVAL '30 seconds', CASE MOD(n, 11) WHEN 0 THEN 'skip' ELSE "
        "'decision' END, 'exams', n, 1 + MOD(n, 20), 'Reviewer ' || MOD(n, 20), '', 'approve', '', "
        f"MOD(n, 97), MD5(n::text) FROM GENERATE_SERIES({end}, {start} + 1, -1) n"
    )


def loans(start: int, end: int) -> None:
    sql(
        "INSERT INTO lending_loan (borrower, principal, annual_rate, due_on, status, balance, "
        "owner) SELECT 'Borrower ' || n, 5000, 7, '2099-01-01', 'active', 1000 + MOD(n, 4000), "
        f"'Example' FROM GENERATE_SERIES({start} + 1, {end}) n"
    )


def reviewers(count: int) -> list[Any]:
    users = User.objects.bulk_create(User(username=f"reviewer{n}") for n in range(count))
    Group.objects.get(name="Reviewers").user_set.add(*users)
    return users


def browser() -> Client:
    client = Client(SERVER_NAME="localhost")
    client.force_login(
        User.objects.get(username="boss"), "django.contrib.auth.backends.ModelBackend"
    )
    return client
