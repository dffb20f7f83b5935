"""Compiles an ORM query once per database, then runs it with new parameters.

Compiling a statement costs Django more than running it costs the database. This is the only file
that uses Django's private API, so check it against each new minor version of Django.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from django.core.signals import setting_changed
from django.db.models import Expression, F, Field, Lookup, Model, QuerySet
from django.db.models.signals import post_migrate
from django.db.models.sql import UpdateQuery
from django.dispatch import receiver

from ..models import LoanInvoiceLock
from . import backends
from .backends import TABLE, Backend

PARAM = re.compile(r"%\((\w+)\)s")


class Sql(Expression):
    """SQL that has already been compiled, inside another expression."""

    def __init__(self, sql: str) -> None:
        super().__init__(Field())
        self.sql = sql

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return self.sql.replace("%(", "%%("), []


class Param(Sql):
    """A value that is given, by name, each time that the statement runs."""

    def __init__(self, name: str) -> None:
        super().__init__(f"%({name})s")


class _AmongIds(Lookup):
    """A list of ids as one parameter, so that the SQL is the same for any number."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = compiler.compile(self.lhs)
        return backends.of(connection).among_ids.format(column, "%%(ids)s"), params


class Builder:
    """Turns querysets into SQL for one database, and for one loan or many."""

    def __init__(self, db: Backend, many: bool) -> None:
        self.db = db
        self.many = many

    def rows(self, model: type[Model] = LoanInvoiceLock) -> QuerySet:
        """The rows of the loans that the statement is run for."""
        if self.many:
            return QuerySet(model).filter(_AmongIds(F("loan_id"), "ids"))
        return QuerySet(model).filter(loan_id=Param("id"))

    def select(self, rows: QuerySet, *columns: Any) -> str:
        # Aliases stop Django from folding equal expressions into one column.
        named = {f"c{i}": F(c) if isinstance(c, str) else c for i, c in enumerate(columns)}
        return self._compile(rows.values(**named).query)

    def pin(self, rows: QuerySet, *columns: Any) -> str:
        """Select the rows and lock them until the transaction ends, skipping any that are."""
        return self.select(rows, *columns) + self.db.skip_locked

    def update(self, rows: QuerySet, values: dict[str, Any]) -> str:
        query: Any = rows.query.chain(UpdateQuery)
        query.add_update_values(values)
        return self._compile(query)

    def insert(self, model: type[Model], columns: Iterable[str], source: str) -> str:
        names = ", ".join(map(self.db.quote, columns))
        return f"INSERT INTO {self.db.quote(model._meta.db_table)} ({names}) {source}"

    def returning(self, statement: str, *columns: Any) -> str:
        names = (c if isinstance(c, str) else self._unqualified(self.text(c)) for c in columns)
        return f"{statement} RETURNING {', '.join(names)}"

    def text(self, expression: Any) -> str:
        """An expression over a lock row, as SQL."""
        query = LoanInvoiceLock.objects.all().query
        compiler = query.get_compiler(connection=self.db.connection)
        return _inline(*compiler.compile(expression.resolve_expression(query)))

    def _compile(self, query: Any) -> str:
        sql = self._unqualified(
            _inline(*query.get_compiler(connection=self.db.connection).as_sql())
        )
        return self.db.by_loan_id(sql) if self.many else sql

    def _unqualified(self, sql: str) -> str:
        # Every statement is parsed each time that it runs, and this halves its length.
        return sql.replace(f"{self.db.quote(TABLE)}.", "")


def _inline(sql: str, constants: Sequence[Any]) -> str:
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


class Statement:
    """Decorates `build(builder, *variant) -> SQL`, which then runs for any list of loans."""

    def __init__(self, build: Callable[..., str]) -> None:
        self.build = build

    def rows(self, db: Backend, ids: Sequence[str], *variant: Hashable, **params: Any) -> list[Any]:
        """Run it, and return the rows that it gives."""
        return [row for cursor in self._run(db, ids, variant, params) for row in cursor.fetchall()]

    def count(self, db: Backend, ids: Sequence[str], *variant: Hashable, **params: Any) -> int:
        """Run it, and return how many rows it changed."""
        return sum(cursor.rowcount for cursor in self._run(db, ids, variant, params))

    def _run(
        self, db: Backend, ids: Sequence[str], variant: Hashable, params: dict[str, Any]
    ) -> Iterator[Any]:
        many = len(ids) > 1
        key = (self, db.alias, many, variant)
        if (compiled := _compiled.get(key)) is None:
            named = self.build(Builder(db, many), *variant)  # type: ignore[misc]
            # A placeholder for each use, so that a server which binds them can type each one.
            compiled = _compiled[key] = PARAM.sub("%s", named), PARAM.findall(named)
        sql, names = compiled
        for start in range(0, len(ids), db.chunk_size):
            chunk = ids[start : start + db.chunk_size]
            params.update(db.pack(chunk) if many else {"id": chunk[0]})
            with db.connection.cursor() as cursor:
                cursor.execute(db.prefix() + sql, [params[name] for name in names])
                yield cursor


_compiled: dict[Hashable, tuple[str, list[str]]] = {}


@receiver([setting_changed, post_migrate])
def _forget(**kwargs: Any) -> None:
    _compiled.clear()
