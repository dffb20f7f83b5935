"""How a statement avoids waiting for another transaction, and what to do when it cannot."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Connection

T = TypeVar("T")

# How long to keep trying for a row that another transaction has pinned. Most commit at once,
# and then the refusal can name the holder.
GRACE = 0.3

# PostgreSQL's SQLSTATEs and MySQL's numbers.
_BUSY = {"55P03", "40001", 1205, 1020}  # lock timeout; changed since the snapshot
_DEADLOCK = {"40P01", 1213}


class Busy(Exception):
    """Another transaction has the row."""


def _code(error: OperationalError) -> object:
    cause = error.__cause__
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return error.args[0] if error.args and isinstance(error.args[0], int) else state


def impatient_value(connection: Connection, text: str) -> str:
    """The same text. On PostgreSQL, evaluating it sets the timeout with no round trip."""
    if connection.vendor == "postgresql":
        return f"{text} || LEFT(SET_CONFIG('lock_timeout', '10ms', TRUE), 0)"
    return text


def impatient_prefix(connection: Connection) -> str:
    mariadb = getattr(connection, "mysql_is_mariadb", False)
    return "SET STATEMENT innodb_lock_wait_timeout = 0 FOR " if mariadb else ""


@contextmanager
def busy_errors() -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        if _code(error) in _BUSY:
            raise Busy from error
        raise


@contextmanager
def impatiently(connection: Connection) -> Iterator[None]:
    """Run statements that carry the value and prefix above. Raises Busy instead of waiting.

    The caller's transaction and its own timeout come out as they went in.
    """
    with busy_errors():
        if connection.vendor == "postgresql" and not connection.get_autocommit():
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.execute("SHOW lock_timeout")
                before = cursor.fetchone()
                yield
                cursor.execute("SELECT SET_CONFIG('lock_timeout', %s, TRUE)", before)
        elif connection.vendor == "mysql" and not impatient_prefix(connection):
            with connection.cursor() as cursor:
                cursor.execute(
                    "SET @loanlocks_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = 1"
                )
                try:
                    yield
                finally:
                    cursor.execute("SET innodb_lock_wait_timeout = @loanlocks_wait")
        else:
            yield


def retry_deadlocks(connection: Connection, work: Callable[[], T]) -> T:
    """Run `work` again if it was a deadlock's victim, unless the transaction is the caller's."""
    for _ in range(4 if connection.get_autocommit() else 0):
        try:
            return work()
        except OperationalError as error:
            if _code(error) not in _DEADLOCK:
                raise
    return work()


def attempts(seconds: float) -> Iterator[float]:
    """Yield the time that has passed, first at once, and last when `seconds` are up."""
    start = time.monotonic()
    yield 0
    pause = 0.002
    while (left := start + seconds - time.monotonic()) > 0:
        time.sleep(min(left, random.uniform(pause / 2, pause)))
        pause = min(pause * 2, 0.1)
        yield time.monotonic() - start
