"""What the deployed site says while the database or Redis is unwell."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from django.db import OperationalError, connection

from locksite import outages
from locksite.celery import app
from locksite.demo.private_redis import free_port
from locksite.lending.models import InterestRun
from tests.actors import environment
from tests.relay import Relay
from tests.reviews.helpers import redis_at
from tests.servers import Redis

from .pages import entries, notices
from .serving import gunicorn

PAGES = ["/health/", "/", "/review/exams/", "/admin/lending/loan/", "/api/loan-locks/1/"]


@pytest.fixture
def relay(transactional_db):
    with Relay(connection.settings_dict["PORT"]) as relay:
        yield relay


@pytest.mark.row_locks
def test_pages_answer_while_the_database_is_silent_and_recover(relay, staff, settings):
    database = environment()["DATABASE_URL"].replace(f":{relay.server_port}/", f":{relay.port}/")
    cookies = {"sessionid": staff.cookies["sessionid"].value}
    with gunicorn(len(PAGES), DATABASE_URL=database) as url, ThreadPoolExecutor(len(PAGES)) as pool:

        def visit_all(seconds=15):
            return list(
                pool.map(lambda p: httpx.get(url + p, cookies=cookies, timeout=seconds), PAGES)
            )

        healthy = [page.status_code for page in visit_all(60)]
        assert healthy[:4] == [200] * 4
        relay.forwarding.clear()
        for _ in ("on the open connections", "on new ones"):
            pages = visit_all()
            assert [page.status_code for page in pages] == [503] * len(PAGES)
            assert pages[0].json() == {"database": "down", "redis": "ok"}
            assert "The database is not answering" in pages[3].text
        relay.forwarding.set()
        assert [page.status_code for page in visit_all()] == healthy


@pytest.mark.row_locks
def test_a_task_in_mid_query_gets_an_error_from_a_silent_database(relay, other, monkeypatch):
    @app.task(shared=False)
    def query():
        with connection.cursor() as cursor:
            relay.forwarding.clear()
            cursor.execute("SELECT 1")

    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setitem(connection.settings_dict, "PORT", relay.port)
        other.do(query)


@pytest.mark.row_locks
def test_a_query_that_is_only_slow_is_left_alone(db, monkeypatch):
    monkeypatch.setattr(outages, "ASK_AFTER", 0.1)
    sleep = {"postgresql": "pg_sleep", "mysql": "SLEEP"}[connection.vendor]
    with outages.watching_the_database(), connection.cursor() as cursor:
        cursor.execute(f"SELECT 7, {sleep}(1)")
        assert cursor.fetchone()[0] == 7


@pytest.mark.row_locks
def test_database_connections_send_keepalives(db):
    connection.ensure_connection()
    with socket.fromfd(connection.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link:
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 2


def test_health_names_what_is_down(client, db, settings):
    assert client.get("/health/").json() == {"database": "ok", "redis": "ok"}
    redis_at(settings, free_port())
    response = client.get("/health/")
    assert (response.status_code, response.json()["redis"]) == (503, "down")


@pytest.mark.real_redis
@pytest.mark.any_backend
@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_health_fails_when_redis_would_refuse_a_claim(client, db, settings, trouble):
    with Redis() as redis, Redis() as primary:
        redis_at(settings, redis.port)
        assert client.get("/health/").status_code == 200
        if trouble == "full":
            redis.client.config_set("maxmemory", 1)
        else:
            redis.client.replicaof("127.0.0.1", primary.port)
        assert client.get("/health/").json() == {"database": "ok", "redis": "down"}


def test_health_fails_when_the_database_is_read_only(client, transactional_db):
    read_only = {
        "postgresql": "SET default_transaction_read_only = on",
        "mysql": "SET SESSION TRANSACTION READ ONLY",
        "sqlite": "PRAGMA query_only = on",
    }
    with connection.cursor() as cursor:
        cursor.execute(read_only[connection.vendor])
    response = client.get("/health/")
    connection.close()
    assert response.json() == {"database": "down", "redis": "ok"}


@pytest.mark.any_backend
@pytest.mark.parametrize("trouble", ["gone", "silent"])
def test_staff_are_told_when_the_broker_does_not_take_a_run(transactional_db, staff, trouble):
    add = "/admin/lending/interestrun/add/"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if trouble == "silent" else free_port()
        with (
            gunicorn(CELERY_BROKER_URL=f"redis://127.0.0.1:{port}/0") as url,
            httpx.Client(base_url=url, follow_redirects=True, timeout=30) as http,
        ):
            http.cookies["sessionid"] = staff.cookies["sessionid"].value
            page = http.post(add, data=entries(http.get(add)))
    assert "Not started: the task broker is not answering" in notices(page)
    assert not InterestRun.objects.exists()
