"""`fetching.first` against Django's own answer."""

import pytest
from django.db import connection
from django.db.models import F, Q, QuerySet, Value, Window
from django.db.models.functions import RowNumber
from django.db.models.lookups import Exact
from django.test.utils import CaptureQueriesContext

from locksite.exams.models import ExamReport
from reviewlocks import fetching
from tests.testapp.models import Page, Scan, ScanProxy

from .helpers import reports


class Marking(QuerySet):
    def __iter__(self):
        for row in super().__iter__():
            row.marked = True
            yield row


scans = Scan.objects
PLAIN = {
    "all": lambda: scans.all(),
    "none": lambda: scans.none(),
    "either": lambda: scans.filter(Q(done=True) | Q(title__contains="%")),
    "nullable": lambda: scans.exclude(assignee=1),
    "subquery": lambda: scans.filter(title__in=scans.filter(done=False).values("title")),
    "reordered": lambda: scans.order_by("-title"),
    "proxy": lambda: ScanProxy.objects.filter(done=False),
    "composite key": lambda: Page.objects.filter(done=False),
}
OTHER = {
    "join": lambda: scans.filter(assignee__username="alice"),
    "related": lambda: scans.select_related("assignee"),
    "prefetched": lambda: scans.prefetch_related("assignee"),
    "annotated": lambda: scans.annotate(extra=Value(7)),
    "deferred": lambda: scans.defer("done"),
    "distinct": lambda: scans.distinct(),
    "reversed": lambda: scans.reverse(),
    "window": lambda: scans.filter(Exact(Window(RowNumber(), order_by="title"), 2)),
    "own class": lambda: Marking(Scan),
}


def seen(rows):
    """Everything that each instance carries."""
    return [
        (type(row), vars(row) | {"_state": (row._state.db, row._state.fields_cache)})
        for row in rows
    ]


@pytest.mark.parametrize("name", PLAIN | OTHER)
@pytest.mark.parametrize("ordering", [("title",), ("-done", "title"), (F("title").desc(),)])
def test_it_gives_what_django_gives(alice, name, ordering):
    for number, title in enumerate(["b", "a%", "c", "d"]):
        scans.create(title=title, done=number == 2, assignee=alice if number % 2 else None)
        Page.objects.create(book="x", number=number, title=title)
    rows = (PLAIN | OTHER)[name]
    assert fetching._only_filters(rows()) == (name in PLAIN)
    assert seen(fetching.first(rows(), ordering, 3)) == seen(rows().order_by(*ordering)[:3])


def test_it_converts_values_and_orders_across_a_relation_in_one_query(alice, bob):
    reports(author=bob), reports(author=alice)
    ordering = ("author__username",)
    with CaptureQueriesContext(connection) as queries:
        found = fetching.first(ExamReport.objects.filter(status=1), ordering, 5)
    assert len(queries) == 1
    assert seen(found) == seen(ExamReport.objects.order_by(*ordering))
