"""System checks for the settings that would quietly defeat the locks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.apps import apps
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import DEFAULT_DB_ALIAS, connections, router
from django.utils.functional import Promise
from django.utils.module_loading import import_string

from . import adoption, arguments, trades
from .exceptions import InvalidLockRequest
from .models import LoanInvoiceLock, LoanLockHistory
from .routers import PrimaryWhileLocked

TRADES_HINT = 'Write entries like "DISBURSE": {"label": "Disbursement", "once": True}.'


def _listed(check: Callable[..., Iterator[CheckMessage]]) -> Callable[..., list[CheckMessage]]:
    return wraps(check)(lambda **kwargs: list(check(**kwargs)))


def _problem(check: Callable[..., Any], *args: Any) -> Iterator[str]:
    try:
        check(*args)
    except InvalidLockRequest as error:
        yield str(error)


def _trade_problems(code: Any, options: Any) -> Iterator[str]:
    if not isinstance(code, str) or not isinstance(options, dict):
        yield "Each entry must map a str to a dict."
        return
    yield from _problem(arguments.identifier, code, "The code")
    known = [field.name for field in fields(trades.Trade)]
    for name, value in options.items():
        if name not in known:
            yield f"Unknown option {name!r}; the options are {', '.join(known)}."
        elif name in ("timeout", "reconcile_for"):
            yield from _problem(arguments.lease, value, name)
        elif name == "keep_alive":
            yield from _problem(_check_keep_alive, value)
        elif name == "reconcile":
            yield from _problem(_check_reconcile, value)
        elif name == "once":
            if not isinstance(value, bool) and value != "loan":
                yield 'once must be True, False or "loan".'
        elif name == "label":
            if not isinstance(value, str | Promise):
                yield "label must be text."
        elif not isinstance(value, bool):
            yield f"{name} must be True or False."
    if "reconcile" in options and not options.get("hold_on_failure"):
        yield "reconcile needs hold_on_failure, or a hold that broke off is freed unreconciled."
    if "reconcile_for" in options and "reconcile" not in options:
        yield "reconcile_for does nothing without reconcile."


def _check_keep_alive(value: Any) -> None:
    if arguments.seconds(value, "keep_alive") < 1:
        raise InvalidLockRequest("keep_alive must be at least a second.")


def _check_reconcile(path: Any) -> None:
    try:
        function = import_string(arguments.text(path, "reconcile"))
    except ImportError as error:
        raise InvalidLockRequest(f"reconcile cannot be imported: {error}") from error
    if not callable(function) or iscoroutinefunction(function):
        raise InvalidLockRequest("reconcile must name a plain function that takes the lock.")


@register()
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = [
        Error(problem, hint="Give seconds, such as 1800.", id="loanlocks.E001")
        for problem in _problem(arguments.default_lease)
    ]
    configured = trades.configured()
    if isinstance(configured, dict):
        problems = [
            f"LOANLOCKS_TRADES[{code!r}]: {problem}"
            for code, options in configured.items()
            for problem in _trade_problems(code, options)
        ]
    else:
        problems = [] if configured is None else ["LOANLOCKS_TRADES must be a dict."]
    return errors + [Error(text, hint=TRADES_HINT, id="loanlocks.E002") for text in problems]


@register()
@_listed
def check_database_settings(**kwargs: Any) -> Iterator[CheckMessage]:
    connection = connections[router.db_for_write(LoanInvoiceLock)]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or ""
    if connection.vendor == "sqlite" and mode.upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        yield Warning(
            'On SQLite without immediate transactions, the loser of a race gets "database is '
            'locked" instead of LockHeld.',
            hint=f'Set DATABASES["{connection.alias}"]["OPTIONS"]["transaction_mode"] to '
            '"IMMEDIATE".',
            id="loanlocks.W003",
        )
    if router.db_for_write(LoanLockHistory) != connection.alias:
        yield Error(
            "Loan locks and their history are routed to different databases.",
            hint="Route the whole loanlocks app to one: they are written in one transaction.",
            id="loanlocks.E004",
        )
    if connection.alias != DEFAULT_DB_ALIAS:
        yield Warning(
            f"guard() is a transaction on the database {connection.alias!r} alone. Writes to any "
            "other database do not commit or roll back with it.",
            hint="Route loanlocks to the ledger's database. If that is so, or if you nest the "
            "ledger's atomic() inside guard(), silence this check.",
            id="loanlocks.W005",
        )


@register()
@_listed
def check_replicas(**kwargs: Any) -> Iterator[CheckMessage]:
    if isinstance(next(iter(router.routers), None), PrimaryWhileLocked):
        return
    if any(router.db_for_read(model) != router.db_for_write(model) for model in apps.get_models()):
        yield Warning(
            "A router reads elsewhere than it writes, so a lock's holder may read a loan as it was "
            "before the last holder changed it.",
            hint='Put "loanlocks.routers.PrimaryWhileLocked" first in DATABASE_ROUTERS.',
            id="loanlocks.W007",
        )


@register(Tags.database)
@_listed
def check_adopted_table(
    databases: Sequence[str] | None = None, **kwargs: Any
) -> Iterator[CheckMessage]:
    connection = connections[router.db_for_write(LoanInvoiceLock)]
    if connection.alias not in (databases or ()):
        return
    for problem, sql in adoption.problems(connection.alias):
        yield Error(f"The adopted table: {problem}", hint=sql, id="loanlocks.E008")
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_attribute WHERE attrelid = TO_REGCLASS(%s) "
            "AND attname = 'lock_time' AND atttypid = 'timestamp'::regtype",
            [LoanInvoiceLock._meta.db_table],
        )
        if cursor.fetchone() and connection.timezone_name != "UTC":
            yield Error(
                "The adopted table's times have no time zone, and this connection is not in UTC.",
                hint="Change lock_time, create_time and update_time to timestamptz, each "
                "USING the column AT TIME ZONE 'UTC'.",
                id="loanlocks.E006",
            )
