"""What the owner of a grant can do with it. `Lock` and `LockBatch` are views of one Grant."""

import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Connection

from . import reads, signals, terms, transitions
from .exceptions import LockLost
from .fields import read_time
from .holds import Hold, LoanId
from .models import Outcome
from .terms import Duration, Terms
from .transitions import Lease


class Grant:
    def __init__(
        self, using: str, under: Terms | Hold, leases: Iterable[Lease], given: Mapping[str, LoanId]
    ) -> None:
        self.using = using
        self.terms = under
        self.leases = {lease[0]: lease for lease in leases}
        self.given = given
        self.as_read: dict[str, Hold] = {}
        # Released in a transaction that may yet roll back. Only the database knows.
        self.releasing: set[str] = set()
        # Released for good, or given up after an exception.
        self.finished: set[str] = set()
        self.lost: set[str] = set()

    @classmethod
    def of(cls, using: str, holds: Sequence[Hold]) -> "Grant":
        """The grant behind these holds, for an owner who has no handle and is otherwise known."""
        leases = [(hold.loan_id, hold.version, None, None, hold.grant_id) for hold in holds]
        grant = cls(using, holds[0], leases, {hold.loan_id: hold.loan_id for hold in holds})
        grant.as_read = {hold.loan_id: hold for hold in holds}
        return grant

    @property
    def connection(self) -> Connection:
        return connections[self.using]

    def remaining(self) -> list[str]:
        return [key for key in self.leases if key not in self.finished and key not in self.lost]

    def hold(self, key: str) -> Hold:
        if key in self.as_read:
            return self.as_read[key]
        _, version, locked_at, expires_at, _ = self.leases[key]
        under, vendor = self.terms, self.connection.vendor
        return Hold(
            key,
            under.serial_no,
            under.trade_code,
            under.description,
            under.locked_by,
            version,
            read_time(locked_at, vendor),
            read_time(expires_at, vendor),
            once=under.once,
        )

    def announce(self) -> None:
        signals.acquired(self.connection, lambda: map(self.hold, self.leases))

    def renew(self, keys: Sequence[str], timeout: Duration | None) -> list[str]:
        lease = None if timeout is None else terms.lease(timeout)
        renewed = self._amend(keys, transitions.renewed, lease=lease)
        self.leases.update((row[0], row) for row in renewed)
        return [row[0] for row in renewed]

    @contextmanager
    def guard(self, keys: Sequence[str], excused: set[str]) -> Iterator[None]:
        with transaction.atomic(self.using):
            pinned = [row[0] for row in self._amend(keys, transitions.guarded)]
            self.require(keys, pinned, excused)
            if self.leases and not pinned:
                raise LockLost([self.given[key] for key in self.leases])
            with reads.guarding(self.connection, pinned):
                yield

    def release(self, keys: Sequence[str], failed: bool) -> list[str]:
        return self._end(keys, transitions.owned, Outcome.FAILED if failed else Outcome.COMPLETED)

    def leave(self, keys: Sequence[str], error: BaseException | None) -> None:
        """What the end of a `with` block does to the locks that its body left held."""
        if error is None:
            # The body may have released them by serial, without this handle.
            self.require(keys, self.release(keys, failed=False), excused=set(keys))
            return
        self.finished.update(keys)
        try:
            self._fail(keys, _describe(error))
        except Exception as problem:  # the body's exception wins, and the hold times out
            signals.logger.warning(
                "loans=%r: could not record a failure (%s)", keys[:5], type(problem).__name__
            )

    def require(self, keys: Sequence[str], changed: Sequence[str], excused: set[str]) -> None:
        """Raise LockLost for the locks not changed, but for excused ones that their owner ended."""
        if len(changed) == len(keys):
            return
        missing = set(keys).difference(changed)
        missing -= reads.released(
            self.connection, list(missing & excused), self.terms.serial_no, self.terms.grant_id
        )
        if missing:
            self.lost |= missing - self.releasing - self.finished
            raise LockLost([self.given[key] for key in keys if key in missing])

    def _fail(self, keys: Sequence[str], error: str) -> None:
        # The failure may be a lost connection. On MySQL, an atomic() entered on one that was lost
        # just after a commit is never left, and this thread could not connect again.
        connection = self.connection
        if connection.connection and not (connection.in_atomic_block or connection.is_usable()):
            connection.close()
        freed = set(self._end(keys, transitions.owned_and_not_kept, Outcome.FAILED, error=error))
        kept = self._amend([key for key in keys if key not in freed], transitions.kept, error=error)
        signals.kept(self.connection, lambda: (self.hold(row[0]) for row in kept), error)

    def _amend(
        self, keys: Sequence[str], values: transitions.Values, **params: object
    ) -> list[Lease]:
        return transitions.amend(
            self.connection, keys, transitions.owned, values, grant_id=self.terms.grant_id, **params
        )

    def _end(
        self,
        keys: Sequence[str],
        condition: transitions.Condition,
        outcome: Outcome,
        **details: object,
    ) -> list[str]:
        if not keys:
            return []
        connection = self.connection
        ended = transitions.end(
            connection, keys, condition, outcome, grant_id=self.terms.grant_id, **details
        )
        self.releasing.update(ended)
        connection.on_commit(lambda: self.finished.update(ended))
        signals.released(connection, lambda: map(self.hold, ended), outcome)
        return ended


def _describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    return terms.UNSTORABLE.sub("?", text)[: terms.MAX_REASON]
