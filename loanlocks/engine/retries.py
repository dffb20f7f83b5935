"""The rhythm of every loop that tries again."""

import random
import time
from collections.abc import Iterator


def pauses(seconds: float) -> Iterator[float]:
    """Yield growing pauses for the caller to sleep, until `seconds` have passed.

    They count from the end of the first try, so that a slow one is not also the last.
    """
    yield 0
    deadline = time.monotonic() + seconds
    pause = 0.001
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, random.uniform(pause / 2, pause))
        pause = min(pause * 2, 0.1)


def attempts(seconds: float) -> Iterator[float]:
    """Yield the time that has passed: first at once, then after each pause."""
    start = time.monotonic()
    for pause in pauses(seconds):
        if pause:
            time.sleep(pause)
        yield time.monotonic() - start
