"""The defaults that an operator gets by following docs/deployment.md."""

import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from django.test import Client

from locksite.demo.private_redis import free_port
from tests.actors import process
from tests.servers import ROOT, Redis, eventually

from .serving import gunicorn, manage, site_environment

pytestmark = pytest.mark.any_backend


@pytest.mark.real_redis
def test_the_deployment_check_passes_and_a_missing_secret_is_refused(db):
    with Redis() as redis:
        env = {"HTTPS": None, "SECRET_KEY": secrets.token_urlsafe(50), "REDIS_URL": redis.url}
        result = manage("check", "--deploy", "--fail-level=WARNING", **env)
    assert result.returncode == 0, result.stderr
    for missing in (None, ""):
        result = manage("migrate", SECRET_KEY=missing)
        assert result.returncode == 1 and result.stderr.startswith("Set the SECRET_KEY")


@pytest.mark.parametrize("asked", [None, "on"])
def test_hsts_covers_subdomains_only_when_asked(transactional_db, asked):
    env = {"SECURE_HSTS_INCLUDE_SUBDOMAINS": asked, "SECURE_HSTS_PRELOAD": asked}
    with gunicorn(HTTPS=None, BEHIND_PROXY="on", **env) as url:
        page = httpx.get(url, headers={"X-Forwarded-Proto": "https"}, timeout=60)
    more = "; includeSubDomains; preload" if asked else ""
    assert page.headers["Strict-Transport-Security"] == "max-age=31536000" + more


def sign_in(password, forwarded_for):
    form = {"username": "alice", "password": password}
    headers = {"X-Forwarded-For": forwarded_for}
    return Client().post("/accounts/login/", form, headers=headers).status_code


def test_failed_logins_are_throttled_whatever_address_the_client_claims(alice):
    passwords = ["wrong"] * 5 + ["pass-alice"]
    attempts = [sign_in(password, f"192.0.2.{n}") for n, password in enumerate(passwords)]
    assert attempts == [200] * 4 + [429] * 2


@pytest.mark.parametrize(
    ("proxies", "header"),
    [(1, "{claimed}, {real}"), (1, "{real}:4711"), (2, "{claimed},{real}, 198.51.100.1")],
)
def test_behind_a_proxy_one_clients_failures_block_no_other(alice, settings, proxies, header):
    settings.PROXY_COUNT = proxies
    for number in range(5):
        sign_in("wrong", header.format(claimed=f"203.0.113.{number}", real="192.0.2.1"))
    assert sign_in("pass-alice", header.format(claimed="", real="192.0.2.1")) == 429
    assert sign_in("pass-alice", header.format(claimed="", real="192.0.2.2")) == 302
    assert sign_in("pass-alice", "unknown") == 302


REACH_REDIS = """
from django.test import Client
from locksite.celery import app
print(Client(SERVER_NAME="localhost").get("/health/").json()["redis"])
try:
    app.connection_for_write().ensure_connection(max_retries=0)
    print("ok")
except Exception as error:
    print(error)
"""


@pytest.mark.real_redis
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_the_locks_and_celery_verify_redis_certificate(transactional_db, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)

    def reach(url):
        return manage("shell", "-v0", "-c", REACH_REDIS, REDIS_URL=url).stdout.splitlines()

    tls = [f"tls-port {port}", f"tls-cert-file {certificate}", f"tls-key-file {key}"]
    with Redis(*tls, "tls-auth-clients no"):
        trusting = f"?ssl_ca_certs={certificate}"
        assert reach(f"rediss://127.0.0.1:{port}/0{trusting}") == ["ok", "ok"]
        for url in (f"rediss://127.0.0.1:{port}/0", f"rediss://localhost:{port}/0{trusting}"):
            locks, celery = reach(url)
            assert locks == "down" and "CERTIFICATE_VERIFY_FAILED" in celery


def test_the_documented_command_serves_on_the_port_that_it_exports(transactional_db):
    manual = (ROOT / "docs/deployment.md").read_text()
    assert re.search(r"^export .*\bPORT=8000\b", manual, re.MULTILINE)
    assert "\nhoncho start web " in manual
    port = free_port()
    env = site_environment(PORT=str(port), PATH=str(Path(sys.executable).parent))
    with process("-m", "honcho", "start", "web", env=env, cwd=ROOT) as honcho:
        try:
            health = f"http://127.0.0.1:{port}/health/"
            eventually(lambda: httpx.get(health).is_success, 60, httpx.TransportError)
        finally:
            honcho.terminate()  # so that it stops gunicorn, which has a session of its own
            honcho.wait(60)
