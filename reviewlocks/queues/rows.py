"""A row's values as JSON, so that a decision's changes can be kept and taken back."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import JSONField

from ..forms import as_json


def snapshot(row: Any, also: Iterable[str] = ()) -> dict[str, Any]:
    """Every column by its field's name, and the many-to-many fields among `also`."""
    values: dict[str, Any] = {}
    for field in row._meta.concrete_fields:
        value = field.value_from_object(row)
        is_plain = isinstance(field, JSONField) or isinstance(value, int | float | str | None)
        values[field.name] = as_json(value) if is_plain else field.value_to_string(row)
    for field in row._meta.many_to_many:
        if field.name in also:
            values[field.name] = sorted(str(each.pk) for each in field.value_from_object(row))
    return values


def restore(row: Any, values: Mapping[str, Any]) -> None:
    """Write values from a snapshot back to the row."""
    columns = []
    for name, value in values.items():
        field = row._meta.get_field(name)
        if field.many_to_many:
            getattr(row, name).set(value)
        elif not field.generated:
            setattr(row, field.attname, None if value is None else field.to_python(value))
            columns.append(name)
    row.save(update_fields=columns)
