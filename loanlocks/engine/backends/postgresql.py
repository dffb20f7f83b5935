"""PostgreSQL. Every setting lasts for one transaction, so a transaction pooler is safe."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import Error, InternalError

from ...exceptions import TransactionConflict
from .base import TABLE, Backend, Busy

LOCK_TIMEOUT, IDLE_TOO_LONG = "55P03", "25P03"
CONFLICTS = {"40001", "40P01", LOCK_TIMEOUT}  # and a serialization failure, and a deadlock
IDLE_LIMIT = "'idle_in_transaction_session_timeout'"
# How long a batch of all or nothing goes on naming the loans that stand in its way.
NAMING_SECONDS = 0.7


class PostgreSQL(Backend):
    now = "STATEMENT_TIMESTAMP()"
    later = "({} + {} * INTERVAL '1 microsecond')"
    among_ids = "{} = ANY(STRING_TO_ARRAY({}, CHR(10)))"
    among_selected = "{} = ANY(ARRAY({}))"
    id_table = "UNNEST(STRING_TO_ARRAY(%(ids)s, CHR(10))) AS given (value)"
    skip_locked = " FOR NO KEY UPDATE SKIP LOCKED"
    # Evaluating these two changes a setting, with no round trip. A host's stricter limit stays.
    impatient_id = "%(id)s || LEFT(SET_CONFIG('lock_timeout', '10ms', TRUE), 0)"
    limit_idling = (
        f"SET_CONFIG({IDLE_LIMIT}, LEAST(%(longest_idle)s / 1000, 2147483647, NULLIF("
        f"EXTRACT(EPOCH FROM CURRENT_SETTING({IDLE_LIMIT})::interval) * 1000, 0))::int::text, TRUE)"
    )
    writes_two_tables_at_once = True

    def pack(self, ids: Sequence[str]) -> dict[str, Any]:
        return {"ids": "\n".join(ids)}  # ids have no control characters

    @contextmanager
    def transaction(self, savepoint: bool = False) -> Iterator[None]:
        try:
            with super().transaction(savepoint):
                yield
        except InternalError as error:
            if _sqlstate(error) != IDLE_TOO_LONG:
                raise
            text = "This transaction was idle for too long, so the server rolled it back."
            raise TransactionConflict(text) from error.__cause__

    def is_conflict(self, error: Error) -> bool:
        return _sqlstate(error) in CONFLICTS

    @contextmanager
    def impatiently(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if _sqlstate(error) == LOCK_TIMEOUT:
                raise Busy from error
            raise

    def create_rows(
        self, ids: Sequence[str], insert: Callable[[Sequence[str]], Any], every: bool
    ) -> None:
        # An uncommitted row cannot be seen, so halve each group that meets one until it is alone.
        # Going in order lets the foremost of two overlapping batches finish.
        size, began, blocked = self.chunk_size, time.monotonic(), False
        groups = [ids[start : start + size] for start in range(0, len(ids), size)][::-1]
        with self.transaction():
            before = self.query(
                "SELECT CURRENT_SETTING('lock_timeout'), SET_CONFIG('lock_timeout', '1ms', TRUE)"
            )
            while groups and (every or not blocked or time.monotonic() < began + NAMING_SECONDS):
                group = groups.pop()
                try:
                    with self.impatiently(), self.transaction(savepoint=True):
                        insert(group)
                except Busy:
                    if half := len(group) // 2:
                        groups += (group[half:], group[:half])
                    else:
                        blocked = True
            self.query("SELECT SET_CONFIG('lock_timeout', %s, TRUE)", before[0][0])

    def table_problems(self) -> Iterator[tuple[str, str]]:
        unusable = self.query(
            "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_attribute "
            "ON attrelid = indrelid AND attname = 'loan_id' AND attnum = indkey[0] "
            "WHERE indrelid = TO_REGCLASS(%s) AND indisunique AND indnkeyatts = 1 "
            "AND (indpred IS NOT NULL OR NOT indimmediate OR NOT indisvalid)",
            TABLE,
        )
        for (index,) in unusable:
            yield (
                f"The unique index {index} is partial, deferrable or invalid.",
                f"ALTER TABLE {TABLE} DROP CONSTRAINT IF EXISTS {index}; "
                f"DROP INDEX IF EXISTS {index}; ALTER TABLE {TABLE} ADD UNIQUE (loan_id);",
            )


def _sqlstate(error: Error) -> str | None:
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None)
