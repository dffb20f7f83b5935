"""A queue of a model's rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from functools import cached_property
from typing import Any

from django.contrib.admin.utils import lookup_spawns_duplicates
from django.contrib.auth import get_permission_codename
from django.core.exceptions import ValidationError
from django.db import router, transaction
from django.db.models import BooleanField, DateField, DateTimeField, Exists, Model, Q, QuerySet
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from .. import display, forms, transactions
from ..exceptions import StillInQueue
from ..models import ReviewEvent
from ..store import Outcome, Store
from ..values import Claim, Duration, NothingFree, as_timedelta
from . import claims, fingerprints, keys, rows
from .definition import Filters
from .queue import Queue


class ModelQueue(Queue):
    model: type[Model]
    ordering: Sequence[Any] = ()
    list_fields: Sequence[str] | None = None  # default: the first short ones of `fields`
    search_fields: Sequence[str] | None = None  # default: the text ones that are shown
    waiting_since: str | None = None  # default: the first date or time in the ordering
    due_within: Duration | None = None
    urgent_field: str | None = None
    urgent_due_within: Duration | None = None  # default: due_within

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if self.permission is None and hasattr(getattr(self, "model", None), "_meta"):
            meta = self.model._meta
            self.permission = f"{meta.app_label}.{get_permission_codename('change', meta)}"

    def get_queryset(self, user: Any) -> QuerySet:
        """What this user may review now."""
        return self.model._default_manager.all()

    def get_backlog(self, user: Any) -> QuerySet:
        """What the board and the metrics count when this user looks at them."""
        return self.get_queryset(user)

    def restore(self, report: Any, event: ReviewEvent) -> None:
        """For `revert`: give the report's own fields the values that they had before."""
        rows.restore(report, event.before or {})

    def may_undo(self, event: ReviewEvent) -> bool:
        # Without the row's hash, nothing could tell whether the report has changed since.
        return bool(event.after_hash) and super().may_undo(event)

    # Showing

    def get_title(self) -> Any:
        return self.title or capfirst(self.model._meta.verbose_name_plural)

    def value(self, report: Any, name: str) -> Any:
        render = getattr(self, f"render_{name}", None)
        if render and not hasattr(report, display.accessor(self.model, name.split("__")[0])):
            return render(report)
        return display.value(report, name)

    def label(self, name: str) -> Any:
        described = getattr(getattr(self, f"render_{name}", None), "short_description", None)
        return described or display.label(self.model, name)

    def model_field(self, name: str) -> Any:
        return display.field(self.model, name)

    # Keys

    @cached_property
    def store(self) -> Store:
        """A child model's rows are its parent's rows, so they share its locks."""
        meta: Any = self.model._meta.concrete_model._meta  # type: ignore[union-attr]
        while meta.pk.is_relation and meta.pk.remote_field.parent_link:
            meta = meta.pk.related_model._meta.concrete_model._meta
        return Store(meta.label_lower)

    def to_key(self, pk: Any) -> str | None:
        if isinstance(pk, keys.Key):
            return pk
        field = self.model._meta.pk
        key = keys.to_key(field, pk)
        if key is None or not keys.has_text(field):
            return key
        stored = self._row(key).values_list("pk", flat=True).first()
        return keys.Key(key if stored is None else keys.to_key(field, stored))

    def to_pk(self, key: str) -> Any:
        return keys.to_pk(self.model._meta.pk, str.__str__(key))

    def key_of(self, report: Any) -> str:
        key = keys.to_key(self.model._meta.pk, report.pk)
        if key is None:
            raise ValueError(f"A report's primary key may have up to {keys.MAX_KEY} characters.")
        return keys.Key(key)

    # Finding reports

    def reports(self, user: Any, filters: Filters = None) -> QuerySet:
        """The user's queue in order, read where it is written: a replica may be behind."""
        found = self._waiting(user)
        for name, value in self.clean_filters(filters).items():
            if lookup_spawns_duplicates(self.model._meta, name):
                name, value = "pk__in", self.model._base_manager.filter(**{name: value})
            found = found.filter(**{name: value})
        ordering = self.ordering or found.query.order_by or self.model._meta.ordering or ()
        return found.order_by(*ordering, "pk")

    def clean_filters(self, filters: Filters) -> dict[str, Any]:
        if not self.filter_fields:
            return super().clean_filters(filters)
        cleaned = {}
        for name, value in (filters or {}).items():
            if name not in self.filter_fields:
                text = _("Filter by one of: %(names)s.") % {"names": ", ".join(self.filter_fields)}
                raise ValidationError({"filters": text})
            if value is None or value == "":
                continue
            field = self.model_field(name)
            field = field.target_field if field.is_relation else field
            value = getattr(value, "pk", value)
            if isinstance(field, BooleanField) and isinstance(value, str):
                value = value.capitalize()  # Django knows "True", but not "true"
            key = None if isinstance(value, dict | list) else keys.to_key(field, value)
            if key is None:
                text = _("That is not a value of %(name)s.") % {"name": name}
                raise ValidationError({"filters": text})
            cleaned[name] = keys.to_pk(field, key)
        return cleaned

    def find_all(self, keys: Collection[str], user: Any) -> dict[str, Any]:
        found = self._among(self._waiting(user), keys) if keys else ()
        return {self.key_of(report): report for report in found}

    def still_waiting(self, keys_by_user: Mapping[Any, Collection[str]]) -> set[str]:
        parts = [
            self._among(self._waiting(user), its_keys).values_list("pk", flat=True)
            for user, its_keys in keys_by_user.items()
        ]
        found = parts[0].union(*parts[1:]) if len(parts) > 1 else parts[0]
        return {str(keys.to_key(self.model._meta.pk, pk)) for pk in found}

    def why_nothing_is_free(self, user: Any, filters: Filters = None) -> NothingFree | None:
        survey = self.survey(user)
        mine = {record.id for record in survey.mine}
        waiting = self.reports(user, filters)
        free = keys.without(waiting, self.who_holds().keys() - mine)
        if keys.without(free, set(survey.skipped) - mine).exists():
            return None
        return NothingFree("skipped" if free.exists() else "held" if waiting.exists() else "done")

    def _waiting(self, user: Any) -> QuerySet:
        return self.get_queryset(user).using(router.db_for_write(self.model))

    def _among(self, found: QuerySet, keys: Collection[str]) -> QuerySet:
        return found.filter(pk__in=[self.to_pk(key) for key in keys]).order_by()

    def _row(self, key: str) -> QuerySet:
        """By key alone: a host's queryset may have a join or distinct() that cannot be locked."""
        every = self.model._base_manager.using(router.db_for_write(self.model))
        return every.filter(pk=self.to_pk(key)).order_by()

    # Deadlines

    @cached_property
    def waiting_field(self) -> str | None:
        ordered_by = (name.lstrip("-") for name in self.ordering if isinstance(name, str))
        times = (name for name in ordered_by if isinstance(self.model_field(name), DateField))
        return self.waiting_since or next(times, None)

    @property
    def has_deadline(self) -> bool:
        return bool(self.due_within or self.urgent_due_within)

    def is_urgent(self, report: Any) -> bool:
        return bool(self.urgent_field and getattr(report, self.urgent_field))

    def due_at(self, report: Any) -> datetime | None:
        within = (self.is_urgent(report) and self.urgent_due_within) or self.due_within
        since = within and self.waiting_field and self.value(report, self.waiting_field)
        return as_datetime(since) + as_timedelta(within) if within and since else None

    def overdue(self, found: QuerySet) -> QuerySet:
        """Those of these reports that are past their deadline."""

        def longer_than(within: Duration | None) -> Q:
            if not within:
                return Q(pk__in=[])
            limit = timezone.now() - as_timedelta(within)
            has_time = isinstance(self.model_field(str(self.waiting_field)), DateTimeField)
            day = timezone.localdate(limit) if timezone.is_aware(limit) else limit.date()
            return Q(**{f"{self.waiting_field}__lte": limit if has_time else day})

        if not (self.urgent_field and self.urgent_due_within):
            return found.filter(longer_than(self.due_within))
        urgent = Q(**{self.urgent_field: True})
        late = urgent & longer_than(self.urgent_due_within)
        return found.filter(late | (~urgent & longer_than(self.due_within)))

    # Next

    def _next(self, user: Any, filters: dict[str, Any]) -> Claim | None:
        survey, waiting = self.survey(user), self.reports(user, filters)
        mine = survey.mine
        if filters and mine:
            matching = {self.key_of(r) for r in self._among(waiting, [r.id for r in mine])}
            mine = [record for record in mine if record.waiting or record.id in matching]
        if claim := claims.resume(self, mine, user):
            return claim
        held = set(survey.held) - {record.id for record in survey.mine}
        window, rechecked = 1, False
        while True:
            free = keys.without(waiting, held.union(survey.skipped))
            offered = {self.key_of(report): report for report in free[:window]}
            if not offered:
                # The last resort: some of the claims that were left out may be stale.
                if rechecked or not (freed := self._free_stale(held, user)):
                    return None
                held, rechecked = held - freed, True
                continue
            outcome, records = claims.attempt(self, list(offered), user, survey.instant)
            if outcome == Outcome.HELD:
                ours = [record for record in records if record.queue == self.name]
                others = [record for record in records if record.queue != self.name]
                held.update(record.id for record in ours + claims.drop_stale(self, others))
                window = min(window * 8, 512)
            elif outcome == Outcome.OWN:
                claim = claims.resume(self, records, user)
            elif outcome != Outcome.FULL:
                key = records[0].id
                # One that was freed since the survey may have been decided, so it is read again.
                report = offered[key] if outcome == Outcome.NEW else self.find(key, user)
                claim = claims.begin(self, outcome, records[0], user, report)
            if claim:
                return claim

    def _next_after(self, key: str, let_go: Any, user: Any, filters: Any) -> Claim | None:
        # Skips go into Next's query, which a key that does not fit the column would break.
        if self._row(key).exists():
            let_go()
        return self._next(user, filters)

    def _free_stale(self, held: set[str], user: Any) -> set[str]:
        wanted = self.still_waiting({user: held}) if held else set()
        return wanted - {
            record.id for record in claims.drop_stale(self, self.store.read([*wanted])[1])
        }

    # Deciding

    @contextmanager
    def _locked(self, key: str) -> Iterator[Any]:
        """Yields the row, locked, or None if it is gone or this transaction sees an old copy."""
        row = self._row(key)
        with transaction.atomic(row.db, savepoint=False):
            locked = next(iter(row.select_for_update()), None)
            if locked is not None and transactions.may_read_old_rows(row.db):
                seen = row.first()
                locked = locked if seen and rows.snapshot(seen) == rows.snapshot(locked) else None
            yield locked

    @contextmanager
    def pinned(self, key: str, user: Any) -> Iterator[Any]:
        with self._locked(key) as row:
            yield None if row is None else self.find(key, user)

    def _snapshot(self, report: Any) -> Any:
        corrected = forms.corrected_fields(self.form_class)
        return rows.snapshot(report, corrected) if corrected or self.can_revert else None

    def _apply(self, event: ReviewEvent, report: Any, user: Any, form: Any, before: Any) -> None:
        key, corrected = event.report_id, forms.corrected_fields(self.form_class)
        if set(corrected).intersection(form.changed_data):
            form.save()
        self.decide(report, user, event.decision, form.cleaned_data)
        in_queue = Exists(self._among(self._waiting(user), [key]))
        row = next(iter(self._row(key).annotate(reviewlocks_in_queue=in_queue)), None)
        if row is not None and row.reviewlocks_in_queue and not self.choices[event.decision].stays:
            raise StillInQueue(
                f"{type(self).__name__}.decide() left report {key} in get_queryset(), so "
                f"{event.decision!r} was rolled back. Take the report out of the queue, or "
                "declare the Decision with stays=True."
            )
        if row is not None and before is not None:
            after = rows.snapshot(row, corrected)
            event.before = {name: old for name, old in before.items() if after[name] != old}
            event.after_hash = fingerprints.digest(after)
            event.save(update_fields=["before", "after_hash"])

    @contextmanager
    def reverting(self, event: ReviewEvent, user: Any) -> Iterator[Any]:
        corrected = forms.corrected_fields(self.form_class)
        with self._locked(event.report_id) as row:
            if (
                row is None
                or fingerprints.digest(rows.snapshot(row, corrected)) != event.after_hash
            ):
                yield None
                return
            # The queue saved the form's corrections, so it also takes them back.
            rows.restore(row, {k: v for k, v in (event.before or {}).items() if k in corrected})
            yield row


def as_datetime(when: date) -> datetime:
    """A date counts from its first moment."""
    if isinstance(when, datetime):
        return when
    start = datetime.combine(when, time.min)
    return timezone.make_aware(start) if timezone.is_aware(timezone.now()) else start
