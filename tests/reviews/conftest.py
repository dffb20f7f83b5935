import pytest

from reviewlocks import queues, registry


@pytest.fixture(autouse=True)
def _database(transactional_db):
    pass


@pytest.fixture
def define(monkeypatch):
    """Registers a queue for one test: by default, of a test model's rows that are not done."""
    monkeypatch.setattr(registry, "by_name", dict(registry.by_name))

    class Plain(queues.ModelQueue):
        permission = "exams.review_examreport"
        fields = ["title"]

        def get_queryset(self, user):
            return self.model.objects.filter(done=False)

        def decide(self, report, user, decision, data):
            report.done = True
            report.save()

    def define(name, base=Plain, **attributes):
        queues.register(name)(type("Queue", (base,), attributes))
        return queues.get(name)

    return define
