"""Next and renew, beside the usual ways of doing them."""

from datetime import timedelta
from functools import partial
from typing import Any

from django.db import connection, models, transaction
from django.db.models import Q
from django.utils import timezone
from django_redis import get_redis_connection

from locksite.exams.models import ExamReport, ExamReportQuerySet
from reviewlocks import queues
from reviewlocks.models import ReviewEvent

from . import data
from .timing import OURS, compare, rate, sql

BACKLOG = 100_000


def leased_reports() -> Any:
    """The baseline's model: a copy of ExamReport, with its relations and indexes, and a lease."""
    meta = ExamReport._meta
    fields = {field.name: field.clone() for field in (*meta.fields, *meta.many_to_many)}
    indexes = [models.Index(fields=index.fields, name=f"{index.name}_2") for index in meta.indexes]
    fields |= {
        "leased_to": models.IntegerField(null=True),
        "leased_until": models.DateTimeField(null=True),
        "Meta": type("Meta", (), {"indexes": indexes}),
        "objects": ExamReportQuerySet.as_manager(),
        "__module__": __name__,
    }
    model = type("LeasedExam", (models.Model,), fields)
    with connection.schema_editor() as editor:
        editor.create_model(model)
    return model


def main() -> None:
    queue, redis = queues.get("exams"), get_redis_connection()
    me, *others = data.reviewers(501)
    data.reports(0, BACKLOG)
    leased = leased_reports()
    data.reports(0, BACKLOG, leased._meta.db_table)
    sql("VACUUM ANALYZE")
    redis.mset({f"cache:{number}": "x" for number in range(100_000)})

    def ours() -> None:
        claim = queue.claim_next(me)
        assert claim and queue.release(claim.report_id, me, claim.token)

    def lease(user: Any) -> int:
        now = timezone.now()
        free = leased.objects.filter(
            Q(leased_until=None) | Q(leased_until__lt=now), status=1, del_flag="0"
        ).not_written_by(user)
        with transaction.atomic(savepoint=False):
            ordered = free.order_by("-urgent", "created_at", "pk")
            report = ordered.select_for_update(skip_locked=True)[0]
            report.leased_to, report.leased_until = user.pk, now + timedelta(hours=1)
            report.save(update_fields=["leased_to", "leased_until"])
        return report.pk

    def end_lease(pk: int) -> None:
        mine = leased.objects.filter(pk=pk, leased_to=me.pk)
        assert mine.update(leased_to=None, leased_until=None)

    def skip_locked() -> None:
        end_lease(lease(me))

    def skip_locked_with_history() -> None:
        def note(kind: str, pk: int) -> None:
            ReviewEvent.objects.create(kind=kind, queue="leased", report_id=pk, user=me)

        with transaction.atomic():
            note("opened", pk := lease(me))
        with transaction.atomic():
            end_lease(pk)
            note("released", pk)

    def keys_and_not_in() -> None:
        held = [int(key[5:]) for key in redis.keys("held:*")]
        report = queue.get_queryset(me).exclude(pk__in=held).order_by(*queue.ordering, "pk")[0]
        lock = redis.lock(f"held:{report.pk}", 3600)
        assert lock.acquire(blocking=False)
        lock.release()

    contenders = {
        OURS: partial(rate, ours),
        "skip_locked lease (our baseline)": partial(rate, skip_locked),
        "the same, with our two events": partial(rate, skip_locked_with_history),
        "KEYS and NOT IN (our baseline)": partial(rate, keys_and_not_in),
    }
    for holders, joining in [(10, others[:10]), (500, others[10:])]:
        for user in joining:
            redis.set(f"held:{queue.claim_next(user).report_id}", user.pk)
            lease(user)
        compare(f"claim_next + release, {holders} holders", contenders, "1x")

    claim, lock = queue.claim_next(me), redis.lock("extend", 3600)
    lock.acquire()
    renewals = {
        OURS: partial(rate, lambda: queue.renew(claim.report_id, me, claim.token)),
        "redis-py Lock.extend": partial(rate, lambda: lock.extend(3600, replace_ttl=True)),
    }
    compare("renew", renewals, "0.8x")
