"""A Prometheus collector. It reads the stores when scraped, so every process answers alike."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from . import oversight, registry
from .exceptions import LockStoreUnavailable
from .model_queue import ModelQueue


class ReviewLockCollector(Collector):
    """`user` is who each queue's get_backlog() is asked for."""

    def __init__(self, user: Any) -> None:
        self.user = user

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        backlog = GaugeMetricFamily("reviewlocks_backlog", "Reports waiting.", labels=["queue"])
        for queue in registry.all_queues():
            if isinstance(queue, ModelQueue):
                backlog.add_metric([queue.name], queue.get_backlog(self.user).count())
        yield backlog

        up = GaugeMetricFamily("reviewlocks_store_up", "Whether Redis answers.")
        try:
            counts = Counter(claim.record.queue for claim in oversight.live_claims())
        except LockStoreUnavailable:
            up.add_metric([], 0)  # and no count of claims: unknown is not zero
        else:
            up.add_metric([], 1)
            claims = GaugeMetricFamily("reviewlocks_claims", "Reports held.", labels=["queue"])
            for name in {*registry.by_name, *counts}:
                claims.add_metric([name], counts[name])
            yield claims
        yield up
