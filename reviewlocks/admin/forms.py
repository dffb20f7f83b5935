"""Subclasses of a host's admin forms and formsets that merge, and that can refuse a save."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .merge import Merge, row_label


def conflict_error() -> ValidationError:
    text = _("Not saved yet: somebody changed this after you opened it. Choose what to keep.")
    return ValidationError(text, "conflict")


def refusing(form_class: Any, objection: Callable[[Any], Any]) -> Any:
    """A refusal that is a form error comes back with the typed text."""

    class Refusing(form_class):
        def clean(self) -> Any:
            if error := objection(self):
                self.add_error(None, error)
            return super().clean()

    return Refusing


def merging_formset(formset_class: Any, merge: Merge) -> Any:
    class Merging(formset_class):
        has_conflict = False

        def add_fields(self, form: Any, index: int | None) -> None:
            super().add_fields(form, index)
            if index is not None and index < self.initial_form_count():
                known = len(merge.conflicts)
                add = merge.add_deleted if form.instance._state.adding else merge.add
                add(form, row_label(form) if self.is_bound else "")
                self.has_conflict |= len(merge.conflicts) > known

        def clean(self) -> None:
            if self.has_conflict:
                raise conflict_error()
            super().clean()

    return Merging


def merging_form(form_class: Any, merge: Merge) -> Any:
    class Merging(form_class):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            merge.add(self)
            self.has_conflict = bool(merge.conflicts)

    return Merging
