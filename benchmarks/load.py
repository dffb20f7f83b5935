"""Through gunicorn, with the clients, database and Redis on the same machine."""

import http.client
import json
import os
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.test import Client
from rest_framework.authtoken.models import Token

from locksite.demo.private_redis import free_port
from tests.actors import process
from tests.servers import eventually, listening

from . import data
from .timing import sql

SECONDS = 20
CSRF = "x" * 32


class Run:
    def __init__(self, port: int, pause: float) -> None:
        self.port, self.pause = port, pause
        self.start = time.monotonic()
        self.times: dict[str, list[float]] = defaultdict(list)

    def going(self) -> bool:
        return time.monotonic() < self.start + SECONDS

    def send(self, name: str, path: str, headers: dict[str, str], form: Any = None) -> Any:
        time.sleep(random.uniform(0, 2 * self.pause))
        link, start = (
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=60),
            time.monotonic(),
        )
        headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
        link.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
        response = link.getresponse()
        text = response.read().decode()
        link.close()
        assert response.status < 400, (name, response.status)
        if self.going():
            self.times[name].append(time.monotonic() - start)
        return response.getheader("Location") or text

    def report(self, title: str, client: Callable[["Run", Any], None], clients: list[Any]) -> None:
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(lambda each: client(self, each), clients))
        print(f"\n{title}: {sum(map(len, self.times.values())) / SECONDS:,.0f} requests/s")
        for name, times in self.times.items():
            p95 = quantiles(times, n=20)[-1] * 1000
            print(f"  {name:<12}{len(times) / SECONDS:7.0f} /s   p95 {p95:6.0f} ms", flush=True)


def reviewer(run: Run, session: str) -> None:
    headers = {"Cookie": f"sessionid={session}; csrftoken={CSRF}", "X-CSRFToken": CSRF}
    address = run.send("Next", "/review/exams/next/", headers, {"next": 1})
    while run.going():
        page, path = run.send("page", address, headers), address.partition("?")[0]
        form = dict(re.findall(r'name="(token|fingerprint)" value="(\w*)"', page))
        run.send("heartbeat", path + "heartbeat/", headers, form | {"page": "p"})
        if random.random() < 0.5:
            address = run.send("decide", path, headers, form | {"decision": "approve"})
        elif run.going():
            run.send("release", path, headers, form | {"action": "release"})
            address = run.send("Next", "/review/exams/next/", headers, {"next": 1})


def service(run: Run, token: str) -> None:
    headers = {"Authorization": f"Token {token}"}
    while run.going():
        request = {"loan_id": random.getrandbits(60), "trade_code": "TRANSFER"}
        hold = json.loads(run.send("acquire", "/api/loan-locks/", headers, request))
        run.send("release", f"/api/loan-locks/{hold['loan_id']}/release/", headers, hold)


def main() -> None:
    data.reports(0, 100_000)
    sessions = []
    for user in data.reviewers(200):
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        sessions.append(client.cookies["sessionid"].value)
    token = Token.objects.create(user=User.objects.create_superuser("service")).key
    sql("VACUUM ANALYZE")
    port = free_port()
    options = ["--workers=2", "--threads=4", "--no-control-socket", "--log-level=warning"]
    with process(
        "-m", "gunicorn", "locksite.wsgi", f"-b127.0.0.1:{port}", *options, env=os.environ
    ):
        eventually(lambda: listening(port))
        Run(port, 0).report("Loan API, 8 clients flat out", service, [token] * 8)
        Run(port, 0).report("200 reviewers flat out", reviewer, sessions)
        Run(port, 2).report("200 reviewers, each a request every 2 s", reviewer, sessions)
