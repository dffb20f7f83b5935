"""Interleaved rounds, so that a busy moment of the machine falls on every contender alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

from django.db import connection

OURS, LIMIT = "locksite", "two bare UPDATEs (the limit)"


def rate(work: Callable[[], Any], seconds: float = 0.3) -> float:
    """Calls a second."""
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed


def compare(
    title: str, measures: Mapping[str, Callable[[], float]], target: str, rounds: int = 9
) -> None:
    results: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(rounds + 1):
        for name, measure in measures.items():
            results[name].append(measure())
    medians = {name: median(rates[1:]) for name, rates in results.items()}  # the first warms up
    print(f"\n{title} (target {target})")
    for name, value in medians.items():
        ratio = "" if name == OURS else f"{medians[OURS] / value:7.2f}x"
        print(f"  {name:<34}{value:>10,.0f} /s {ratio}", flush=True)


class QueryCounter:
    """For `connection.execute_wrapper`. It does not see BEGIN and COMMIT."""

    count = 0

    def __call__(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self.count += 1
        return execute(*arguments)


def sql(*statements: str) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
