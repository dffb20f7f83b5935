"""Whether a table that already exists can keep the promises. Asked before a migration starts."""

from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError
from django.db import connections, router

from .arguments import MAX_IDENTIFIER
from .engine import backends
from .engine.backends import TABLE, Backend
from .models import LoanInvoiceLock

Problem = tuple[str, str]  # what is wrong, and the SQL that mends it

# Each classic column, with the kind of Django field that it must introspect as.
CLASSIC = {
    "loan_id": "text",
    "lock_status": "status",
    "lock_serial_no": "text",
    "lock_trade_code": "text",
    "lock_trade_description": "text",
    "lock_version": "number",
    "lock_time": "time",
    "create_time": "time",
    "update_time": "time",
}
KINDS = {
    "text": {"CharField", "TextField"},
    "number": {
        "IntegerField",
        "BigIntegerField",
        "PositiveIntegerField",
        "PositiveBigIntegerField",
    },
    "status": {"CharField", "TextField", "SmallIntegerField", "IntegerField"},
    "time": {"DateTimeField"},
}


def refuse_a_bad_table(sender: Any, using: str, plan: Any = (), **kwargs: Any) -> None:
    """A `pre_migrate` receiver: nothing has been changed yet."""
    forwards = any(step.app_label == sender.label and not backwards for step, backwards in plan)
    if forwards and router.allow_migrate_model(using, LoanInvoiceLock):
        found = [f"{problem}\n    {sql}" for problem, sql in problems(using, migrating=True)]
        if found:
            raise CommandError("\n".join([f"{TABLE} cannot be adopted as it is.", *found]))


def problems(using: str, migrating: bool = False) -> Iterator[Problem]:
    db = backends.of(connections[using])
    introspection = db.connection.introspection
    if TABLE not in introspection.table_names():
        return
    with db.connection.cursor() as cursor:
        columns = {c.name.lower(): c for c in introspection.get_table_description(cursor, TABLE)}
        constraints = introspection.get_constraints(cursor, TABLE)
    yield from _classic_columns(db, columns)
    yield from _unique_indexes(constraints)
    yield from db.table_problems()
    if migrating:
        ours = {field.column for field in LoanInvoiceLock._meta.fields}
        theirs = {name: column for name, column in columns.items() if name not in ours}
        yield from _their_columns(db, theirs)
        yield from db.migration_problems(list(theirs))
        yield from _long_values(db, columns)


def _classic_columns(db: Backend, columns: dict[str, Any]) -> Iterator[Problem]:
    for name, kind in CLASSIC.items():
        field: Any = LoanInvoiceLock._meta.get_field(name)
        wanted = field.db_type(db.connection)
        if name not in columns:
            yield f"It has no column {name}.", f"ALTER TABLE {TABLE} ADD COLUMN {name} {wanted};"
        elif db.enforces_types and _field_type(db, columns[name]) not in KINDS[kind]:
            yield f"{name} is not a {kind} column.", db.change_type.format(TABLE, name, wanted)


def _unique_indexes(constraints: dict[str, Any]) -> Iterator[Problem]:
    unique = {
        name: [column.lower() for column in index["columns"] if column]
        for name, index in constraints.items()
        if index["unique"] or index["primary_key"]
    }
    if ["loan_id"] not in unique.values():
        yield (
            "loan_id has no unique index of its own, so two holders could each insert a row.",
            f"CREATE UNIQUE INDEX loanlocks_loan_id ON {TABLE} (loan_id);",
        )
    for name, indexed in unique.items():
        if "loan_id" not in indexed and CLASSIC.keys() & set(indexed):
            yield (
                f"The unique index {name} would make one loan's lock collide with another's.",
                f"ALTER TABLE {TABLE} DROP CONSTRAINT {name};",
            )


def _their_columns(db: Backend, theirs: dict[str, Any]) -> Iterator[Problem]:
    for name, column in theirs.items():
        generated = "Auto" in _field_type(db, column) or "GENERATED" in getattr(column, "extra", "")
        if not column.null_ok and column.default is None and not generated:
            yield (
                f"{name} is required and has no default, so a new loan's row cannot be inserted.",
                f"ALTER TABLE {TABLE} ALTER COLUMN {name} SET DEFAULT '0'; -- or another value",
            )


def _long_values(db: Backend, columns: dict[str, Any]) -> Iterator[Problem]:
    for name in ("loan_id", "lock_serial_no", "lock_trade_code"):
        if name in columns and _field_type(db, columns[name]) in KINDS["text"]:
            too_long = f"FROM {TABLE} WHERE SUBSTR({name}, {MAX_IDENTIFIER + 1}) <> ''"
            if db.query(f"SELECT 1 {too_long} LIMIT 1"):
                yield (
                    f"{name} has values of more than {MAX_IDENTIFIER} characters. Shorten them.",
                    f"SELECT loan_id, {name} {too_long};",
                )


def _field_type(db: Backend, column: Any) -> str:
    try:
        return db.connection.introspection.get_field_type(column.type_code, column)
    except KeyError:  # a type that Django does not know
        return ""
