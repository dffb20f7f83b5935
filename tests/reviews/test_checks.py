import pytest
from django.core.checks import run_checks
from django.core.exceptions import ImproperlyConfigured
from django.forms import modelform_factory

from reviewlocks import checks, queues
from reviewlocks.exceptions import UnknownQueue
from tests.servers import Redis
from tests.testapp.models import Case, Scan

from .helpers import redis_at


def ids():
    return [message.id for message in run_checks()]


def test_the_cache_must_be_django_redis(settings):
    assert ids() == []
    settings.REVIEWLOCKS_CACHE = "missing"
    assert ids() == ["reviewlocks.E001"]
    plain = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}
    settings.CACHES = settings.CACHES | {"missing": plain}
    assert ids() == ["reviewlocks.E001"]


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ({"model": None}, "E002"),
        ({"timeout": 0}, "E002"),
        ({"max_held": 0}, "E002"),
        ({"permission": "review"}, "E002"),
        ({"ordering": ["?"]}, "E002"),
        ({"decisions": []}, "E002"),
        ({"decisions": [queues.Decision("skip", key="s")]}, "E002"),
        ({"form_class": dict}, "E002"),
        ({"decide": queues.ModelQueue.decide}, "E002"),
        ({"undo_within": -1}, "E002"),
        ({"due_within": 60}, "E002"),
        ({"filter_fields": ["titel"]}, "E002"),
        ({"volatile_fields": ["titel"]}, "E002"),
        ({"form_class": modelform_factory(Case, fields=["title"])}, "E002"),
        ({"model": Case, "form_class": modelform_factory(Case, fields=["file"])}, "E002"),
        ({"model": Case, "fields": ["codes__titel"]}, "E002"),
        ({"model": Case, "fields": ["seen_at__yeer"]}, "E002"),
        ({"fields": ["delete"]}, "E002"),
        ({"fields": ["serializable_value"]}, "E002"),
        ({"board_permission": "exams.no_such"}, "W005"),
        ({"fields": ["titel"]}, "W005"),
        ({"ordering": ["-titel"]}, "W005"),
        ({"permission": "exams.no_such"}, "W005"),
    ],
)
def test_a_bad_queue_is_reported(define, mistake, expected):
    define("bad", **{"model": Scan} | mistake)
    assert ids() == [f"reviewlocks.{expected}"]


def test_names_are_checked_and_the_default_permission_is_change(define):
    for name in ("exams", "board", "a/b"):
        with pytest.raises(ImproperlyConfigured):
            queues.register(name)
    with pytest.raises(UnknownQueue):
        queues.get("nothing")
    assert define("scans", model=Scan, permission=None).permission == "testapp.change_scan"


@pytest.mark.real_redis
def test_a_redis_that_evicts_is_a_deployment_warning(settings):
    with Redis("maxmemory 50mb") as server:
        redis_at(settings, server.port)
        assert checks.check_eviction() == []
        server.client.config_set("maxmemory-policy", "volatile-lru")
        assert [message.id for message in checks.check_eviction()] == ["reviewlocks.W004"]
