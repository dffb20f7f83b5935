"""The handles that `acquire`, `acquire_many` and `resume` return."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Self

from . import reads
from .exceptions import LoanLockError
from .grants import Grant
from .holds import LoanId
from .terms import Duration


class Lock:
    """One loan's hold. Each verb raises LockLost, and changes nothing, once the hold has ended."""

    __slots__ = ("_grant", "_key")

    def __init__(self, grant: Grant, key: str) -> None:
        self._grant = grant
        self._key = key

    def __repr__(self) -> str:
        return f"<Lock {self._key} {self.trade_code} v{self.version}>"

    @property
    def loan_id(self) -> Any:
        """The id as it was passed in."""
        return self._grant.given[self._key]

    @property
    def serial_no(self) -> str:
        return self._grant.terms.serial_no

    @property
    def trade_code(self) -> str:
        return self._grant.terms.trade_code

    @property
    def description(self) -> str:
        return self._grant.terms.description

    @property
    def locked_by(self) -> str:
        return self._grant.terms.locked_by

    @property
    def version(self) -> int:
        """The fencing token: higher than that of every earlier hold on this loan."""
        return self._grant.leases[self._key][1]

    @property
    def locked_at(self) -> datetime | None:
        return self._grant.hold(self._key).locked_at

    @property
    def expires_at(self) -> datetime | None:
        return self._grant.hold(self._key).expires_at

    @property
    def overdue(self) -> bool:
        """Whether `expires_at` has passed. Asks the database, whose clock decides."""
        expires_at = self.expires_at
        now = reads.now(self._grant.connection)
        return expires_at is not None and expires_at.timestamp() <= now.timestamp()

    def renew(self, timeout: Duration | None = None) -> None:
        """Start the lease again from now: for `timeout`, or for as long as at the grant."""
        keys = [self._key]
        self._grant.require(keys, self._grant.renew(keys, timeout), set())

    def guard(self) -> AbstractContextManager[None]:
        """A transaction that runs only while the lock is ours, and keeps it so until it ends.

        It is a transaction on the database that holds the locks. Writes to another database
        are not rolled back with it.
        """
        return self._grant.guard([self._key], set())

    def release(self, failed: bool = False) -> None:
        """End the hold. `failed=True` says that the trade certainly did not happen."""
        keys = [self._key]
        self._grant.require(keys, self._grant.release(keys, failed), set())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._key not in self._grant.finished:
            self._grant.leave([self._key], error)


class LockBatch:
    """Many loans' holds. The verbs act on those still held.

    A lost lock is reported once, as LockLost, and leaves the batch. `renew` and `release` have
    then done the others; `guard` has run nothing, and can be entered again.
    """

    def __init__(self, grant: Grant, skipped: dict[LoanId, LoanLockError]) -> None:
        self._grant = grant
        self.skipped = skipped

    def __repr__(self) -> str:
        return f"<LockBatch of {len(self)}, {len(self.skipped)} skipped>"

    def _keys(self) -> list[str]:
        grant = self._grant
        return [key for key in grant.given if key in grant.leases and key not in grant.lost]

    @property
    def loan_ids(self) -> list[Any]:
        """The loans that were granted and are not known to be lost, as they were passed in."""
        return [self._grant.given[key] for key in self._keys()]

    @property
    def serial_no(self) -> str:
        return self._grant.terms.serial_no

    @property
    def trade_code(self) -> str:
        return self._grant.terms.trade_code

    def __len__(self) -> int:
        return len(self._grant.leases) - len(self._grant.lost)

    def __iter__(self) -> Iterator[Lock]:
        return (Lock(self._grant, key) for key in self._keys())

    def renew(self, timeout: Duration | None = None) -> None:
        keys = self._grant.remaining()
        self._grant.require(keys, self._grant.renew(keys, timeout), self._grant.releasing)

    def guard(self) -> AbstractContextManager[None]:
        return self._grant.guard(self._grant.remaining(), self._grant.releasing)

    def release(self, failed: bool = False) -> None:
        keys = self._grant.remaining()
        self._grant.require(keys, self._grant.release(keys, failed), self._grant.releasing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._grant.leave(self._grant.remaining(), error)
