"""Decides which of the wanted loans can be granted, and grants them. One loan is a small batch."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Connection

from . import contention, prepared, reads, signals, states, transitions
from .exceptions import UnsafeTransaction
from .holds import Hold
from .models import Outcome
from .terms import Terms
from .transitions import Lease

# The most that one attempt spends on telling other transactions' uncommitted new rows from ours.
INSERT_PATIENCE = 0.7


@dataclass(slots=True)
class Attempt:
    granted: list[Lease] = field(default_factory=list)
    held: dict[str, Hold | None] = field(default_factory=dict)
    completed: set[str] = field(default_factory=set)


def take(
    connection: Connection, ids: Sequence[str], terms: Terms, wait: float, skip: bool = False
) -> Attempt:
    """Grant all of the loans or none; with `skip`, those that are free when `wait` is up."""
    _refuse_unsafe_transaction(connection, terms)
    for waited in contention.attempts(wait if skip else wait + contention.GRACE):
        time_is_up = waited >= wait
        attempt = contention.retry_deadlocks(
            connection, partial(_attempt, connection, ids, terms, skip, skip and time_is_up)
        )
        if not attempt.held or (attempt.completed and not skip):
            return attempt
        if time_is_up and (skip or any(attempt.held.values())):
            return attempt
    # An attempt can itself outlast `wait`, and then it was not yet the one that skips.
    return take(connection, ids, terms, 0, skip) if skip else attempt


def _refuse_unsafe_transaction(connection: Connection, terms: Terms) -> None:
    if not terms.keep or connection.get_autocommit():
        return
    blocks = connection.atomic_blocks
    if not blocks or not getattr(blocks[-1], "_from_testcase", False):
        raise UnsafeTransaction(
            f"A {terms.trade_code} lock has hold_on_failure and must survive a rollback, so take "
            "it before the transaction begins and use lock.guard() for the writes. Under "
            "ATOMIC_REQUESTS, decorate the view with django.db.transaction.non_atomic_requests."
        )


def _attempt(
    connection: Connection, ids: Sequence[str], terms: Terms, skip_completed: bool, skip_held: bool
) -> Attempt:
    if len(ids) == 1 and not terms.once and connection.get_autocommit():
        # The usual case needs no look first: one conditional write, which commits by itself.
        if granted := transitions.take_free_or_new(connection, ids, transitions.free, terms):
            return Attempt(granted)
        hold = reads.holds(connection, ids).get(ids[0])
        if hold is None or not hold.overdue:
            return Attempt(held={ids[0]: hold})

    # Look before pinning: a refusal must not keep the holder's row locked in the caller's
    # transaction. The history is read second, and counts only if the version then still stands.
    seen = reads.survey(connection, ids)
    attempt = Attempt()
    if terms.once:
        attempt.completed = reads.completed(
            connection, list(seen), terms.trade_code, terms.serial_no
        )
        if attempt.completed and not skip_completed:
            return attempt
    wanted = [key for key in ids if key not in attempt.completed]
    blocked = {key for key, (_, held, takeable) in seen.items() if held and not takeable}
    blocked -= attempt.completed

    available = [key for key in wanted if key not in blocked]
    if available and (skip_held or not blocked):
        attempt.granted, missed = _take_available(connection, available, seen, terms, skip_held)
        blocked |= missed

    refused = [key for key in wanted if key in blocked]
    holds = reads.holds(connection, refused)
    attempt.held = {key: holds.get(key) for key in refused}
    return attempt


def _take_available(
    connection: Connection,
    ids: Sequence[str],
    seen: dict[str, reads.State],
    terms: Terms,
    skip_held: bool,
) -> tuple[list[Lease], set[str]]:
    """Grant loans that looked available. Returns the grants, and the loans that were missed."""
    missed = set(ids)
    version, overdue, _ = seen.get(ids[0], (0, False, False))
    if len(ids) == 1 and not overdue and connection.get_autocommit():
        granted = transitions.take_free_or_new(
            connection, ids, transitions.free_as_read, terms, version=version
        )
        return granted, set() if granted else missed

    known = [key for key in ids if key in seen]
    new = [key for key in ids if key not in seen]
    with suppress(contention.Busy), contention.busy_errors(), transaction.atomic(connection.alias):
        granted = _take_known(connection, known, seen, terms) + _take_new(connection, new, terms)
        missed.difference_update(lease[0] for lease in granted)
        if missed and not skip_held:
            raise contention.Busy  # rolls back the rest
        return granted, missed
    return [], missed or set(ids)


def _take_known(
    connection: Connection, ids: Sequence[str], seen: dict[str, reads.State], terms: Terms
) -> list[Lease]:
    pinned = reads.pin(connection, ids)
    unchanged = [key for key, state in pinned.items() if state == seen[key]]
    expire(connection, [key for key in unchanged if pinned[key][2]])
    return transitions.take_pinned(connection, unchanged, terms)


def _take_new(connection: Connection, ids: Sequence[str], terms: Terms) -> list[Lease]:
    """Insert the rows, halving a group that meets an uncommitted one until it stands alone."""
    granted: list[Lease] = []
    groups = deque(prepared.chunks(connection, sorted(ids)))
    patience = INSERT_PATIENCE
    while groups and patience > 0:
        group = groups.popleft()
        start = time.monotonic()
        try:
            granted += transitions.take_new(connection, group, terms)
        except contention.Busy:
            patience -= time.monotonic() - start
            if half := len(group) // 2:
                groups += (group[:half], group[half:])
    return granted


def expire(connection: Connection, pinned: Sequence[str]) -> int:
    """End those holds that have timed out, of rows that this transaction has pinned."""
    if not pinned:
        return 0
    holds = reads.holds(connection, pinned)
    ended = transitions.end(connection, pinned, states.takeable, Outcome.EXPIRED)
    signals.released(connection, lambda: (holds[key] for key in ended), Outcome.EXPIRED)
    return len(ended)
