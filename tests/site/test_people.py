"""Groups, passwords, and where the home page leads each person."""

import re

import pytest
from django.contrib.auth.models import Group
from django.core.management.sql import emit_post_migrate_signal

from locksite.exams.models import ExamReport
from tests.conftest import signed_in
from tests.reviews.helpers import reports

LOAN_PAGES = [
    "/admin/lending/loan/",
    "/admin/loanlocks/loaninvoicelock/",
    "/admin/loanlocks/loanlockhistory/",
    "/admin/lending/interestrun/",
]


def work(client):
    main = client.get("/").text.partition("<main")[2]
    return re.findall(r'href="([^"]+)"', main)


@pytest.mark.parametrize(
    ("group", "is_staff", "pages"),
    [
        ("Reviewers", False, ["/review/"]),
        ("Review leads", False, ["/review/", "/review/board/"]),
        ("Loan staff", True, LOAN_PAGES),
        (
            "Auditors",
            True,
            [
                "/review/board/",
                "/admin/exams/examreport/",
                "/admin/reviewlocks/reviewevent/",
                *LOAN_PAGES,
            ],
        ),
    ],
)
def test_the_home_page_leads_each_group_to_pages_that_open(make_user, group, is_staff, pages):
    user = make_user("someone", is_staff=is_staff)
    user.groups.add(Group.objects.get(name=group))
    client = signed_in(user)
    assert work(client) == pages
    assert {client.get(page).status_code for page in pages} == {200}


def test_the_home_page_says_what_an_account_lacks(make_user):
    user = make_user("newcomer")
    assert "add it to a group" in signed_in(user).get("/").text
    user.groups.add(Group.objects.get(name="Loan staff"))
    assert "staff status" in signed_in(user).get("/").text
    assert work(signed_in(user)) == []


def test_an_author_sees_why_their_own_reports_were_rejected(alice, bob):
    reports(author=alice, status=ExamReport.Status.REJECTED, review_note="<b>Which side?")
    assert "&lt;b&gt;Which side?" in signed_in(alice).get("/").text
    assert "Which side?" not in signed_in(bob).get("/").text


def test_auditors_can_only_look(db):
    codenames = Group.objects.get(name="Auditors").permissions.values_list("codename", flat=True)
    assert {codename.partition("_")[0] for codename in codenames} == {"view"}


def test_migrating_again_keeps_an_administrators_changes_to_a_group(db):
    leads = Group.objects.get(name="Review leads")
    leads.permissions.clear()
    emit_post_migrate_signal(0, False, "default")
    assert not leads.permissions.exists()


def test_a_reviewer_changes_their_password_and_stays_signed_in(alice):
    client, new = signed_in(alice), "a longer pass phrase"
    assert 'href="/accounts/password/"' in client.get("/review/").text
    form = {"old_password": "pass-alice", "new_password1": new, "new_password2": new}
    assert "Your password is changed" in client.post("/accounts/password/", form, follow=True).text
    alice.refresh_from_db()
    assert alice.check_password(new) and client.get("/review/").status_code == 200


def test_the_admin_lists_the_locks_first(staff):
    listed = [app["app_label"] for app in staff.get("/admin/").context["app_list"]]
    assert listed[:4] == ["loanlocks", "reviewlocks", "lending", "exams"]
