"""The handles that `acquire`, `acquire_many` and `resume` return."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any, Self

from . import scope
from .asynchronous import to_the_end
from .engine import reads
from .exceptions import LoanLockError, LockLost
from .ownership import Grant
from .trades import Duration
from .values import Hold, LoanId, idempotency_key


class _Handle:
    """What a lock and a batch share: their terms, their async verbs, and `with`."""

    __slots__ = ("_blocks", "_grant")

    def __init__(self, grant: Grant) -> None:
        self._grant = grant
        self._blocks: list[scope.Block] = []

    @property
    def serial_no(self) -> str:
        return self._grant.terms.serial_no

    @property
    def trade_code(self) -> str:
        return self._grant.terms.trade_code

    def renew(self, timeout: Duration | None = None) -> None:
        raise NotImplementedError

    def release(self, failed: bool = False) -> None:
        raise NotImplementedError

    def _keys(self) -> list[str]:
        """The loans that a `with` block on this handle is for."""
        raise NotImplementedError

    def _leave(self, error: BaseException | None) -> None:
        raise NotImplementedError

    async def arenew(self, timeout: Duration | None = None) -> None:
        await to_the_end(self.renew, timeout)

    async def arelease(self, failed: bool = False) -> None:
        await to_the_end(self.release, failed)

    def __enter__(self) -> Self:
        self._blocks.append(scope.enter(self._grant, frozenset(self._keys())))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._close_block():
            self._leave(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._close_block():
            await to_the_end(self._leave, error)

    def _close_block(self) -> bool:
        """Returns whether it was the outermost: a nested block leaves the ending to that one."""
        if self._blocks:  # ExitStack.push() leaves without having entered
            scope.leave(self._blocks.pop())
        return not self._blocks


class Lock(_Handle):
    """One loan's hold. Each verb raises LockLost, and changes nothing, once the hold has ended."""

    __slots__ = ("_borrowed", "_key")

    def __init__(self, grant: Grant, key: str, borrowed: bool = False) -> None:
        super().__init__(grant)
        self._key = key
        self._borrowed = borrowed  # from a `with` block further out, which will do the ending

    def __repr__(self) -> str:
        return f"<Lock {self._key} {self.trade_code} v{self.version}>"

    @property
    def loan_id(self) -> Any:
        """The id as it was passed in."""
        return self._grant.given[self._key]

    @property
    def description(self) -> str:
        return self._grant.terms.description

    @property
    def locked_by(self) -> str:
        return self._grant.terms.locked_by

    @property
    def version(self) -> int:
        """The fencing token: higher than that of every earlier hold on this loan."""
        return self._grant.leases[self._key].version

    @property
    def idempotency_key(self) -> str:
        """For the bank: the same for every attempt at one trade, loan and serial."""
        return idempotency_key(self.trade_code, self._key, self.serial_no)

    @property
    def hold(self) -> Hold:
        """The hold as it was granted or last renewed. This does not ask the database."""
        return self._grant.hold(self._key)

    @property
    def locked_at(self) -> datetime | None:
        return self.hold.locked_at

    @property
    def expires_at(self) -> datetime | None:
        return self.hold.expires_at

    @property
    def overdue(self) -> bool:
        """Whether `expires_at` has passed. Asks the database, whose clock decides."""
        expires_at, now = self.expires_at, reads.now(self._grant.db)
        return expires_at is not None and expires_at.timestamp() <= now.timestamp()

    def renew(self, timeout: Duration | None = None) -> None:
        """Start the lease again from now: for `timeout`, or for as long as at the grant."""
        self._grant.require(self._keys(), self._grant.renew(self._keys(), timeout))

    def guard(self) -> AbstractContextManager[None]:
        """A transaction that runs only while the lock is ours, and keeps it so until it ends.

        It is a transaction on the database that holds the locks. Writes to another database
        are not rolled back with it.
        """
        return self._grant.guard(self._keys(), alone=True)

    @contextmanager
    def complete(self) -> Iterator[None]:
        """A guard whose commit also ends the hold as completed. After a rollback it is held."""
        with self._grant.guard(self._keys(), alone=True, completes=True):
            self._grant.out_of_batch.add(self._key)
            yield

    def release(self, failed: bool = False) -> None:
        """End the hold. `failed=True` says that the trade certainly did not happen."""
        self._grant.require(self._keys(), self._grant.release(self._keys(), failed))
        self._grant.out_of_batch.add(self._key)

    def hand_off(self, timeout: Duration | None = None) -> None:
        """Say that a callback will bring the outcome, within `timeout` or as long as the lease.

        If the callback has come already, this does nothing.
        """
        self._grant.require(self._keys(), self._grant.hand_off(self._keys(), timeout))
        self._grant.out_of_batch.add(self._key)

    def _keys(self) -> list[str]:
        return [self._key]

    def _leave(self, error: BaseException | None) -> None:
        if not self._borrowed:
            self._grant.out_of_batch.add(self._key)
            self._grant.leave(self._keys(), error)


class LockBatch(_Handle):
    """Many loans' holds. The verbs act on those still held.

    A loan leaves the batch when it is ended by itself, or found to be lost. A lost one is reported
    once, as LockLost. `renew` and `release` have then done the others; `guard` and `complete` have
    run nothing, and can be entered again.
    """

    __slots__ = ("skipped",)

    def __init__(self, grant: Grant, skipped: dict[LoanId, LoanLockError]) -> None:
        super().__init__(grant)
        self.skipped = skipped

    def __repr__(self) -> str:
        return f"<LockBatch of {len(self)}, {len(self.skipped)} skipped>"

    @property
    def loan_ids(self) -> list[Any]:
        """The loans in the batch, as they were passed in."""
        return [self._grant.given[key] for key in self._members()]

    def __len__(self) -> int:
        return len(self._grant.leases) - len(self._grant.out_of_batch)

    def __iter__(self) -> Iterator[Lock]:
        return (Lock(self._grant, key) for key in self._members())

    def renew(self, timeout: Duration | None = None) -> None:
        keys = self._held()
        self._grant.require(keys, self._grant.renew(keys, timeout))

    def guard(self) -> AbstractContextManager[None]:
        keys = self._held()
        if self._grant.leases and not keys:
            raise LockLost([self._grant.given[key] for key in self._grant.leases])
        return self._grant.guard(keys, alone=False)

    @contextmanager
    def complete(self) -> Iterator[None]:
        """A guard that ends by releasing, as completed, the loans that are still in the batch."""
        with self.guard():
            yield
            if not self._grant.db.is_doomed():
                self.release()

    def release(self, failed: bool = False) -> None:
        """End the holds. A loan whose own guard has rolled back is never called completed."""
        keys = self._held()
        if not failed and (guards := self._grant.last_guard):
            keys = [k for k in keys if not (k in guards and guards[k].alone and guards[k].error)]
        self._grant.require(keys, self._grant.release(keys, failed))

    def _members(self) -> Iterator[str]:
        grant = self._grant
        return (key for key in grant.given if key in grant.leases and key not in grant.out_of_batch)

    def _keys(self) -> list[str]:
        return [key for key in self._grant.leases if key not in self._grant.lost]

    def _held(self) -> list[str]:
        return self._grant.still_open(self._keys())

    def _leave(self, error: BaseException | None) -> None:
        self._grant.leave(self._keys(), error)
