"""Compiles an ORM query once per database, then runs it with new parameters.

Compiling a lock transition costs Django more than running it costs the database.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from django.core.signals import setting_changed
from django.db.backends.base.base import BaseDatabaseWrapper as Connection
from django.db.models import Expression, F, Field, Lookup, Model, Q, QuerySet
from django.db.models.sql import UpdateQuery
from django.dispatch import receiver

from . import contention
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

    def expression(self, expression: Any) -> str:
        query = LoanInvoiceLock.objects.all().query
        compiler = query.get_compiler(connection=self.connection)
        return self._inline(*compiler.compile(expression.resolve_expression(query)))

    def insert_missing(self, values: dict[str, Any]) -> str:
        """Make a lock row with these values for each of the loans that has none."""
        if self.vendor == "mysql":  # INSERT IGNORE would also hide truncation
            return f"{self._new_rows(values)} ON DUPLICATE KEY UPDATE loan_id = loan_id"
        return f"{self._new_rows(values)} ON CONFLICT (loan_id) DO NOTHING"

    def upsert(self, values: dict[str, Any], condition: Q, changes: dict[str, Any]) -> str:
        """As `insert_missing`, but also make these changes to a row that meets the condition."""
        # A change to the value that would have been inserted need not spell it out again.
        inserted = "VALUES({})" if self.vendor == "mysql" else "EXCLUDED.{}"
        new = {
            self.quote(column): inserted.format(self.quote(column))
            if change is values[column]
            else self.expression(change)
            for column, change in changes.items()
        }
        where = self.expression(condition)
        if self.vendor == "mysql":
            sets = ", ".join(f"{c} = IF({where}, {value}, {c})" for c, value in new.items())
            return f"{self._new_rows(values)} ON DUPLICATE KEY UPDATE {self._unqualified(sets)}"
        sets = ", ".join(f"{column} = {value}" for column, value in new.items())
        return f"{self._new_rows(values)} ON CONFLICT (loan_id) DO UPDATE SET {sets} WHERE {where}"

    def _new_rows(self, values: dict[str, Any]) -> str:
        row = ", ".join(map(self.expression, values.values()))
        loan_id = "value" if self.many else "%(id)s"
        loan_id = contention.impatient_value(self.connection, loan_id)
        source = (
            f"SELECT {loan_id}, {row} FROM {_ID_TABLES[self.vendor]} WHERE TRUE"
            if self.many
            else f"VALUES ({loan_id}, {row})"
        )
        insert = self.insert(LoanInvoiceLock, ["loan_id", *values], source)
        return contention.impatient_prefix(self.connection) + insert

    def returning(self, sql: str, columns: Sequence[Any]) -> str:
        """MariaDB can return the rows of an INSERT alone, and MySQL of nothing."""
        features = self.connection.features
        able = self.vendor != "mysql" or (
            "INSERT" in sql and features.can_return_columns_from_insert
        )
        names = (c if isinstance(c, str) else self.expression(c) for c in columns)
        return f"{sql} RETURNING {self._unqualified(', '.join(names))}" if able else sql

    def _unqualified(self, sql: str) -> str:
        # Every statement is parsed each time that it runs, and this halves its length.
        return sql.replace(f"{self.quote(TABLE)}.", "")

    def _by_key(self, keyword: str, sql: str) -> str:
        # MySQL locks, and waits for, each row that it scans, so it must scan no other loan's.
        if self.vendor != "mysql" or not self.many:
            return sql
        table = f"{keyword} {self.quote(TABLE)}"
        return sql.replace(table, f"{table} FORCE INDEX (PRIMARY)", 1)

    def _compile(self, query: Any) -> str:
        sql = self._inline(*query.get_compiler(connection=self.connection).as_sql())
        return self._unqualified(sql)

    def _inline(self, sql: str, constants: Sequence[Any]) -> str:
        """Write the query's own constants into it. Callers' values only ever come as Params."""
        # Formatting undoubles each %%: right for a Param, but a literal % must stay doubled.
        return re.sub(r"%%(?!\()", "%%%%", sql) % tuple(map(_literal, constants))


def _literal(constant: object) -> str:
    if constant is None:
        return "NULL"
    if isinstance(constant, int):  # True and False too
        return str(constant)
    if isinstance(constant, str) and re.fullmatch(r"\w*", constant):
        return f"'{constant}'"
    raise TypeError(f"{constant!r} must be a Param.")


class Result(NamedTuple):
    rows: list[Any]
    changed: int
    returned: bool  # whether the statement gives rows at all


class Statement:
    """Decorates `build(builder, *variant) -> SQL`. Call the result to run that SQL."""

    def __init__(self, build: Callable[..., str]) -> None:
        self.build = build

    def __call__(
        self, connection: Connection, ids: Sequence[str], *variant: Hashable, **params: Any
    ) -> Result:
        many = len(ids) > 1
        key = (self, connection.alias, many, variant)
        if (compiled := _compiled.get(key)) is None:
            sql = self.build(Builder(connection, many), *variant)
            returns = sql.startswith("SELECT") or "RETURNING loan_id" in sql
            compiled = _compiled[key] = sql, returns
        sql, returns = compiled
        rows: list[Any] = []
        changed = 0
        for chunk in chunks(connection, ids) if len(ids) != 1 else (ids,):
            if not many:
                params["id"] = chunk[0]
            elif "%(json_ids)s" in sql:
                params["json_ids"] = json.dumps(chunk, ensure_ascii=False)
            else:
                params["ids"] = _PACK_IDS[connection.vendor](chunk)
            with connection.cursor() as cursor:
                cursor.execute(sql, params)
                if returns:
                    rows += cursor.fetchall()
                else:
                    changed += cursor.rowcount
        return Result(rows, changed + len(rows), returns)


def chunks(connection: Connection, ids: Sequence[str]) -> Iterator[Sequence[str]]:
    # From 1,000 values on, MariaDB turns IN into a join, which may scan the table.
    size = 999 if connection.vendor == "mysql" else 5000
    return (ids[start : start + size] for start in range(0, len(ids), size))


_compiled: dict[Hashable, tuple[str, bool]] = {}


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _compiled.clear()
