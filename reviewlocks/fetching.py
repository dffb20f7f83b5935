"""The first rows of a host's queryset.

Compiling a query costs Django more than running it costs the database, and most of that goes on
the columns and the ordering, which do not change. The filter is compiled every time.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models import QuerySet
from django.db.models.query import ModelIterable
from django.db.models.sql import Query

# All that filter(), exclude() and order_by() set on a query. Anything else is left to Django.
_FILTERING = {
    *vars(Query(None)),
    *(
        "base_table",
        "filter_is_sticky",
        "subq_aliases",
        "_annotation_select_cache",
        "_lookup_joins",
    ),
    *("order_by", "default_ordering", "extra_order_by"),
}
_FILTER = "1 = 1 /* the filter */"


class _Frame(NamedTuple):
    before_filter: str
    after_filter: str
    attributes: list[str]
    converters: dict[int, Any]


def first(rows: QuerySet, ordering: Sequence[Any], limit: int) -> list[Any]:
    """The same as `list(rows.order_by(*ordering)[:limit])`."""
    model: Any = rows.model
    using = rows.db
    plain = _only_filters(rows) and all(isinstance(term, str) for term in ordering)
    frame = plain and _frame(model, using, tuple(ordering), limit)
    if not frame:
        return list(rows.order_by(*ordering)[:limit])
    compiler: Any = rows.query.get_compiler(using)
    try:
        where, params = compiler.compile(rows.query.where)
    except EmptyResultSet:
        return []
    except FullResultSet:
        where, params = _FILTER, []
    with compiler.connection.cursor() as cursor:
        cursor.execute(f"{frame.before_filter}{where}{frame.after_filter}", params)
        found = compiler.apply_converters(cursor.fetchall(), frame.converters)
        return [model.from_db(using, frame.attributes, values) for values in found]


def _only_filters(rows: Any) -> bool:
    """Whether these are one table's rows, as Django itself would make them into instances."""
    query, kind = rows.query, type(rows)
    return (
        type(query) is Query
        and vars(query).keys() <= _FILTERING
        and query.count_active_tables() <= 1
        and not (query.annotations or query.extra or query.extra_order_by)
        and not (query.where.contains_over_clause or rows._prefetch_related_lookups)
        and rows._iterable_class is ModelIterable
        and all(
            getattr(kind, name) is getattr(QuerySet, name)
            for name in ("order_by", "__getitem__", "__iter__", "_fetch_all")
        )
    )


@lru_cache(256)
def _frame(model: Any, using: str, ordering: tuple[str, ...], limit: int) -> _Frame | None:
    rows: QuerySet = QuerySet(model).extra(where=[_FILTER]).order_by(*ordering)[:limit]
    compiler: Any = rows.query.get_compiler(using)
    sql, params = compiler.as_sql()
    if params:  # a custom field's, which may differ from call to call
        return None
    columns = [column for column, _sql, _alias in compiler.select]
    before, after = sql.split(_FILTER)
    attributes = [column.target.attname for column in columns]
    return _Frame(before, after, attributes, compiler.get_converters(columns))
