"""A Prometheus collector. It reads the database when scraped, so every process answers alike."""

from collections.abc import Iterator

from django.db.models import Count, Min
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from . import conf, reads, states
from .models import LoanInvoiceLock

GAUGES = {
    "held": "Loan locks held.",
    "overdue": "Loan locks that have timed out and wait for the sweep.",
    "needing_attention": "Loan locks kept for staff.",
    "oldest_hold_seconds": "Age of the oldest hold.",
}


class LoanLockCollector(Collector):
    def describe(self) -> list[GaugeMetricFamily]:
        """Stops registration from querying the database."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        connection = reads.database()
        rows = (
            LoanInvoiceLock.objects.using(connection.alias)
            .held()
            .values(trade=states.classic("lock_trade_code"))
            .annotate(
                held=Count("*"),
                overdue=Count("pk", filter=states.takeable()),
                needing_attention=Count("pk", filter=states.needs_attention()),
                oldest=Min("lock_time"),
            )
        )
        trades = {code: dict.fromkeys(GAUGES, 0.0) for code in conf.trades() or ()}
        trades.update((row["trade"], row) for row in rows)
        now = reads.now(connection).timestamp()
        for row in rows:
            row["oldest_hold_seconds"] = now - row["oldest"].timestamp() if row["oldest"] else 0
        for name, meaning in GAUGES.items():
            gauge = GaugeMetricFamily(f"loanlocks_{name}", meaning, labels=["trade"])
            for code, values in trades.items():
                gauge.add_metric([code], values[name])
            yield gauge
