"""One model's claims in Redis. Ids, users and queues are plain strings here."""

import json
import secrets
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

from django.core.serializers.json import DjangoJSONEncoder

from . import client

ADMIN = "(admin)"  # in place of a queue's name, on a claim made by the admin mixin
MOST_SKIPS = 1000
# In milliseconds. A hidden tab beats once a minute, so it may miss one beat and keep its claim.
PAGE_LEASE = 170_000
# How long a claim outlives its last page, so that a reload keeps it.
LEAVING_GRACE = 12_000
OFFER_LIFE = 24 * 3600 * 1000


class Record(NamedTuple):
    """A claim as it is stored. Times are milliseconds on Redis's clock."""

    id: str
    user: str
    token: str
    queue: str
    since: int
    active: int
    timeout: int
    expires: int
    waiting: bool = False  # handed over, and not yet taken up


class Outcome(StrEnum):
    """Of an attempt to claim. claim.lua explains each."""

    NEW = "new"
    JUST_FREED = "just freed"
    TAKEN_UP = "taken up"
    OWN = "own"
    HELD = "held"
    FULL = "full"


class Survey(NamedTuple):
    instant: int
    held: list[str]
    skipped: list[str]
    mine: list[Record]


def _record(stored: bytes | str) -> Record:
    return Record(**json.loads(stored))


def _number(name: str) -> int:
    # A score to look a name up by. Two names may share one, at the cost of a longer list.
    return crc32(name.encode())


def _key(prefix: str, label: str, name: str) -> str:
    return f"{prefix}:{{{label}}}:{name}"


@lru_cache(1024)
def _model_keys(prefix: str, label: str) -> tuple[bytes, ...]:
    names = ("claims", "deadlines", "by-queue", "by-user", "freed")
    return tuple(_key(prefix, label, name).encode() for name in names)


_labels: set[str] = set()


def ping() -> None:
    """Raises LockStoreUnavailable if a claim would.

    It writes, because a Redis that is full or read-only still answers reads. It does so beside
    each model's claims, because a Cluster keeps those on different nodes.
    """
    for label in tuple(_labels) or ("",):
        client.command("SET", _key(client.prefix(), label, "ping"), 1, "PX", 1000)


class Store:
    def __init__(self, label: str) -> None:
        self.label = label
        _labels.add(label)

    def _key(self, name: str) -> str:
        return _key(client.prefix(), self.label, name)

    def _run(self, script: str, *args: str | int, extra_key: str | None = None) -> Any:
        keys = _model_keys(client.prefix(), self.label)
        return client.run(script, (*keys, self._key(extra_key)) if extra_key else keys, *args)

    def claim(
        self,
        ids: Sequence[str],
        user: str,
        queue: str,
        timeout: int,
        most: int = 0,
        surveyed: int = 0,
        leaving: str = "",
    ) -> tuple[Outcome, list[Record]]:
        who = (user, _number(user), queue, _number(queue), secrets.token_hex(16))
        limits = (timeout, most, surveyed, leaving)
        outcome, *records = self._run("claim", *who, *limits, *ids, extra_key="started")
        text = outcome if isinstance(outcome, str) else outcome.decode()
        return Outcome(text), list(map(_record, records))

    def survey(self, user: str, queue: str) -> Survey:
        at, held, skipped, *mine = self._run(
            "survey", user, _number(user), _number(queue), extra_key=f"skips:{queue}:{user}"
        )
        # cjson writes an empty list as {}.
        return Survey(at, json.loads(held) or [], json.loads(skipped) or [], [*map(_record, mine)])

    def skip(self, id: str, user: str, queue: str, length: int) -> None:
        self._run("skip", id, length, MOST_SKIPS, extra_key=f"skips:{queue}:{user}")

    def unskip(self, id: str, user: str, queue: str) -> None:
        client.command("ZREM", self._key(f"skips:{queue}:{user}"), id)

    def clear_skips(self, user: str, queue: str) -> None:
        client.command("DEL", self._key(f"skips:{queue}:{user}"))

    def hand_over(self, id: str, token: str, to: str, timeout: int) -> Record | None:
        stored = self._run("hand_over", id, token, to, _number(to), secrets.token_hex(16), timeout)
        return _record(stored) if stored else None

    def age(self) -> float:
        """For how many seconds Redis has kept these claims without losing its data."""
        return self._run("age", extra_key="started") / 1000

    def renew(self, id: str, user: str, token: str, timeout: int) -> int | None:
        return self._run("renew", id, user, token, timeout) or None

    def beat(
        self, id: str, user: str, token: str, queue: str, page: str, leaving: bool, quiet: int
    ) -> tuple[int, Record] | None:
        args = (id, user, token, page, int(leaving), quiet, PAGE_LEASE, LEAVING_GRACE, queue)
        reply = self._run("beat", *args, extra_key=f"pages:{token}")
        return (reply[0], _record(reply[1])) if reply else None

    def expect_page(self, id: str, user: str, token: str, queue: str) -> None:
        """A page is on its way to the holder. If it never beats, the claim ends early."""
        self.beat(id, user, token, queue, page="", leaving=False, quiet=0)

    def release(self, id: str, user: str, token: str = "") -> tuple[int, Record] | None:
        """Redis's time and the claim that was freed, if one was."""
        reply = self._run("release", id, user, token)
        return (reply[0], _record(reply[1])) if reply else None

    def force_release(self, id: str, token: str) -> bool:
        receipt = f"receipt:{secrets.token_hex(8)}"
        return bool(self._run("release", id, "", token, extra_key=receipt))

    def read(self, ids: Sequence[str] | None = None) -> tuple[int, list[Record]]:
        """Redis's time, and the live claims on these reports, or on all."""
        if ids is not None and not ids:
            return 0, []
        now, *records = self._run("read", *(ids or ()))
        return now, list(map(_record, records))

    def save_offer(self, id: str, user: str, offer: Any, life: int = OFFER_LIFE) -> None:
        """Keep what a remote service offered this user: it cannot be asked for by id."""
        text = json.dumps(offer, cls=DjangoJSONEncoder)
        client.command("SET", self._offer_key(id, user), text, "PX", life)

    def offer(self, id: str, user: str) -> Any:
        return json.loads(client.command("GET", self._offer_key(id, user)) or "null")

    def forget_offer(self, id: str, user: str) -> None:
        client.command("DEL", self._offer_key(id, user))

    def _offer_key(self, id: str, user: str) -> str:
        return self._key(f"offer:{len(user)}:{user}:{id}")
