import json
import re
from contextlib import contextmanager
from datetime import timedelta
from html.parser import HTMLParser
from threading import Event

from django.db import connection
from django.utils import timezone
from rest_framework.test import APIClient

from locksite.exams.models import ExamReport
from reviewlocks import queues
from reviewlocks.models import ReviewEvent
from reviewlocks.store import client, records


def exams():
    return queues.get("exams")


def reports(count=1, **fields):
    start = timezone.now() - timedelta(hours=1)
    return [
        ExamReport.objects.create(
            **{
                "patient_name": f"Patient {number}",
                "modality": "CT",
                "findings": f"Findings {number}",
                "created_at": start + timedelta(seconds=number),
                "queued_at": start + timedelta(seconds=number),
                **fields,
            }
        )
        for number in range(count)
    ]


def url(report, queue="exams"):
    return f"/review/{queue}/report/{report.pk}/"


def hidden_fields(page):
    return dict(
        re.findall(r'name="(token|fingerprint|_review_fingerprint)" value="(\w*)"', page.text)
    )


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.data, self.open = {}, None

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        name, kind = found.get("name"), found.get("type")
        if tag in ("textarea", "select"):
            self.open = (tag, name)
            self.data[name] = "" if tag == "textarea" else []
        elif tag == "option" and "selected" in found:
            self.data[self.open[1]].append(found["value"])
        elif tag == "input" and name and kind not in ("submit", "file"):
            unticked = kind in ("checkbox", "radio") and "checked" not in found
            if not unticked and "disabled" not in found:
                self.data[name] = found.get("value", "on" if kind == "checkbox" else "")

    def handle_data(self, text):
        if self.open and self.open[0] == "textarea":
            self.data[self.open[1]] += (
                text.removeprefix("\n").replace("\r", "").replace("\n", "\r\n")
            )

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self.open = None


def form_of(page):
    """What a browser would post from the page if nothing were touched."""
    parser = _Form()
    parser.feed(re.sub(r"<header.*?</header>", "", page.text, count=1, flags=re.DOTALL))
    return {name: value for name, value in parser.data.items() if "__prefix__" not in str(name)}


def decisions():
    """Those that stand."""
    return ReviewEvent.objects.filter(kind="decision", undone=False)


def decide(queue, pk, user, decision="approve", **data):
    return queue.submit(pk, user, queue.claim(pk, user).token, decision, data)


@contextmanager
def isolation(level):
    """For this thread's connection, which is closed afterwards."""
    try:
        with connection.cursor() as cursor:
            if connection.vendor == "mysql":
                connection.isolation_level = level
                cursor.execute(f"SET SESSION TRANSACTION ISOLATION LEVEL {level}")
            else:
                cursor.execute(
                    f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}"
                )
        yield
    finally:
        connection.close()


def let_time_pass(seconds, queue=None):
    """Move every stored time back, which the scripts cannot tell from Redis's clock moving on."""
    redis, store, back = client.redis(), (queue or exams()).store, seconds * 1000
    for key, stored in redis.hgetall(store._key("claims")).items():
        claim = json.loads(stored)
        claim.update({name: claim[name] - back for name in ("since", "active", "expires")})
        redis.hset(store._key("claims"), key, json.dumps(claim))
    for name in ("deadlines", "pages:*", "skips:*"):
        for key in redis.keys(store._key(name)):
            for member, score in redis.zrange(key, 0, -1, withscores=True):
                redis.zadd(key, {member: int(score - back if score > 0 else score + back)})


def redis_at(settings, port):
    location = {"LOCATION": f"redis://127.0.0.1:{port}/0"}
    settings.CACHES = {"default": settings.CACHES["default"] | location}


GRACE = records.LEAVING_GRACE // 1000


def kinds(report):
    return [event.kind for event in exams().history(report.pk)]


def api(user):
    client = APIClient()
    client.default_format = "json"
    client.force_authenticate(user)
    return client


def refusal(response):
    return response.status_code, response.json()["code"]


class Pause:
    """Stops the first call of a method, just before it runs, until the `with` block ends."""

    def __init__(self, monkeypatch, owner, name):
        self.reached, self.over = Event(), Event()
        method = getattr(owner, name)

        def pausing(*args, **kwargs):
            if not self.reached.is_set():
                self.reached.set()
                assert self.over.wait(60)
            return method(*args, **kwargs)

        monkeypatch.setitem(vars(owner), name, pausing)

    def reached_by(self, actor, call, *args):
        """Start the call on the actor's thread, and return its future once it has stopped."""
        future = actor.start(call, *args)
        assert self.reached.wait(60), future.exception(0)
        return future

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.over.set()
