"""Granting. One loan is a small batch, with a short cut for the usual case."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from django.db import DatabaseError

from ..exceptions import InvalidLockRequest
from ..values import Hold, Lease, Terms
from . import amend, reads, release, statements, states
from .backends import Backend, Busy
from .retries import attempts
from .waiting import GRACE


class Found(IntEnum):
    """What `statements.survey` finds in a loan's row."""

    FREE = 0
    OURS = 1  # granted by this very call, whose reply was lost with the connection
    TIMED_OUT = 2
    UNSEEN = 3  # a plain-SQL locker's hold that nobody has begun to time
    HELD = 4


@dataclass(slots=True)
class Survey:
    versions: dict[str, int] = field(default_factory=dict)  # of the loans that have a row
    not_free: dict[str, Found] = field(default_factory=dict)
    completed: set[str] = field(default_factory=set)

    def those(self, *kinds: Found) -> list[str]:
        return [key for key, found in self.not_free.items() if found in kinds]


@dataclass(slots=True)
class Attempt:
    granted: list[Lease] = field(default_factory=list)
    held: dict[str, Hold | None] = field(default_factory=dict)
    completed: set[str] = field(default_factory=set)


def acquire(db: Backend, ids: Sequence[str], terms: Terms, wait: float, skip: bool) -> Attempt:
    """Grant all of the loans or none; with `skip`, those that are free when `wait` is up."""
    if len(ids) == 1 and not db.in_transaction() and (granted := _short_cut(db, ids, terms)):
        return Attempt(granted)
    # The grace is for a holder that is about to commit, and whom the refusal can then name.
    for waited in attempts(wait if skip else wait + GRACE):
        time_is_up = waited >= wait
        attempt = db.run(partial(_attempt, db, ids, terms, skip, time_is_up))
        if not attempt.held or (attempt.completed and not skip):
            return attempt
        if time_is_up and (skip or any(attempt.held.values())):
            return attempt
    # An attempt can itself outlast `wait`, and then it did not know that it was the last.
    return attempt if time_is_up else db.run(partial(_attempt, db, ids, terms, skip, True))


def _short_cut(db: Backend, ids: Sequence[str], terms: Terms) -> list[Lease]:
    """Grant a free loan in one write that commits by itself. All else is left to `_attempt`."""
    params = terms._asdict()
    variant = (terms.once, terms.once_per_loan)
    # Never run twice: after an error, `_attempt` looks whether the write went through.
    with db.forgiving(), suppress(Busy):
        if terms.once and not db.upserts_read_one_snapshot:
            rows = statements.versions.rows(db, ids, terms.once_per_loan, **params)
            versions = [version for _, version, _ in rows] or [0]
            if None in versions:  # the trade has completed
                return []
            params["version"] = versions[0]
        with db.impatiently():
            if db.inserts_return_rows:
                rows = statements.grant_one.rows(db, ids, *variant, **params)
                return [Lease(*lease) for is_ours, *lease in rows if is_ours]
            statements.grant_one.count(db, ids, *variant, **params)
        return _owned(db, ids, terms)
    return []


def _attempt(
    db: Backend, ids: Sequence[str], terms: Terms, skip: bool, time_is_up: bool
) -> Attempt:
    """Until the time is up, it neither skips held loans nor asks who holds them."""
    skip_held = skip and time_is_up
    # Look before pinning: a refusal must not keep the holder's row locked in the caller's
    # transaction.
    with db.lookout() as lookout:
        survey = _survey(lookout, ids, terms)
    attempt = Attempt(_owned(db, survey.those(Found.OURS), terms), completed=survey.completed)
    if survey.completed and not skip:
        return attempt
    if not db.in_transaction():
        amend.update(db, survey.those(Found.UNSEEN), states.unseen, statements.seen)

    refused = set(survey.those(Found.HELD, Found.UNSEEN)) - survey.completed
    if skip_held or not refused:
        settled = refused.union(survey.completed, survey.those(Found.OURS))
        available = [key for key in ids if key not in settled]
        try:
            granted = _grant(db, available, survey, terms, skip_held) if available else []
        except _Missed as missed:
            refused |= missed.ids
        else:
            attempt.granted += granted
            if len(granted) < len(available):
                refused |= {*available} - {lease.loan_id for lease in granted}

    if refused:
        with db.lookout() as lookout:
            holds = reads.holds(lookout, list(refused)) if time_is_up else {}
        attempt.held = {key: holds.get(key) for key in ids if key in refused}
    return attempt


def _survey(db: Backend, ids: Sequence[str], terms: Terms) -> Survey:
    survey = Survey()
    rows = statements.survey.rows(db, ids, terms.once, terms.once_per_loan, **terms._asdict())
    for key, version, found in rows:
        if version is None:
            survey.completed.add(key)
            continue
        survey.versions[key] = version
        if found != Found.FREE:
            survey.not_free[key] = Found(found)
    # Only an adopted column with a foreign key can match an id that is spelled otherwise.
    if other := survey.versions.keys() - ids:
        raise InvalidLockRequest(f"The lock table spells one of these loan ids {other.pop()!r}.")
    return survey


class _Missed(Exception):
    """Rolls back a grant of all or nothing that cannot have these loans."""

    def __init__(self, ids: set[str]) -> None:
        self.ids = ids


def _grant(
    db: Backend, ids: Sequence[str], survey: Survey, terms: Terms, skip_held: bool
) -> list[Lease]:
    """Grant those of the loans that looked available and still are."""
    nested = db.in_transaction()
    try:
        with db.transaction(savepoint=True) if nested else nullcontext():
            if new := sorted(key for key in ids if key not in survey.versions):
                db.create_rows(new, partial(statements.create.count, db), every=skip_held)
            with db.transaction():
                taken = _pin(db, ids, survey, terms)
                if len(taken) < len(ids) and not skip_held:
                    raise _Missed({*ids} - {*taken})
                return amend.update_pinned(db, taken, statements.granted, **terms._asdict())
    except DatabaseError as error:
        # A loan has changed since the caller's snapshot, but their transaction can go on.
        if nested and not skip_held and db.is_conflict(error) and not db.is_doomed():
            raise _Missed({*ids}) from error
        raise


def _pin(db: Backend, ids: Sequence[str], survey: Survey, terms: Terms) -> list[str]:
    """Pin the loans that are free, after ending the holds that have timed out."""
    timed_out = [key for key in survey.those(Found.TIMED_OUT) if key not in survey.completed]
    ended = release.expire(db, timed_out)
    pinned = statements.pin.rows(db, ids, statements.free)
    if not terms.once:
        return [key for key, _ in pinned]
    # The history that the survey read is whole only if no other hold has ended since.
    expected = survey.versions | {key: survey.versions[key] + 1 for key in ended}
    return [key for key, version in pinned if version == expected.get(key, 0)]


def _owned(db: Backend, ids: Sequence[str], terms: Terms) -> list[Lease]:
    return [Lease(*row) for row in statements.owned_leases.rows(db, ids, grant_id=terms.grant_id)]
