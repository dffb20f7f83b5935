"""A Prometheus collector. It reads the database when scraped, so every process answers alike."""

from collections.abc import Iterator

from django.db import router
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from . import trades
from .models import LoanInvoiceLock

GAUGES = {
    "held": "Loan locks held.",
    "overdue": "Loan locks that have timed out and wait for the sweep.",
    "needing_attention": "Loan locks whose trade has no known outcome.",
    "waiting": "Loan locks that were handed off and wait for a callback.",
    "reconcile_failing": "Loan locks that reconciling has tried, and failed, to settle.",
    "oldest_hold_seconds": "Age of the oldest hold.",
}


class LoanLockCollector(Collector):
    def describe(self) -> list[GaugeMetricFamily]:
        """Stops registration from querying the database."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = LoanInvoiceLock.objects.using(router.db_for_write(LoanInvoiceLock)).by_trade()
        by_trade = {code: dict.fromkeys(GAUGES, 0.0) for code in trades.configured() or ()}
        by_trade.update((row["trade"], row) for row in rows)
        for row in rows:
            oldest = row["oldest"] or row["now"]
            row["oldest_hold_seconds"] = row["now"].timestamp() - oldest.timestamp()
        for name, meaning in GAUGES.items():
            gauge = GaugeMetricFamily(f"loanlocks_{name}", meaning, labels=["trade"])
            for code, values in by_trade.items():
                gauge.add_metric([code], values[name])
            yield gauge
