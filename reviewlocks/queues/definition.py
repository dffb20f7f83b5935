"""What a host declares about a queue, and the answers that follow from that alone.

Nothing here takes a lock. `Queue` adds the calls that do.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.forms import BaseForm, Form
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from .. import display, forms, people
from ..models import ReviewEvent
from ..store import Store
from ..values import Decision, Duration, NothingFree, as_timedelta, decisions_by_name
from . import fingerprints

Filters = Mapping[str, Any] | None

by_name: dict[str, Any] = {}  # each Queue, filled by registry.register()


class Definition(ABC):
    title: Any = ""
    permission: str | None = None
    board_permission: str | None = None
    fields: Sequence[str] = ()
    volatile_fields: Sequence[str] = ()
    filter_fields: Sequence[str] = ()
    decisions: Any = ("approve", "reject")
    form_class: type[BaseForm] = Form
    template_name = "reviewlocks/review.html"
    timeout: Duration = 3600
    handover_timeout: Duration = 8 * 3600
    undo_within: Duration = 600
    max_held: int | None = 5

    def __init__(self, name: str) -> None:
        self.name = name

    # What a host overrides

    def decide(self, report: Any, user: Any, decision: str, data: dict[str, Any]) -> None:
        """Apply the decision. Runs in the guarded transaction; may raise ValidationError."""
        raise NotImplementedError(f"{type(self).__name__} needs a decide() method.")

    def revert(self, report: Any, user: Any, event: ReviewEvent) -> None:
        """Take back what `decide` did. Undo is offered only if a queue overrides this."""
        raise NotImplementedError(f"{type(self).__name__} needs a revert() method.")

    def heading(self, report: Any) -> str:
        return str(report)

    def fingerprint(self, report: Any) -> str:
        """Changes when the content shown does. Extend it if your template shows more."""
        return fingerprints.join(self._fingerprinted(report).values())

    def get_colleagues(self, user: Any) -> list[Any]:
        """Whom the pages offer for a handover."""
        found = people.granted(self.permission).exclude(pk=user.pk)
        return sorted((each for each in found if each.is_active), key=people.name)

    def family(self) -> list[str]:
        """The queues that share this one's locks."""
        return [name for name, queue in by_name.items() if queue.store.label == self.store.label]

    # Who may do what

    def allows(self, user: Any) -> bool:
        return bool(self.permission and user.is_active and user.has_perm(self.permission))

    def check(self, user: Any) -> None:
        if not self.allows(user):
            raise PermissionDenied(f"The queue {self.name} needs the permission {self.permission}.")

    def is_on_board_of(self, user: Any) -> bool:
        return user.has_perm(self.board_permission or "reviewlocks.view_board")

    def is_hidden_from(self, user: Any) -> bool:
        """Whether `board_permission` keeps this queue's claims and events from a lead."""
        return bool(self.board_permission) and not self.is_on_board_of(user)

    def lets_free(self, user: Any) -> bool:
        return user.has_perm("reviewlocks.force_release") and not self.is_hidden_from(user)

    @property
    def can_revert(self) -> bool:
        return getattr(self.revert, "__func__", None) is not Definition.revert

    def may_undo(self, event: ReviewEvent) -> bool:
        """Whether to offer Undo for a decision. `undo` also checks the report."""
        in_time = timezone.now() - event.created_at <= as_timedelta(self.undo_within)
        return self.can_revert and in_time and not event.undone

    # Showing a report

    def get_title(self) -> Any:
        return self.title or self.name.replace("-", " ").replace("_", " ").capitalize()

    @cached_property
    def choices(self) -> dict[str, Decision]:
        return decisions_by_name(self.decisions)

    def decision_label(self, name: str) -> Any:
        return self.choices[name].label if name in self.choices else name

    def get_form(self, data: Mapping[str, Any] | None, report: Any, user: Any) -> Any:
        return forms.build(self.form_class, data, report, user)

    def shown_fields(self, report: Any) -> Sequence[str]:
        return self.fields

    def show(self, report: Any, name: str) -> Any:
        """One field for a page: text, or safe HTML."""
        if render := getattr(self, f"render_{name}", None):
            return render(report)
        return display.html(self.value(report, name), self.model_field(name))

    def content(self, report: Any) -> dict[str, Any]:
        """The fields as plain values, by name."""
        return {name: display.plain(self.value(report, name)) for name in self.shown_fields(report)}

    def changed_fields(self, report: Any, fingerprint: str) -> list[str]:
        """Which fields have changed since the fingerprint was taken, as far as it can tell."""
        parts = self._fingerprinted(report)
        plain = fingerprints.join(parts.values())
        if not self.fingerprint(report).startswith(plain):  # the host has made its own
            return []
        return [name for name in fingerprints.differing(list(parts), plain, fingerprint) if name]

    def _fingerprinted(self, report: Any) -> dict[str, Any]:
        names = (*self.shown_fields(report), *forms.corrected_fields(self.form_class))
        with translation.override(None), timezone.override(UTC):
            parts: dict[str, Any] = {"": str(self.heading(report))}
            for name in names:
                if name not in self.volatile_fields:
                    render = getattr(self, f"render_{name}", lambda report: None)
                    parts[name] = [display.plain(self.value(report, name)), str(render(report))]
        return parts

    # What each source of reports provides

    @property
    @abstractmethod
    def store(self) -> Store: ...

    @abstractmethod
    def to_key(self, pk: Any) -> str | None:
        """None if no report could have this primary key."""

    @abstractmethod
    def to_pk(self, key: str) -> Any: ...

    @abstractmethod
    def key_of(self, report: Any) -> str: ...

    @abstractmethod
    def find_all(self, keys: Collection[str], user: Any) -> dict[str, Any]:
        """Those of these reports that are in this user's queue, by key."""

    def find(self, key: str, user: Any) -> Any:
        return next(iter(self.find_all([key], user).values()), None)

    @abstractmethod
    def still_waiting(self, keys_by_user: Mapping[Any, Collection[str]]) -> set[str]:
        """Those of each user's reports that are still in that user's queue. One query at most."""

    @abstractmethod
    def why_nothing_is_free(self, user: Any, filters: Filters = None) -> NothingFree | None:
        """None if Next may well succeed."""

    @abstractmethod
    def value(self, report: Any, name: str) -> Any: ...

    @abstractmethod
    def label(self, name: str) -> Any: ...

    def model_field(self, name: str) -> Any:
        return None

    def is_urgent(self, report: Any) -> bool:
        return False

    def due_at(self, report: Any) -> datetime | None:
        return None

    def clean_filters(self, filters: Filters) -> dict[str, Any]:
        if filters:
            raise ValidationError({"filters": _("This queue has no filters.")})
        return {}

    @abstractmethod
    def pinned(self, key: str, user: Any) -> AbstractContextManager[Any]:
        """A transaction that excludes other changes to the report. Yields what `find` would."""

    @abstractmethod
    def reverting(self, event: ReviewEvent, user: Any) -> AbstractContextManager[Any]:
        """A transaction that yields the report for `revert`, or None if it has changed since."""

    def find_reverted(self, event: ReviewEvent, user: Any) -> Any:
        """The report, after `revert`."""
        return self.find(event.report_id, user)

    def forget(self, key: str, user: Any) -> None:  # noqa: B027
        """The user has decided the report."""
