import json
import re
from datetime import timedelta

from django.utils import timezone

from locksite.exams.models import ExamReport
from reviewlocks import queues
from reviewlocks.store import client, records


def exams():
    return queues.get("exams")


def reports(count=1, **fields):
    start = timezone.now() - timedelta(hours=1)
    return [
        ExamReport.objects.create(
            patient_name=f"Patient {number}",
            modality="CT",
            findings=f"Findings {number}",
            created_at=start + timedelta(seconds=number),
            **fields,
        )
        for number in range(count)
    ]


def url(report, queue="exams"):
    return f"/review/{queue}/report/{report.pk}/"


def hidden_fields(page):
    return dict(
        re.findall(r'name="(token|fingerprint|_review_fingerprint)" value="(\w*)"', page.text)
    )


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
