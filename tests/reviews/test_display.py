"""How a report's fields are shown, and which of them a decision depends on."""

from datetime import UTC, datetime
from itertools import count

import pytest
from django.core.checks import run_checks
from django.utils import timezone, translation
from django.utils.html import format_html

from tests.conftest import signed_in
from tests.testapp.models import Case, Code

from .helpers import hidden_fields


@pytest.fixture
def case():
    case = Case.objects.create(
        title="<b>",
        grade=2,
        details={"size": {"mm": 4}, "tags": ["<i>"]},
        link="https://example.com/?a=1&b=2",
        file="scans/knee.png",
        seen_at=datetime(2026, 1, 2, tzinfo=UTC),
    )
    for code, title in [("B2", "broken arm"), ("A1", "acute pain")]:
        case.codes.add(Code.objects.create(code=code, title=title))
    case.note_set.create(text="Seen")
    return case


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("title", "<dd>&lt;b&gt;</dd>"),
        ("grade", "<dd>Severe</dd>"),
        ("codes", "<dd>A1, B2</dd>"),
        ("codes__title", "<dd>acute pain, broken arm</dd>"),
        ("codes__code", "<dd>A1, B2</dd>"),
        ("note__text", "<dd>Seen</dd>"),
        ("note_set", "<dd>Seen</dd>"),
        ("details__size__mm", "<dd>4</dd>"),
        ("details__tags__0", "<dd>&lt;i&gt;</dd>"),
        ("details__missing__key", "<dd>—</dd>"),
        ("details", "&quot;mm&quot;: 4\n"),
        ("seen_at__year", "<dd>2026</dd>"),
        ("link", '<a href="https://example.com/?a=1&amp;b=2"'),
        ("file", 'scans/knee.png" alt="knee.png">'),
    ],
)
def test_a_name_works_on_the_page_the_list_and_the_api(define, alice, case, name, shown):
    define("cases", model=Case, fields=[name], list_fields=[name])
    assert run_checks() == []
    browser = signed_in(alice)
    assert shown in browser.post("/review/cases/next/", follow=True).text
    assert shown.replace("dd>", "td>") in browser.get("/review/cases/").text
    assert name in browser.get("/api/review-queues/cases/reports/").json()["results"][0]["content"]


def test_only_web_addresses_become_links(define, case):
    case.link, case.file = "javascript:alert(1)", "notes.pdf"
    queue = define("cases", model=Case)
    assert queue.show(case, "link") == "javascript:alert(1)"
    assert queue.show(case, "file").endswith(">notes.pdf</a>")


def test_a_render_method_overrides_and_a_volatile_field_refuses_nothing(define, alice, case):
    signatures = count()
    define(
        "cases",
        model=Case,
        fields=["title", "viewer"],
        volatile_fields=["viewer"],
        render_title=lambda self, case: f"Plain {case.title}",
        render_viewer=lambda self, case: format_html(
            '<a href="/v?s={}">View</a>', next(signatures)
        ),
    )
    assert run_checks() == []
    browser = signed_in(alice)
    page = browser.post("/review/cases/next/", follow=True)
    assert "Plain &lt;b&gt;" in page.text and '<a href="/v?s=' in page.text
    browser.post(f"/review/cases/report/{case.pk}/", hidden_fields(page) | {"decision": "approve"})
    assert Case.objects.get().done


def test_the_fingerprint_is_the_same_in_any_language_and_zone(define, case):
    queue = define("cases", model=Case, fields=["seen_at", "grade", "flagged", "fee", "file"])
    plain = queue.fingerprint(case)
    with translation.override("zh-hans"), timezone.override("Asia/Shanghai"):
        assert queue.fingerprint(case) == plain
