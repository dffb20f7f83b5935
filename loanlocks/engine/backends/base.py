"""One thread's connection: its transactions, its retries, and its dialect of SQL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from django.db import Error, transaction

from ...exceptions import TransactionConflict
from ..retries import attempts

T = TypeVar("T")

TABLE = "asset_loan_invoice_lock_info"
# How long our own transaction is run again while it keeps colliding with others.
CONFLICT_PATIENCE = 10.0


class Busy(Exception):
    """An insert met another transaction's row, and did not wait for it."""


class Backend:
    # SQL. A doubled % is a literal one.
    now: str
    later: str  # {time} plus {microseconds}
    among_ids: str  # {column} is in the list {parameter}
    among_selected = "{} IN ({})"
    id_table: str  # that list as a table, whose column is `value`
    skip_locked = ""
    inserted = "EXCLUDED.{}"  # what an upsert would have put in {column}
    keep_existing = "ON CONFLICT (loan_id) DO NOTHING"
    impatient_id = "%(id)s"
    limit_idling = "NULL"  # asks the server to end a guard that idles for `longest_idle`
    change_type = "ALTER TABLE {0} ALTER COLUMN {1} TYPE {2} USING {1}::{2};"

    chunk_size = 5000  # ids in one statement
    enforces_types = True
    inserts_return_rows = True
    updates_return_rows = True
    upserts_read_one_snapshot = True
    writes_two_tables_at_once = False

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.alias: str = connection.alias
        self.quote: Callable[[str], str] = connection.ops.quote_name
        self.reconnections = 0
        self.may_retry = False  # true while `run` runs work that is in no caller's transaction
        self._guards: list[frozenset[str]] = []

    # Building statements

    def pack(self, ids: Sequence[str]) -> dict[str, Any]:
        """The parameters that `among_ids` and `id_table` read."""
        raise NotImplementedError

    def update_existing(self, assignments: dict[str, str], condition: str) -> str:
        """What makes an insert change a row that exists and meets the condition."""
        changes = ", ".join(f"{column} = {value}" for column, value in assignments.items())
        return f"ON CONFLICT (loan_id) DO UPDATE SET {changes} WHERE {condition}"

    def by_loan_id(self, statement: str) -> str:
        """Make a statement over many loans touch no other loan's row."""
        return statement

    def prefix(self) -> str:
        """What the next statement must begin with."""
        return ""

    def exact_collation(self, for_lock_key: bool) -> str | None:
        """The collation that compares byte for byte, where the default one does not."""
        return None

    def table_problems(self) -> Iterator[tuple[str, str]]:
        """What would keep an existing table from its promises, each with the SQL to mend it."""
        return iter(())

    def migration_problems(self, their_columns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """What adding our columns would damage, each with the SQL to mend it."""
        return iter(())

    def query(self, sql: str, *params: Any) -> list[Any]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor.fetchall()) if cursor.description else []

    # Transactions

    def in_transaction(self) -> bool:
        return not self.connection.get_autocommit()

    def may_be_rolled_back(self) -> bool:
        """Whether a transaction is open, other than those that a TestCase wraps a test in."""
        if not self.in_transaction():
            return False
        if not self.connection.in_atomic_block:  # autocommit was switched off by hand
            return True
        try:
            with transaction.atomic(self.alias, savepoint=False, durable=True):
                return False
        except RuntimeError:
            return True

    def is_doomed(self) -> bool:
        return self.connection.needs_rollback

    def roll_back_on_leaving(self) -> None:
        self.connection.set_rollback(True)

    @contextmanager
    def transaction(self, savepoint: bool = False) -> Iterator[None]:
        """A transaction, or part of the one that is open. Without a savepoint, errors doom it."""
        outermost = not self.in_transaction()
        try:
            with transaction.atomic(self.alias, savepoint):
                yield
        except BaseException:
            # Django could not switch autocommit back on, and would never try again.
            if outermost and not self.connection.autocommit:
                self._disconnect()
            raise

    def transaction_for(self, ids: Sequence[str]) -> AbstractContextManager[None]:
        """A transaction, unless the loans fit in one statement that commits by itself."""
        alone = len(ids) <= self.chunk_size and not self.in_transaction()
        return nullcontext() if alone else self.transaction()

    def after_commit(self, call: Callable[[], Any]) -> None:
        # With autocommit off, Django takes callbacks only inside an atomic block.
        by_hand = not self.connection.in_atomic_block and self.in_transaction()
        with self.transaction() if by_hand else nullcontext():
            self.connection.on_commit(call, robust=True)

    @contextmanager
    def guarding(self, ids: Sequence[str]) -> Iterator[None]:
        """While the caller's code runs under these pins. They do not stop their own connection."""
        self._guards.append(frozenset(ids))
        try:
            yield
        finally:
            self._guards.pop()

    def unguarded(self, ids: Sequence[str]) -> list[str]:
        return [key for key in ids if not any(key in guard for guard in self._guards)]

    # Contention

    def is_conflict(self, error: Error) -> bool:
        """Whether the transaction collided with another, and would work if it began again."""
        return False

    def impatiently(self) -> AbstractContextManager[None]:
        """Around an insert that commits by itself: it raises Busy rather than wait for a row."""
        return nullcontext()

    def create_rows(
        self, ids: Sequence[str], insert: Callable[[Sequence[str]], Any], every: bool
    ) -> None:
        """Insert the rows, but for any that another transaction has inserted and not committed.

        Unless `every` free loan is wanted, it may stop once it has met such a row.
        """
        insert(ids)

    def lookout(self) -> AbstractContextManager["Backend"]:
        """A backend whose reads neither wait for rows nor lock them."""
        return nullcontext(self)

    # Failures

    def run(self, work: Callable[[], T]) -> T:
        """Run work that is safe to repeat, and repeat it after a conflict or a lost connection.

        In the caller's transaction nothing can be repeated: a conflict is a TransactionConflict.
        """
        if self.may_retry:
            return work()
        if self.in_transaction():
            try:
                return work()
            except Error as error:
                if not self.is_conflict(error):
                    raise
                if self.connection.in_atomic_block:
                    self.roll_back_on_leaving()
                raise _conflict() from error.__cause__
        reconnections = self.reconnections
        for _ in attempts(CONFLICT_PATIENCE):
            with self.forgiving(reconnect=self.reconnections == reconnections):
                return work()
        if self.reconnections != reconnections:  # the time went on finding the link dead
            return work()
        raise _conflict()

    @contextmanager
    def forgiving(self, reconnect: bool = True) -> Iterator[None]:
        """Outside a transaction: swallow a conflict, or the loss of the connection."""
        link, self.may_retry = self.connection.connection, True
        try:
            yield
        except Error as error:
            if self.is_conflict(error):
                return
            if self.connection.connection is link and link and self.connection.is_usable():
                raise
            self._disconnect()
            self.reconnections += 1
            if not reconnect:
                raise
        finally:
            self.may_retry = False

    def _disconnect(self) -> None:
        with suppress(Error):
            self.connection.close()


def _conflict() -> TransactionConflict:
    return TransactionConflict("This transaction collided with another. Run all of it again.")
