"""Two people and one row in the admin, with what a real browser posts and restores."""

import pytest
from playwright.sync_api import expect

from tests.reviews.helpers import let_time_pass
from tests.testapp.admin import site
from tests.testapp.models import Case, Code

from .helpers import banner, heartbeat

pytestmark = pytest.mark.any_backend


@pytest.fixture
def case(transactional_db):
    case = Case.objects.create(title="Old title", text="Two\nlines")
    case.note_set.create(text="Old note")
    Code.objects.create(code="A1")
    return case


@pytest.fixture
def a(visit, boss, case):
    return visit(boss, "/custom/")


@pytest.fixture
def b(visit, make_user, case):
    return visit(make_user("colleague", is_staff=True, is_superuser=True), "/custom/")


def open_case(page, case):
    with heartbeat(page):
        page.goto(f"/custom/testapp/case/{case.pk}/change/")


def save(page, button="_save"):
    with page.expect_navigation():
        page.click(f"[name={button}]")


def locks_lapse():
    let_time_pass(3601, site.get_model_admin(Case).review_locks)


def stored(case):
    case.refresh_from_db()
    codes, notes = case.codes.values_list("code", flat=True), case.note_set.all()
    return case.title, case.text, case.flagged, list(codes), [note.text for note in notes]


def test_a_save_that_was_refused_while_a_colleague_held_the_row_keeps_their_change(a, b, case):
    open_case(a, case)
    locks_lapse()
    open_case(b, case)
    b.fill("[name=title]", "Their title")
    save(b, "_continue")
    a.check("[name=flagged]")
    save(a)
    expect(a.get_by_text("Not saved.")).to_contain_text("colleague holds this report")
    save(b)
    save(a)
    assert stored(case) == ("Their title", "Two\nlines", True, [], ["Old note"])


def test_back_then_save_keeps_a_colleagues_field_relation_and_inline(a, b, case):
    open_case(a, case)
    a.fill("[name=title]", "My title")
    a.fill("[name=note_set-0-text]", "My note")
    save(a)
    open_case(b, case)
    b.fill("[name=title]", "Their title")
    b.select_option("[name=codes]", label="A1")
    b.fill("[name=note_set-0-text]", "Their note")
    save(b)
    a.go_back()
    expect(banner(a)).to_contain_text("You hold this report")
    a.check("[name=flagged]")
    save(a)
    assert stored(case) == ("Their title", "Two\nlines", True, ["A1"], ["Their note"])


def test_back_then_save_does_not_add_an_inline_twice(a, case):
    open_case(a, case)
    a.fill("[name=note_set-1-text]", "New note")
    save(a)
    a.go_back()
    a.check("[name=flagged]")
    save(a)
    assert stored(case)[2:] == (True, [], ["Old note", "New note"])


@pytest.mark.parametrize(("choice", "title"), [("Their", "Their title"), ("Your", "My title")])
def test_a_conflict_shows_both_and_waits_for_a_choice(a, b, case, choice, title):
    open_case(a, case)
    locks_lapse()
    open_case(b, case)
    b.fill("[name=title]", "Their title")
    b.fill("[name=text]", "Their text")
    save(b)
    a.fill("[name=title]", "My title")
    for _ in range(2):
        save(a)
        conflict = a.get_by_role("radiogroup", name="Title")
        expect(conflict).to_contain_text("Their version Their title Your version My title")
        expect(a.locator("[name=text]")).to_have_value("Their text")
    conflict.get_by_label(choice).check()
    save(a)
    assert stored(case)[:2] == (title, "Their text")


def test_a_double_click_on_save_says_only_that_it_worked(a, case):
    open_case(a, case)
    a.fill("[name=note_set-1-text]", "New note")
    a.dblclick("[name=_save]", delay=30)
    expect(a.get_by_text("was changed successfully").first).to_be_visible()
    expect(a.get_by_text("Not saved")).to_have_count(0)
    assert stored(case)[-1] == ["Old note", "New note"]
