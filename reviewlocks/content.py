"""Reads the names in a queue's `fields`: fields, `related__fields`, properties and methods."""

from typing import Any

from django.core.exceptions import FieldDoesNotExist, ObjectDoesNotExist
from django.db.models import Manager, Model
from django.utils.text import capfirst


def field(model: Any, name: str) -> Any:
    """The model field at the end of the name, or None."""
    found = None
    for part in name.split("__"):
        try:
            found = model._meta.get_field(part)
        except (FieldDoesNotExist, AttributeError):
            return None
        model = found.related_model
    return found


def label(model: type[Model], name: str) -> Any:
    described = getattr(getattr(model, name, None), "short_description", None)
    plain = name.replace("__", " ").replace("_", " ")
    return capfirst(described or getattr(field(model, name), "verbose_name", plain))


def value(report: Any, name: str) -> Any:
    for part in name.split("__"):
        if report is None:
            return None
        try:
            display = getattr(report, f"get_{part}_display", None)
            report = display or getattr(report, part)
        except ObjectDoesNotExist:
            return None
        if isinstance(report, Manager):
            report = ", ".join(sorted(map(str, report.all())))
        elif callable(report):
            report = report()
    return report


def relations(model: type[Model], names: Any) -> list[str]:
    """What to pass to select_related() to show these names without a query per row."""
    paths = {
        "__".join(name.split("__")[:end])
        for name in names
        for end in range(1, name.count("__") + 2)
    }
    return sorted(
        path
        for path in paths
        if (found := field(model, path))
        and (found.many_to_one or found.one_to_one)
        and found.concrete
    )
