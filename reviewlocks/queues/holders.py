"""Tells live claims from stale ones, in a fixed number of queries.

A claim is stale once its holder may no longer review its report. Asking that of every holder
would take a query each. So one query vouches for as many claims as it can, and then a few of the
other holders are asked about. A claim that nobody asked about counts as live, which is the safe
side: it is asked about as soon as somebody tries to claim its report.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import people
from ..store import Record

MOST_ASKED = 10  # holders, for one queue in one call


@dataclass(frozen=True, slots=True)
class Held:
    """A live claim and its holder. `now` is the time at which Redis gave it."""

    record: Record
    user: Any
    now: int

    @property
    def name(self) -> str:
        return people.name(self.user)


def live(
    records: Sequence[Record], now: int, queues: Mapping[str, Any], thorough: bool = False
) -> dict[str, Held]:
    """The live ones, by key. With `thorough`, no holder's queue vouches for another's claims."""
    users = people.fetch(record.user for record in records)
    active = [r for r in records if r.user in users and users[r.user].is_active]
    by_queue: dict[str, dict[Any, set[str]]] = defaultdict(lambda: defaultdict(set))
    for record in active:
        if record.queue in queues:  # the admin's claims belong to none
            by_queue[record.queue][users[record.user]].add(record.id)
    stale = {key for name, held in by_queue.items() for key in _stale(queues[name], held, thorough)}
    return {r.id: Held(r, users[r.user], now) for r in active if r.id not in stale}


def _stale(queue: Any, held: dict[Any, set[str]], thorough: bool) -> Iterator[str]:
    for user in _without_permission(queue, held):
        yield from held.pop(user)
    doubtful = held
    if len(held) > 1 and not thorough:
        vouched = queue.still_waiting({next(iter(held)): set().union(*held.values())})
        doubtful = {user: keys - vouched for user, keys in held.items() if keys - vouched}
    if asked := {user: doubtful[user] for user in _some(doubtful)}:
        yield from set().union(*asked.values()) - queue.still_waiting(asked)


def _without_permission(queue: Any, users: Collection[Any]) -> list[Any]:
    granted = people.granted(queue.permission).filter(pk__in=[user.pk for user in users])
    vouched = set(granted.values_list("pk", flat=True))
    doubtful = [user for user in users if user.pk not in vouched]
    return [user for user in _some(doubtful) if not queue.allows(user)]


def _some(users: Collection[Any]) -> list[Any]:
    """At random, so that each is asked about before long."""
    return random.sample(list(users), min(len(users), MOST_ASKED))
