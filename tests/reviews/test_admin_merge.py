"""An admin save never undoes a colleague's work."""

import re
from datetime import UTC, datetime

import pytest
from django.contrib.admin.models import LogEntry

from tests.conftest import signed_in
from tests.testapp.models import Case, Code, Note

from .helpers import form_of, let_time_pass

CASES = "/custom/testapp/case/"
SEEN = datetime(2026, 1, 2, 3, 4, 5, 678, tzinfo=UTC)


@pytest.fixture
def case():
    case = Case.objects.create(
        title="Before", text="one\ntwo ", seen_at=SEEN, fee="1.50", details={"b": 1, "a": [2]}
    )
    case.codes.add(Code.objects.create(code="A1"))
    case.note_set.create(text="First note")
    case.note_set.create(text="Second note")
    return case


@pytest.fixture
def address(case):
    return f"{CASES}{case.pk}/change/"


@pytest.fixture
def form(staff, address):
    return form_of(staff.get(address))


def choose(page, which):
    names = re.findall(r'name="(_review_choice_\w+)"', page.text)
    assert names
    return form_of(page) | dict.fromkeys(names, which)


def notes():
    return list(Note.objects.order_by("pk").values_list("text", flat=True))


def test_saving_an_untouched_page_changes_nothing(staff, address, form):
    assert staff.post(address, form).status_code == 302
    assert (Case.objects.get().text, LogEntry.objects.get().change_message) == ("one\ntwo ", "[]")


def test_a_save_that_was_refused_once_still_keeps_the_colleagues_change(
    define, staff, make_user, address, form
):
    colleague = signed_in(make_user("colleague", is_staff=True, is_superuser=True))
    let_time_pass(4000, define("cases", model=Case))
    theirs = form_of(colleague.get(address)) | {"text": "Theirs", "_continue": 1}
    theirs = form_of(colleague.post(address, theirs, follow=True))
    page = staff.post(address, form | {"title": "Mine"})
    assert "Not saved. Your lock expired" in page.text and "colleague holds" in page.text
    assert form_of(page)["text"] == "Theirs"
    colleague.post(address, theirs | {"grade": 2})
    assert staff.post(address, form_of(page)).status_code == 302
    assert Case.objects.values_list("title", "text", "grade").get() == ("Mine", "Theirs", 2)


def test_untouched_fields_relations_and_inlines_keep_their_newest_values(
    staff, case, address, form
):
    newest = {"flagged": True, "seen_at": None, "fee": 7, "details": {"c": 3}, "text": "New"}
    Case.objects.update(**newest)
    case.codes.set([Code.objects.create(code="B2")])
    Note.objects.filter(text="First note").update(text="Corrected")
    case.note_set.create(text="Added")
    assert staff.post(address, form | {"title": "Mine"}).status_code == 302
    assert Case.objects.values(*newest, "title").get() == newest | {"title": "Mine"}
    assert [code.code for code in case.codes.all()] == ["B2"]
    assert notes() == ["Corrected", "Second note", "Added"]


@pytest.mark.parametrize("choice", ["mine", "theirs"])
def test_a_conflict_shows_both_and_waits_for_a_choice(staff, address, form, choice):
    Case.objects.update(title="Title theirs")
    Note.objects.filter(text="First note").update(text="Note theirs")
    page = staff.post(address, form | {"title": "Title mine", "note_set-0-text": "Note mine"})
    for text in ("Title theirs", "Title mine", "Note theirs", "Note mine"):
        assert f"<span>{text}</span>" in page.text
    page = staff.post(address, form_of(page))
    assert "Choose what to keep" in page.text and Case.objects.get().title == "Title theirs"
    assert staff.post(address, choose(page, choice)).status_code == 302
    assert (Case.objects.get().title, notes()[0]) == (f"Title {choice}", f"Note {choice}")


def test_a_choice_does_not_cover_a_later_change(staff, address, form):
    Case.objects.update(title="Theirs")
    chosen = choose(staff.post(address, form | {"title": "Mine"}), "mine")
    Case.objects.update(title="Theirs again")
    assert "<span>Theirs again</span>" in staff.post(address, chosen).text


def test_an_inline_that_a_colleague_deleted_stays_deleted(staff, address, form):
    Note.objects.filter(text="First note").delete()
    edits = {"note_set-0-text": "Too late", "note_set-1-text": "In time"}
    page = staff.post(address, form | edits)
    assert "Text: Too late" in page.text
    assert staff.post(address, choose(page, "theirs")).status_code == 302
    assert notes() == ["In time"]


@pytest.mark.parametrize(("choice", "left"), [("theirs", ["Corrected"]), ("mine", [])])
def test_deleting_an_inline_that_a_colleague_changed_is_a_conflict(
    staff, address, form, choice, left
):
    Note.objects.filter(text="First note").update(text="Corrected")
    page = staff.post(address, form | {"note_set-0-DELETE": "on"})
    assert staff.post(address, choose(page, choice)).status_code == 302
    assert notes() == [*left, "Second note"]


def test_a_save_sent_twice_acts_once_and_says_that_it_worked(define, staff, case, address, form):
    form |= {"title": "Mine", "note_set-2-text": "Added"}
    staff.post(address, form)
    page = staff.post(address, form, follow=True)
    assert "changed successfully" in page.text and "Not saved" not in page.text
    assert notes().count("Added") == 1
    story = define("cases", model=Case).history(case.pk)
    assert [event.kind for event in story] == ["opened", "edited"]


def test_list_editing_merges_too(staff, case):
    form = form_of(staff.get(CASES)) | {"_save": 1}
    Case.objects.update(title="Theirs")
    assert staff.post(CASES, form | {"form-0-flagged": "on"}).status_code == 302
    assert Case.objects.values_list("title", "flagged").get() == ("Theirs", True)
    page = staff.post(CASES, form | {"form-0-title": "Mine"})
    staff.post(CASES, choose(page, "mine") | {"_save": 1})
    assert Case.objects.values_list("title", "flagged").get() == ("Mine", True)
