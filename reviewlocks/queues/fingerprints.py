"""A fingerprint is a short hash of each thing shown, joined, so that a change can be named."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from django.utils.crypto import salted_hmac

WIDTH = 16


def digest(value: Any) -> str:
    try:
        text = json.dumps(value, sort_keys=True, default=str)
    except TypeError:  # keys that JSON cannot hold or sort
        text = ascii(value)
    return salted_hmac("reviewlocks", text, algorithm="sha256").hexdigest()[:WIDTH]


def join(values: Iterable[Any]) -> str:
    return "".join(map(digest, values))


def differing(names: Sequence[str], one: str, other: str) -> list[str]:
    """The names whose parts differ. Fingerprints of different shapes name nothing."""
    if min(len(one), len(other)) < WIDTH * len(names):
        return []
    parts = (slice(start, start + WIDTH) for start in range(0, len(one), WIDTH))
    return [name for name, part in zip(names, parts, strict=False) if one[part] != other[part]]
