from unittest.mock import patch

import pytest

from reviewlocks import queues
from reviewlocks.queues import registry


@pytest.fixture(autouse=True)
def _database(transactional_db):
    pass


class Plain(queues.ModelQueue):
    permission = "exams.review_examreport"
    fields = ["title"]

    def get_queryset(self, user):
        return self.model.objects.filter(done=False)

    def decide(self, report, user, decision, data):
        report.done = True
        report.save()


@pytest.fixture
def define():
    """Registers a queue for one test: by default, of a test model's rows that are not done."""

    def define(name, base=Plain, **attributes):
        queues.register(name)(type("Queue", (base,), attributes))
        return queues.get(name)

    with patch.dict(registry.by_name):
        yield define
