"""Oracle MySQL and MariaDB.

InnoDB answers a deadlock by rolling back the whole transaction, and under some settings also a
lock timeout or a row that changed after the snapshot. So inside a caller's transaction, this
backend goes out of its way not to meet any of them.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from django.db import Error

from .base import TABLE, Backend, Busy

LOCK_TIMEOUT, DEADLOCK, CHANGED_SINCE_SNAPSHOT, AUTO_INCREMENT_TIMEOUT = 1205, 1213, 1020, 1467


class Session(NamedTuple):
    isolation: str
    timeout_rolls_back: bool
    snapshot_isolation: bool


class MySQL(Backend):
    now = "UTC_TIMESTAMP(6)"
    later = "({} + INTERVAL {} MICROSECOND)"
    among_ids = "{} IN {}"
    id_table = (
        "JSON_TABLE(%(json_ids)s, '$[*]' COLUMNS "
        "(value VARCHAR(64) CHARACTER SET utf8mb4 PATH '$')) AS given"
    )
    skip_locked = " FOR UPDATE SKIP LOCKED"
    inserted = "VALUES({})"
    keep_existing = "ON DUPLICATE KEY UPDATE loan_id = loan_id"  # IGNORE would hide other errors
    change_type = "ALTER TABLE {0} MODIFY {1} {2};"

    chunk_size = 999  # from 1,000 values on, MariaDB turns IN into a join, which may scan
    inserts_return_rows = False
    updates_return_rows = False
    upserts_read_one_snapshot = False

    _session: tuple[object, Session] | None = None

    def pack(self, ids: Sequence[str]) -> dict[str, Any]:
        return {"ids": tuple(ids), "json_ids": json.dumps(ids, ensure_ascii=False)}

    def update_existing(self, assignments: dict[str, str], condition: str) -> str:
        # There is no WHERE here. The first assignment decides, and the others see what it did.
        (marker, ours), *rest = assignments.items()
        same_spelling = "CAST(loan_id AS BINARY) = CAST(VALUES(loan_id) AS BINARY)"
        changes = [f"{marker} = IF({condition} AND {same_spelling}, {ours}, {marker})"]
        changes += [f"{name} = IF({marker} = {ours}, {new}, {name})" for name, new in rest]
        return f"ON DUPLICATE KEY UPDATE {', '.join(changes)}".replace(f"`{TABLE}`.", "")

    def by_loan_id(self, statement: str) -> str:
        # InnoDB locks, and waits for, each row that it scans.
        if f"`{TABLE}`" not in statement:
            return statement
        unique = self.query(
            "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() "
            "AND table_name = %s AND NOT non_unique GROUP BY index_name "
            "HAVING GROUP_CONCAT(column_name) = 'loan_id' ORDER BY index_name <> 'PRIMARY'",
            TABLE,
        )
        hint = f" FORCE INDEX ({self.quote(unique[0][0])})" if unique else ""
        return statement.replace(f"`{TABLE}`", f"`{TABLE}`{hint}", 1)

    def exact_collation(self, for_lock_key: bool) -> str | None:
        # Both ends of a foreign key must have one collation, so that column stays as it is.
        return None if for_lock_key and self._has_foreign_key() else "utf8mb4_bin"

    def _has_foreign_key(self) -> bool:
        return bool(
            self.query(
                "SELECT 1 FROM information_schema.key_column_usage "
                "WHERE referenced_table_name IS NOT NULL AND (DATABASE(), %s, 'loan_id') IN ("
                "(table_schema, table_name, column_name), "
                "(referenced_table_schema, referenced_table_name, referenced_column_name))",
                TABLE,
            )
        )

    def table_problems(self) -> Iterator[tuple[str, str]]:
        this_table = "WHERE table_schema = DATABASE() AND table_name = %s"
        ((engine,),) = self.query(
            f"SELECT engine FROM information_schema.tables {this_table}", TABLE
        )
        if engine != "InnoDB":
            yield f"{engine} has no row locks.", f"ALTER TABLE {TABLE} ENGINE = InnoDB;"
        for (index,) in self.query(
            f"SELECT index_name FROM information_schema.statistics {this_table} "
            "AND NOT non_unique AND column_name = 'loan_id' AND sub_part IS NOT NULL",
            TABLE,
        ):
            yield (
                f"The index {index} covers only the start of loan_id.",
                f"ALTER TABLE {TABLE} DROP INDEX {self.quote(index)}, ADD UNIQUE (loan_id);",
            )

    def session(self) -> Session:
        """The settings that matter, asked for once per connection."""
        if self._session is None or self._session[0] is not self.connection.connection:
            session = self._read_session()
            self._session = self.connection.connection, session
        return self._session[1]

    def _read_session(self, isolation: str = "transaction_isolation") -> Session:
        ((level, rolls_back),) = self.query(f"SELECT @@{isolation}, @@innodb_rollback_on_timeout")
        return Session(level, bool(rolls_back), snapshot_isolation=False)

    def in_callers_transaction(self) -> bool:
        return not self.may_retry and self.in_transaction()

    def timeout_loses_work(self) -> bool:
        return self.in_callers_transaction() and self.session().timeout_rolls_back

    def is_conflict(self, error: Error) -> bool:
        return _number(error) in (LOCK_TIMEOUT, DEADLOCK, CHANGED_SINCE_SNAPSHOT)

    @contextmanager
    def guarding(self, ids: Sequence[str]) -> Iterator[None]:
        # If the caller's code swallowed such an error, the rest of it would commit with no pin.
        def doom_if_rolled_back(execute: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return execute(*arguments)
            except Error as error:
                harmless = _number(error) == LOCK_TIMEOUT and not self.timeout_loses_work()
                if self.is_conflict(error) and not harmless:
                    self.roll_back_on_leaving()
                raise

        with super().guarding(ids), self.connection.execute_wrapper(doom_if_rolled_back):
            yield

    @contextmanager
    def impatiently(self) -> Iterator[None]:
        fatal = self.timeout_loses_work()
        with self._short_lock_wait(fatal):
            try:
                yield
            except Error as error:
                if _number(error) in (LOCK_TIMEOUT, AUTO_INCREMENT_TIMEOUT) and not fatal:
                    raise Busy from error
                raise

    @contextmanager
    def _short_lock_wait(self, fatal: bool) -> Iterator[None]:
        wait = "innodb_lock_wait_timeout"
        self.query(f"SET @loanlocks_wait = @@{wait}, {wait} = 1")  # it can be no shorter
        try:
            yield
        finally:
            self.query(f"SET {wait} = @loanlocks_wait")

    def create_rows(
        self, ids: Sequence[str], insert: Callable[[Sequence[str]], Any], every: bool
    ) -> None:
        if len(ids) > 1 or not self.in_callers_transaction() or self.timeout_loses_work():
            ids = self._without_a_row(ids)
        while ids:
            with suppress(Busy), self.impatiently():
                insert(ids)
                return
            if len(ids) == 1 or len(rest := self._without_a_row(ids)) == len(ids):
                return
            ids = rest

    def _without_a_row(self, ids: Sequence[str]) -> list[str]:
        """The loans that have no row, not even one that is uncommitted."""
        found: set[str] = set()
        with self._second_connection() as other:
            other.query("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
            for start in range(0, len(ids), self.chunk_size):
                chunk = tuple(ids[start : start + self.chunk_size])
                rows = other.query(f"SELECT loan_id FROM {TABLE} WHERE loan_id IN %s", chunk)
                found.update(key for (key,) in rows)
        return [key for key in ids if key not in found]

    def lookout(self) -> AbstractContextManager[Backend]:
        # At SERIALIZABLE, every read in a transaction waits for its rows and then locks them.
        if self.may_be_rolled_back() and self.session().isolation == "SERIALIZABLE":
            return self._second_connection()
        return nullcontext(self)

    @contextmanager
    def _second_connection(self) -> Iterator[Backend]:
        with closing(self.connection.copy()) as connection:
            connection.set_autocommit(True)
            yield type(self)(connection)


class MariaDB(MySQL):
    """It can change a setting for one statement, and return the rows of an insert."""

    inserts_return_rows = True

    _lock_wait: int | None = None

    def prefix(self) -> str:
        settings = []
        if self._lock_wait is not None:
            settings.append(f"innodb_lock_wait_timeout = {self._lock_wait}")
        # Our writes test the row as it is now, so they do not need the snapshot's protection.
        if self.in_callers_transaction() and self.session().snapshot_isolation:
            settings.append("innodb_snapshot_isolation = OFF")
        return f"SET STATEMENT {', '.join(settings)} FOR " if settings else ""

    def _read_session(self, isolation: str = "transaction_isolation") -> Session:
        renamed = self.connection.mysql_version >= (11, 1)
        session = super()._read_session(isolation if renamed else "tx_isolation")
        if session.isolation == "READ-COMMITTED":
            return session
        option = self.query("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'")  # not in all
        return session._replace(snapshot_isolation=any(value == "ON" for _, value in option))

    @contextmanager
    def _short_lock_wait(self, fatal: bool) -> Iterator[None]:
        self._lock_wait = 1 if fatal else 0
        try:
            yield
        finally:
            self._lock_wait = None


def _number(error: Error) -> object:
    return next(iter((error.__cause__ or error).args), None)
