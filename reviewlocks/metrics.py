"""A Prometheus collector. It reads the stores when scraped, so every process answers alike."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from . import oversight
from .exceptions import LockStoreUnavailable
from .queues import ModelQueue, all_queues


class ReviewLockCollector(Collector):
    """`user` is who each queue's get_backlog() is asked for."""

    def __init__(self, user: Any) -> None:
        self.user = user

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        backlog = GaugeMetricFamily("reviewlocks_backlog", "Reports waiting.", labels=["queue"])
        overdue = GaugeMetricFamily(
            "reviewlocks_overdue", "Reports past their deadline.", labels=["queue"]
        )
        queues = [queue for queue in all_queues() if not queue.is_hidden_from(self.user)]
        for queue in queues:
            if isinstance(queue, ModelQueue):
                waiting = queue.get_backlog(self.user)
                backlog.add_metric([queue.name], waiting.count())
                if queue.has_deadline:
                    overdue.add_metric([queue.name], queue.overdue(waiting).count())
        yield from (backlog, overdue)

        up = GaugeMetricFamily("reviewlocks_store_up", "Whether Redis answers.")
        try:
            counts = Counter(claim.record.queue for claim in oversight.live_claims(self.user))
        except LockStoreUnavailable:
            up.add_metric([], 0)  # and no count of claims: unknown is not zero
        else:
            up.add_metric([], 1)
            claims = GaugeMetricFamily("reviewlocks_claims", "Reports held.", labels=["queue"])
            for name in {*(queue.name for queue in queues), *counts}:
                claims.add_metric([name], counts[name])
            yield claims
        yield up
