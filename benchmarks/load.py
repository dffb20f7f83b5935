"""Through gunicorn, with the clients, database and Redis on the same machine."""

import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple
from urllib.parse import urlencode

from locksite.demo.private_redis import free_port
from tests.actors import process
from tests.servers import ROOT, eventually, listening

from .interest import RELEASE
from .timing import sql

ROUNDS, DECISIONS = 3, 4  # by each reviewer in each round
CSRF = "x" * 32
NEXT = "/review/exams/next/"

# This runs in either version of the site. It prints an API token, and each reviewer's session.
FILL = """
import django; django.setup()
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from rest_framework.authtoken.models import Token
from locksite.exams.models import ExamReport
call_command("migrate", verbosity=0, skip_checks=True)
text = dict(patient_name="Pat Specimen", modality="CT", findings="Nothing of note. " * 12)
ExamReport.objects.bulk_create((ExamReport(**text) for n in range(100_000)), 5000)
print(Token.objects.create(user=User.objects.create_superuser("service")).key)
group = Group.objects.create(name="Load")
group.permissions.add(Permission.objects.get(codename="review_examreport"))
for number in range(200):
    client, user = Client(), group.user_set.create(username=f"reviewer{number}")
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    print(client.cookies["sessionid"].value)
connection.cursor().execute("VACUUM ANALYZE")
"""


class Site(NamedTuple):
    port: int
    token: str
    sessions: list[str]


@contextmanager
def serving(code: Path, number: int) -> Iterator[Site]:
    """One version of the code, with an SQL and a Redis database of its own."""
    sql(f"CREATE DATABASE site{number}")
    env = os.environ | {
        "DJANGO_SETTINGS_MODULE": "locksite.settings",
        "DATABASE_URL": f"{os.environ['DATABASE_URL'].rpartition('/')[0]}/site{number}",
        "REDIS_URL": f"{os.environ['REDIS_URL'].rpartition('/')[0]}/{number}",
        "PYTHONPATH": str(code),
    }
    filled = subprocess.check_output([sys.executable, "-c", FILL], cwd=code, env=env, text=True)
    (token, *sessions), port = filled.split(), free_port()
    options = ["--workers=2", "--threads=4", "--no-control-socket", "--log-level=warning"]
    command = ["-m", "gunicorn", "locksite.wsgi", f"-b127.0.0.1:{port}", *options]
    with process(*command, env=env, cwd=code):
        eventually(lambda: listening(port))
        yield Site(port, token, sessions)


class Run:
    """Each client is a generator, which yields after its first page and after each turn."""

    def __init__(self, site: Site, pause: float = 0) -> None:
        self.port, self.pause = site.port, pause
        self.times: dict[str, list[float]] = defaultdict(list)

    def send(self, name: str, path: str, headers: dict[str, str], form: Any = None) -> str:
        """The address that the answer redirects to, or else its text."""
        time.sleep(random.uniform(0, 2 * self.pause))
        start = time.monotonic()
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
        link.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
        response = link.getresponse()
        text = response.read().decode()
        link.close()
        assert response.status < 400, (name, response.status)
        self.times[name].append(time.monotonic() - start)
        return response.getheader("Location") or text

    def report(self, title: str, client: Any, keys: list[str], turns: int) -> float:
        """Times a fixed number of turns of every client, and returns the turns a second."""
        clients = [client(self, key) for key in keys]
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(next, clients))
            self.times.clear()
            start = time.monotonic()
            list(pool.map(lambda each: list(islice(each, turns)), clients))
            seconds = time.monotonic() - start
        print(f"\n{title}: {sum(map(len, self.times.values())) / seconds:,.0f} requests/s")
        for name, times in self.times.items():
            p95 = quantiles(times, n=20)[-1] * 1000
            print(f"  {name:<12}{len(times) / seconds:7.1f} /s   p95 {p95:6.0f} ms", flush=True)
        return len(clients) * turns / seconds


def _headers(session: str) -> dict[str, str]:
    return {"Cookie": f"sessionid={session}; csrftoken={CSRF}", "X-CSRFToken": CSRF}


def _form(page: str) -> tuple[str, dict[str, str]]:
    """The report's address, and its hidden fields with an id for the page."""
    address = re.findall(r'data-url="([^"]+)heartbeat/"', page)[0]
    hidden = dict(re.findall(r'name="(token|fingerprint)" value="(\w*)"', page))
    return address, hidden | {"page": str(random.getrandbits(60))}


def reviewer(run: Run, session: str) -> Iterator[None]:
    """Approves without typing, with the requests that the page makes."""
    headers = _headers(session)
    page = run.send("Next", NEXT, headers, {"scripted": 1})
    while True:
        yield
        address, form = _form(page)
        if run.pause:  # a page first beats after 5 s, so a hurried reviewer's never does
            run.send("heartbeat", address + "heartbeat/", headers, form)
        page = run.send("decide", address, headers, form | {"decision": "approve", "scripted": 1})
        run.send("goodbye", address + "heartbeat/", headers, form | {"leaving": 1})


def released_reviewer(run: Run, session: str) -> Iterator[None]:
    """The same in the first release, whose page beats before a decision and is redirected after."""
    headers = _headers(session)
    page = run.send("page", run.send("Next", NEXT, headers, {"next": 1}), headers)
    while True:
        yield
        address, form = _form(page)
        run.send("heartbeat", address + "heartbeat/", headers, form | {"pull": 1})
        run.send("heartbeat", address + "heartbeat/", headers, form)
        following = run.send("decide", address, headers, form | {"decision": "approve"})
        page = run.send("page", following, headers)
        run.send("goodbye", address + "heartbeat/", headers, form | {"leaving": 1})


def service(run: Run, token: str) -> Iterator[None]:
    headers = {"Authorization": f"Token {token}"}
    while True:
        yield
        request = {"loan_id": random.getrandbits(60), "trade_code": "TRANSFER"}
        hold = json.loads(run.send("acquire", "/api/loan-locks/", headers, request))
        handle = {name: hold[name] for name in ("serial_no", "version")}
        run.send("release", f"/api/loan-locks/{hold['loan_id']}/release/", headers, handle)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        with serving(ROOT, 1) as today, serving(Path(folder), 2) as released:
            Run(today).report("Loan API, 8 clients flat out", service, [today.token] * 8, 200)
            Run(today, 2).report("200 reviewers, a request every 2 s", reviewer, today.sessions, 3)
            rounds = [
                (
                    Run(today).report(
                        "200 reviewers flat out", reviewer, today.sessions, DECISIONS
                    ),
                    Run(released).report(RELEASE, released_reviewer, released.sessions, DECISIONS),
                )
                for _ in range(ROUNDS)
            ]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(f"\nDecisions a second: {ours:.1f}, and at {RELEASE} {theirs:.1f}")
    print(f"{ours / theirs:.2f}x (target 2x)")
