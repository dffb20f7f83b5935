import pytest

from locksite.exams.models import ExamReport
from reviewlocks.exceptions import NotReviewable
from tests.conftest import REVIEWER, signed_in
from tests.reviews.helpers import exams, reports

from .pages import entries, notices, save

Status = ExamReport.Status
REPORTS = "/admin/exams/examreport/"

pytestmark = pytest.mark.usefixtures("transactional_db")


def change(client, report, **typed):
    page = save(client, f"{REPORTS}{report.pk}/change/", **typed)
    report.refresh_from_db()
    return notices(page)


@pytest.mark.parametrize("text", ["One.\n\nTwo.", "One.\r\nTwo.", " One.\nTwo.\n"])
def test_saving_an_approved_report_unchanged_keeps_its_approval(staff, text):
    report = ExamReport.objects.create(
        patient_name=text, modality="CT", findings=text, status=Status.APPROVED
    )
    assert "changed successfully" in change(staff, report)
    assert report.status == Status.APPROVED and not report.editors.exists()


def test_nobody_who_rewrote_a_report_reviews_it(make_user, bob):
    (report,) = reports()
    editors = [
        make_user(name, "exams.change_examreport", *REVIEWER, is_staff=True) for name in "AB"
    ]
    for editor in editors:
        change(signed_in(editor), report, findings=f"As {editor} sees it")
    for editor in editors:
        assert exams().claim_next(editor) is None
        with pytest.raises(NotReviewable):
            exams().claim(report.pk, editor)
    assert exams().claim_next(bob).report == report


@pytest.mark.parametrize(("deleted", "said"), [("0", "back in the review queue"), ("1", "deleted")])
def test_a_correction_withdraws_the_decision_and_says_where_the_report_is(staff, deleted, said):
    (report,) = reports(status=Status.APPROVED)
    decided_at = report.queued_at
    assert f"The corrected report is {said}" in change(
        staff, report, findings="New", del_flag=deleted
    )
    assert report.status == Status.PENDING and report.queued_at > decided_at


def test_a_report_sent_twice_is_added_once(staff):
    form = entries(staff.get(REPORTS + "add/"))
    form |= {"patient_name": "Pat Specimen", "modality": "CT", "findings": "None."}
    pages = [staff.post(REPORTS + "add/", form, follow=True) for _ in range(2)]
    assert f"Exam report #{ExamReport.objects.get().pk}: Added." in notices(pages[1])


@pytest.mark.parametrize("term", ["725", "#725", " # 725 ", "＃７２５", "#725 Pat"])  # noqa: RUF001
def test_reports_are_found_by_number(staff, term):
    for number in (725, 7250):
        ExamReport.objects.create(pk=number, patient_name="Pat")
    found = staff.get(REPORTS, {"q": term}).context["cl"].result_list
    assert [report.pk for report in found] == [725]


def test_a_number_too_long_for_the_database_finds_nothing(staff):
    reports()
    for term in ("9" * 19, "#" + "9" * 19, "9" * 5000):
        assert not staff.get(REPORTS, {"q": term}).context["cl"].result_list
