"""What the owner of a grant does with it. `Lock` and `LockBatch` are views of one Grant.

The database decides whether a hold is still ours. A Grant only remembers what its owner has said,
so that leaving a `with` block can do what is left to do.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from django.db import connections

from . import arguments, diagnostics, scope, signals
from .engine import backends, fence, reads, statements
from .engine.amend import amend
from .engine.backends import Backend
from .engine.keepalive import BEATS, keeper
from .engine.release import release
from .exceptions import LockLost, OutcomeMissing
from .fields import read_time
from .models import Outcome
from .trades import Duration
from .values import Hold, Lease, LoanId, Terms

# How long to try to record a failure. The row may be pinned by our own dead session.
FAILURE_PATIENCE = 0.5
NO_OUTCOME = "The trade ended with no outcome."
ROLLED_BACK = "The trade's transaction was rolled back."


class Said(Enum):
    COMPLETED = auto()
    FAILED = auto()
    HANDED_OFF = auto()


@dataclass(slots=True)
class Guard:
    """How one `guard()` or `complete()` went."""

    alone: bool  # whether it was one loan's, rather than the batch's
    committed: bool = False
    error: str = ""

    def failure(self, in_transaction: bool) -> str:
        """Why its work did not last, or "" if it did or still may."""
        if self.committed:
            return ""
        return self.error or ("" if in_transaction else ROLLED_BACK)


class Grant:
    def __init__(
        self, using: str, terms: Terms, leases: Iterable[Lease], given: Mapping[str, LoanId]
    ) -> None:
        self.using = using
        self.terms = terms
        self.given = given
        self.leases = {lease.loan_id: lease for lease in leases}
        self.last_guard: dict[str, Guard] = {}
        self.said: dict[str, Said] = {}  # in a transaction that may yet roll back
        self.completing: set[str] = set()
        self.finished: set[str] = set()  # nothing is left to do
        self.lost: set[str] = set()
        self.out_of_batch: set[str] = set()  # lost, or ended by themselves

    @classmethod
    def of(cls, using: str, holds: Sequence[Hold]) -> "Grant":
        """The grant behind these holds, for an owner who has no handle and is otherwise known."""
        leases = [Lease(h.loan_id, h.version, h.locked_at, h.expires_at) for h in holds]
        return cls(using, holds[0].terms(), leases, {hold.loan_id: hold.loan_id for hold in holds})

    @property
    def db(self) -> Backend:
        return backends.of(connections[self.using])

    def hold(self, key: str) -> Hold:
        """The hold as it was granted or last renewed."""
        lease, terms, connection = self.leases[key], self.terms, connections[self.using]
        locked_at, expires_at = (
            read_time(moment, connection) if isinstance(moment, str) else moment
            for moment in (lease.locked_at, lease.expires_at)
        )
        return Hold(
            key,
            terms.serial_no,
            terms.trade_code,
            terms.description,
            terms.locked_by,
            lease.version,
            locked_at,
            expires_at,
            once=terms.once,
            origin=terms.origin,
        )

    def begin(self, db: Backend) -> None:
        """Announce a new grant, and keep it alive if its trade says so."""
        signals.acquired(db, lambda: map(self.hold, self.leases))
        if (keep_alive := self.terms.keep_alive) and self.leases:
            grant = (self.using, self.terms.grant_id, self.leases, keep_alive, time.monotonic())
            db.after_commit(lambda: keeper.start(*grant))

    def is_held(self, key: str) -> bool:
        """As far as the owner knows, without asking the database."""
        over = key in self.said or key in self.finished or key in self.lost
        return key in self.completing or not over

    def still_open(self, keys: Iterable[str]) -> list[str]:
        """Those of the loans whose holds the owner has not ended, once rollbacks are counted."""
        keys = [key for key in keys if key not in self.finished]
        if doubtful := [key for key in keys if key in self.said and key not in self.completing]:
            self._notice_rollbacks(doubtful)
        return [key for key in keys if key not in self.said and key not in self.finished]

    def _notice_rollbacks(self, keys: Sequence[str]) -> None:
        db, terms = self.db, self.terms
        standing = set(reads.endings(db, keys, terms.serial_no, terms.grant_id))
        handed_off = [key for key in keys if self.said[key] is Said.HANDED_OFF]
        standing.update(key for key, hold in reads.holds(db, handed_off).items() if hold.waiting)
        undone = {key: self.said.pop(key) for key in keys if key not in standing}
        self.out_of_batch -= undone.keys() - self.lost
        rolled_back = Guard(alone=False, error=ROLLED_BACK)
        for key in undone:
            if key not in self.last_guard or not self.last_guard[key].error:
                self.last_guard[key] = rolled_back
        # That a trade did not happen is as true after a rollback as before it.
        failed = [key for key, said in undone.items() if said is Said.FAILED]
        self.out_of_batch.update(self.release(failed, failed=True))

    # The verbs. Each returns the loans that it reached; `require` reports the others.

    def renew(self, keys: Sequence[str], timeout: Duration | None) -> list[str]:
        if self.completing.intersection(keys):  # their transaction pins them to its end
            return list(keys)
        return self._amend(keys, statements.renewed, lease=_lease(timeout))

    def release(self, keys: Sequence[str], failed: bool) -> list[str]:
        if self.completing.intersection(keys):
            if failed:  # `guard` sees this, and rolls the completion back
                self.said.update(dict.fromkeys(keys, Said.FAILED))
            return list(keys)
        return self._end(keys, statements.owned, Outcome.FAILED if failed else Outcome.COMPLETED)

    def hand_off(self, keys: Sequence[str], timeout: Duration | None) -> list[str]:
        waiting = self._amend(keys, statements.handed_off, lease=_lease(timeout))
        self._remember(self.db, waiting, Said.HANDED_OFF)
        early = [key for key in {*keys} - {*waiting} if self._was_resumed(key)]
        self._finish(early)
        return waiting + early

    def _was_resumed(self, key: str) -> bool:
        """Whether a callback has taken this attempt over, and perhaps settled it."""
        db, version = self.db, self.leases[key].version
        if (hold := reads.holds(db, [key]).get(key)) and hold.first_version <= version:
            return hold.version > version
        # Each attempt leaves one row of history, so the first from our version on is ours.
        ending = reads.history(db, key).filter(version__gte=version).first()
        return ending is not None and ending.outcome in (Outcome.COMPLETED, Outcome.FAILED)

    @contextmanager
    def guard(self, keys: Sequence[str], alone: bool, completes: bool = False) -> Iterator[None]:
        db, guard, began = self.db, Guard(alone), time.monotonic()
        if self.completing.intersection(keys):
            with db.transaction(savepoint=True):
                yield
            return
        self.last_guard.update(dict.fromkeys(keys, guard))
        try:
            with self._fence(db, keys, completes):
                db.after_commit(lambda: setattr(guard, "committed", True))
                yield
                if completes and self.said[keys[0]] is Said.FAILED:
                    db.roll_back_on_leaving()
                if db.is_doomed():
                    guard.error = ROLLED_BACK
                else:
                    self._make_up_for_missed_beats(keys, time.monotonic() - began)
        except BaseException as error:
            guard.error = diagnostics.describe(error)
            raise
        finally:
            # One loan's failure inside the batch's guard stands, though that guard commits.
            if alone or guard.error:
                self.last_guard.update(dict.fromkeys(keys, guard))
            if guard.error:
                with _best_effort(keys):
                    self.still_open(keys)

    def _fence(self, db: Backend, keys: Sequence[str], completes: bool) -> ExitStack:
        try:
            block = (fence.complete if completes else fence.guard)(db, keys, self.terms)
        except LockLost as error:
            raise self._lose([str(key) for key in error.loan_ids]) from None
        block.callback(scope.leave, scope.enter(self, frozenset(keys)))
        if completes:
            self._ended(db, keys, Outcome.COMPLETED)
            self.completing.update(keys)
            block.callback(self.completing.difference_update, keys)
        return block

    def _make_up_for_missed_beats(self, keys: Sequence[str], seconds: float) -> None:
        """The background thread skips pinned rows, so a long guard renews them as it ends."""
        if self.terms.keep_alive and seconds * 10**6 > self.terms.keep_alive / BEATS:
            self._amend([key for key in keys if key not in self.said], statements.alive)

    def require(self, keys: Sequence[str], reached: Sequence[str]) -> None:
        """Raise LockLost for the loans that a verb did not reach."""
        if len(reached) < len(keys):
            missed = set(keys).difference(reached)
            raise self._lose([key for key in keys if key in missed])

    def _lose(self, keys: Sequence[str]) -> LockLost:
        lost = [key for key in keys if key not in self.said and key not in self.finished]
        self.lost.update(lost)
        self.out_of_batch.update(lost)
        return LockLost([self.given[key] for key in keys])

    # Leaving a `with` block

    def leave(self, keys: Sequence[str], error: BaseException | None) -> None:
        """End or keep the holds that the block's body has left open."""
        try:
            if error is None:
                self._leave_normally(self.still_open(keys))
            else:
                with _best_effort(keys):
                    self._fail(self.still_open(keys), diagnostics.describe(error))
        finally:
            self._finish(keys)

    def _leave_normally(self, keys: Sequence[str]) -> None:
        if not keys:
            return
        db = self.db
        in_transaction = db.in_transaction()
        by_failure: dict[str, list[str]] = defaultdict(list)
        for key in keys:
            guard = self.last_guard.get(key)
            failure = guard.failure(in_transaction) if guard else ""
            by_failure[failure or (NO_OUTCOME if self.terms.keep else "")].append(key)

        ended, kept = self.release(by_failure.pop("", []), failed=False), []
        for failure, failed in by_failure.items():
            still_held = failed  # unless the failure can be recorded
            with _best_effort(failed):
                freed, still_held = self._fail(failed, failure)
                ended += freed
            kept += still_held
        if len(ended) + len(kept) < len(keys):  # the body may have released them by serial
            rest = list({*keys} - {*ended} - {*kept})
            endings = reads.endings(db, rest, self.terms.serial_no, self.terms.grant_id)
            ended += [key for key in endings if endings[key] in (Outcome.COMPLETED, Outcome.FAILED)]
            self.require(keys, ended + kept)
        if kept:
            raise OutcomeMissing([self.given[key] for key in kept])

    def _fail(self, keys: Sequence[str], error: str) -> tuple[list[str], list[str]]:
        """Record a failure. Returns the loans that were freed, and those that are kept."""
        options = {"patience": FAILURE_PATIENCE, "error": error}
        freed = []
        if not self.terms.keep:
            freed = self._end(keys, statements.owned_and_not_kept, Outcome.FAILED, **options)
        kept = self._amend(sorted({*keys} - {*freed}), statements.kept, **options)
        signals.kept(self.db, lambda: map(self.hold, kept), error)
        return freed, kept

    # What every verb comes down to

    def _amend(self, keys: Sequence[str], change: statements.Change, **params: Any) -> list[str]:
        params["grant_id"] = self.terms.grant_id
        leases = amend(self.db, keys, statements.owned, change, **params)
        self.leases.update((lease.loan_id, lease) for lease in leases)
        return [lease.loan_id for lease in leases]

    def _end(
        self, keys: Sequence[str], condition: statements.Condition, outcome: Outcome, **params: Any
    ) -> list[str]:
        if not keys:
            return []
        db = self.db
        params.update(serial_no=self.terms.serial_no, grant_id=self.terms.grant_id)
        ended = release(db, keys, condition, outcome, **params)
        self._ended(db, ended, outcome)
        return ended

    def _ended(self, db: Backend, keys: Sequence[str], outcome: Outcome) -> None:
        self._remember(db, keys, Said.FAILED if outcome == Outcome.FAILED else Said.COMPLETED)
        signals.released(db, lambda: map(self.hold, keys), outcome)

    def _remember(self, db: Backend, keys: Sequence[str], said: Said) -> None:
        self.said.update(dict.fromkeys(keys, said))
        db.after_commit(lambda: self._finish(keys))

    def _finish(self, keys: Sequence[str]) -> None:
        self.finished.update(keys)
        if self.terms.keep_alive:
            keeper.stop(self.terms.grant_id, keys)


def _lease(timeout: Duration | None) -> int | None:
    return None if timeout is None else arguments.lease(timeout)


@contextmanager
def _best_effort(keys: Sequence[str]) -> Iterator[None]:
    """The trade's own exception matters more. A hold that is not reached times out."""
    try:
        yield
    except Exception as problem:
        signals.logger.warning(
            "loans=%r: could not record a failure (%s)", keys[:5], type(problem).__name__
        )
