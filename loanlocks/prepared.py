"""Compiles an ORM query once per database, then runs it with new parameters.

Compiling a lock transition costs Django more than running it costs the database.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from django.core.signals import setting_changed
from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.db.models import Expression, F, Field, Lookup, Model, QuerySet
from django.db.models.sql import UpdateQuery
from django.dispatch import receiver

from .models import LoanInvoiceLock

TABLE = LoanInvoiceLock._meta.db_table


class Param(Expression):
    """A value that is given, by name, each time that the statement runs."""

    def __init__(self, name: str, output_field: Field | None = None) -> None:
        super().__init__(output_field or Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Connection) -> Any:
        return f"%%({self.name})s", []


class _AmongIds(Lookup):
    """A list of ids as one parameter, so that the SQL is the same for any number."""

    prepare_rhs = False
    templates = {
        "postgresql": "{} = ANY(STRING_TO_ARRAY(%%(ids)s, CHR(10)))",
        "mysql": "{} IN %%(ids)s",
        "sqlite": "{} IN (SELECT value FROM JSON_EACH(%%(ids)s))",
    }

    def as_sql(self, compiler: Any, connection: Connection) -> Any:
        column, params = compiler.compile(self.lhs)
        return self.templates[connection.vendor].format(column), params


_PACK_IDS: dict[str, Callable[[Sequence[str]], Any]] = {
    "postgresql": "\n".join,  # ids have no control characters
    "mysql": tuple,
    "sqlite": json.dumps,
}
_ID_TABLES = {
    "postgresql": "UNNEST(STRING_TO_ARRAY(%(ids)s, CHR(10))) AS given (value)",
    "mysql": "JSON_TABLE(%(json_ids)s, '$[*]' COLUMNS "
    "(value VARCHAR(64) CHARACTER SET utf8mb4 PATH '$')) AS given",
    "sqlite": "JSON_EACH(%(ids)s)",
}


class Builder:
    """Turns querysets into SQL for one database, and for one loan or many."""

    def __init__(self, connection: Connection, many: bool) -> None:
        self.connection = connection
        self.vendor = connection.vendor
        self.many = many
        self.quote = connection.ops.quote_name

    def rows(self, model: type[Model] = LoanInvoiceLock) -> QuerySet:
        """The rows of the loans that the statement is run for."""
        rows = model._base_manager.all()
        return (
            rows.filter(_AmongIds(F("loan_id"), "ids"))
            if self.many
            else rows.filter(loan_id=Param("id"))
        )

    def select(self, rows: QuerySet, *columns: Any, lock: str = "") -> str:
        # Aliases stop Django from folding equal expressions into one column.
        named = {f"c{i}": F(c) if isinstance(c, str) else c for i, c in enumerate(columns)}
        sql = self._by_key("FROM", self._compile(rows.values(**named).query))
        return f"{sql} {lock}" if lock and self.vendor != "sqlite" else sql

    def update(self, rows: QuerySet, values: dict[str, Any]) -> str:
        query: Any = rows.query.chain(UpdateQuery)
        query.add_update_values(values)
        return self._by_key("UPDATE", self._compile(query))

    def insert(self, model: type[Model], columns: Any, select: str) -> str:
        names = ", ".join(map(self.quote, columns))
        return f"INSERT INTO {self.quote(model._meta.db_table)} ({names}) {select}"

    def insert_missing(self, values: dict[str, Any], condition: str = "TRUE") -> str:
        """Make a lock row with these values for each of the loans that has none."""
        query = LoanInvoiceLock.objects.all().query
        compiler = query.get_compiler(connection=self.connection)
        row = ", ".join(
            self._inline(*compiler.compile(value.resolve_expression(query)))
            for value in values.values()
        )
        select = (
            f"SELECT value, {row} FROM {_ID_TABLES[self.vendor]}"
            if self.many
            else f"SELECT %(id)s, {row}"
        )
        if self.vendor == "mysql":  # INSERT IGNORE would also hide truncation
            select += "" if self.many else " FROM DUAL"
            skip = f"ON DUPLICATE KEY UPDATE loan_id = {TABLE}.loan_id"
        else:
            skip = "ON CONFLICT (loan_id) DO NOTHING"
        insert = self.insert(LoanInvoiceLock, ["loan_id", *values], select)
        return f"{insert} WHERE {condition} {skip}"

    def returning(self, sql: str, columns: Sequence[str]) -> str:
        return sql if self.vendor == "mysql" else f"{sql} RETURNING {', '.join(columns)}"

    def _by_key(self, keyword: str, sql: str) -> str:
        # MySQL locks, and waits for, each row that it scans, so it must scan no other loan's.
        if self.vendor != "mysql" or not self.many:
            return sql
        table = f"{keyword} {self.quote(TABLE)}"
        return sql.replace(table, f"{table} FORCE INDEX (PRIMARY)", 1)

    def _compile(self, query: Any) -> str:
        return self._inline(*query.get_compiler(connection=self.connection).as_sql())

    def _inline(self, sql: str, constants: Sequence[Any]) -> str:
        """Write the query's own constants into it. Callers' values only ever come as Params."""
        # Formatting undoubles each %%: right for a Param, but a literal % must stay doubled.
        return re.sub(r"%%(?!\()", "%%%%", sql) % tuple(map(_literal, constants))


def _literal(constant: object) -> str:
    if isinstance(constant, int):  # True and False too
        return str(constant)
    if isinstance(constant, str) and re.fullmatch(r"\w*", constant):
        return f"'{constant}'"
    raise TypeError(f"{constant!r} must be a Param.")


class Result(NamedTuple):
    rows: list[Any]
    changed: int


class Statement:
    """Decorates `build(builder, *variant) -> SQL`. Call the result to run that SQL."""

    def __init__(self, build: Callable[..., str]) -> None:
        self.build = build

    def __call__(
        self, connection: Connection, ids: Sequence[str], *variant: Hashable, **params: Any
    ) -> Result:
        many = len(ids) > 1
        key = (self, connection.alias, many, variant)
        sql = _compiled.get(key)
        if sql is None:
            sql = _compiled[key] = self.build(Builder(connection, many), *variant)
        rows: list[Any] = []
        changed = 0
        for chunk in chunks(connection, ids):
            if not many:
                params["id"] = chunk[0]
            elif "%(json_ids)s" in sql:
                params["json_ids"] = json.dumps(chunk, ensure_ascii=False)
            else:
                params["ids"] = _PACK_IDS[connection.vendor](chunk)
            with connection.cursor() as cursor:
                cursor.execute(sql, params)
                if cursor.description:
                    rows += cursor.fetchall()
                changed += cursor.rowcount
        return Result(rows, changed)


def chunks(connection: Connection, ids: Sequence[str]) -> Iterator[Sequence[str]]:
    # From 1,000 values on, MariaDB turns IN into a join, which may scan the table.
    size = 999 if connection.vendor == "mysql" else 5000
    return (ids[start : start + size] for start in range(0, len(ids), size))


_compiled: dict[Hashable, str] = {}


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _compiled.clear()
