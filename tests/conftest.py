import os
import shutil
import subprocess
import sys

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test import Client
from django.utils import translation

from reviewlocks.store import client as redis_client

from .actors import Actor
from .servers import ROOT


def pytest_report_header():
    return f"database: {connection.vendor}; Redis: {os.environ['LOCKSITE_TEST_REDIS']}"


def pytest_configure(config):
    config.addinivalue_line("markers", "row_locks: needs PostgreSQL or MariaDB")
    config.addinivalue_line("markers", "own_session: needs a session that no pooler shares")
    config.addinivalue_line("markers", "real_redis: needs redis-server on PATH")
    config.addinivalue_line("markers", "any_backend: CI runs it on one database only")


def pytest_runtest_setup(item):
    if item.get_closest_marker("row_locks") and connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer, and no row locks")
    if item.get_closest_marker("own_session") and os.environ.get("TEST_DATABASE") == "pgbouncer":
        pytest.skip("PgBouncer shares its sessions")
    if item.get_closest_marker("real_redis") and not shutil.which("redis-server"):
        assert not os.environ.get("CI"), "CI must have redis-server."
        pytest.skip("no redis-server on PATH")


@pytest.fixture(autouse=True)
def _clean_slate():
    redis_client.redis().flushdb()
    yield
    translation.deactivate()


@pytest.fixture
def actor(transactional_db):
    """Makes Actors."""
    made = []
    yield lambda: made.append(Actor()) or made[-1]
    for each in made:
        each.stop()


@pytest.fixture
def other(actor):
    return actor()


@pytest.fixture
def make_user(db):
    def make(name, *permissions, **fields):
        user = User.objects.create_user(name, password="pass-" + name, **fields)
        for permission in permissions:
            app, codename = permission.split(".")
            user.user_permissions.add(
                Permission.objects.get(content_type__app_label=app, codename=codename)
            )
        return user

    return make


REVIEWER = ("exams.review_examreport", "exams.second_review_examreport")


@pytest.fixture
def alice(make_user):
    return make_user("alice", *REVIEWER)


@pytest.fixture
def bob(make_user):
    return make_user("bob", *REVIEWER)


@pytest.fixture
def boss(make_user):
    return make_user("boss", is_staff=True, is_superuser=True)


def signed_in(user, **options):
    client = Client(**options)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture
def staff(boss):
    return signed_in(boss)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(directory.glob("*.whl"))
