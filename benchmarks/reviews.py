"""Next and renew, beside the usual ways of doing them."""

from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django_redis import get_redis_connection

from reviewlocks import queues

from . import data
from .models import LeasedReport
from .timing import OURS, compare, rate, sql

BACKLOG = 100_000


def main() -> None:
    queue, redis = queues.get("exams"), get_redis_connection()
    me, *others = data.reviewers(501)
    data.reports(0, BACKLOG)
    data.reports(0, BACKLOG, "benchmarks_leasedreport")
    sql("VACUUM ANALYZE")
    redis.mset({f"cache:{number}": "x" for number in range(100_000)})

    def ours() -> None:
        claim = queue.claim_next(me)
        assert claim and queue.release(claim.report_id, me, claim.token)

    def lease(user_id: int) -> int:
        now = timezone.now()
        free = LeasedReport.objects.filter(
            Q(leased_until=None) | Q(leased_until__lt=now), status=1, del_flag="0"
        ).exclude(author_id=user_id)
        with transaction.atomic():
            ordered = free.order_by("-urgent", "created_at", "pk")
            report = ordered.select_for_update(skip_locked=True)[0]
            report.leased_to, report.leased_until = user_id, now + timedelta(hours=1)
            report.save(update_fields=["leased_to", "leased_until"])
        return report.pk

    def skip_locked() -> None:
        mine = LeasedReport.objects.filter(pk=lease(me.pk), leased_to=me.pk)
        assert mine.update(leased_to=None, leased_until=None)

    def keys_and_not_in() -> None:
        held = [int(key[5:]) for key in redis.keys("held:*")]
        report = queue.get_queryset(me).exclude(pk__in=held).order_by(*queue.ordering, "pk")[0]
        lock = redis.lock(f"held:{report.pk}", 3600)
        assert lock.acquire(blocking=False)
        lock.release()

    contenders = {
        OURS: partial(rate, ours),
        "skip_locked lease (our baseline)": partial(rate, skip_locked),
        "KEYS and NOT IN (our baseline)": partial(rate, keys_and_not_in),
    }
    for holders, joining in [(10, others[:10]), (500, others[10:])]:
        for user in joining:
            redis.set(f"held:{queue.claim_next(user).report_id}", user.pk)
            lease(user.pk)
        compare(f"claim_next + release, {holders} holders", contenders, "2x; 5x")

    claim, lock = queue.claim_next(me), redis.lock("extend", 3600)
    lock.acquire()
    renewals = {
        OURS: partial(rate, lambda: queue.renew(claim.report_id, me, claim.token)),
        "redis-py Lock.extend": partial(rate, lambda: lock.extend(3600, replace_ttl=True)),
    }
    compare("renew", renewals, "0.8x")
