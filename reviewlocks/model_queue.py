"""A queue of a model's rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from django.contrib.auth import get_permission_codename
from django.db import connections, router, transaction
from django.db.models import Model, QuerySet
from django.utils.text import capfirst

from . import content, fetching, keys
from .base import Queue
from .claims import Claim
from .store import Store


class ModelQueue(Queue):
    model: type[Model]
    ordering: Sequence[Any] = ()
    list_fields: Sequence[str] | None = None  # default: the first short ones of `fields`
    search_fields: Sequence[str] | None = None  # default: the text ones of `fields`
    waiting_since: str | None = None  # default: the first date or time in the ordering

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

    def get_title(self) -> Any:
        return self.title or capfirst(self.model._meta.verbose_name_plural)

    def content(self, report: Any) -> dict[str, Any]:
        return {name: content.value(report, name) for name in self.fields}

    def describe(self, report: Any) -> list[tuple[Any, Any]]:
        return [(content.label(self.model, f), value) for f, value in self.content(report).items()]

    def with_related(self, rows: QuerySet, names: Sequence[str]) -> QuerySet:
        """So that showing these fields takes no query per row."""
        related = content.relations(self.model, names)
        # select_related() cannot follow a foreign key that the host has deferred.
        return (
            rows.select_related(*related)
            if related and not rows.query.deferred_loading[0]
            else rows
        )

    @cached_property
    def store(self) -> Store:
        meta: Any = self.model._meta
        return Store(meta.concrete_model._meta.label_lower)

    def to_key(self, pk: Any) -> str | None:
        return keys.to_key(self.model._meta.pk, pk)

    def to_pk(self, key: str) -> Any:
        return keys.to_pk(self.model._meta.pk, key)

    def key_of(self, report: Any) -> str:
        key = self.to_key(report.pk)
        if key is None:
            raise ValueError(f"A report's primary key may have up to {keys.MAX_KEY} characters.")
        return key

    def reports(self, user: Any) -> QuerySet:
        """The user's queue in order, read where it is written: a replica may be behind."""
        rows = self._unordered(user)
        return rows.order_by(*self._ordering(rows))

    def _ordering(self, rows: QuerySet) -> tuple[Any, ...]:
        return (*(self.ordering or rows.query.order_by or self.model._meta.ordering or ()), "pk")

    def _unordered(self, user: Any) -> QuerySet:
        return self.get_queryset(user).using(router.db_for_write(self.model))

    def find(self, key: str, user: Any) -> Any:
        found = fetching.first(self._unordered(user).filter(pk=self.to_pk(key)), (), 1)
        return found[0] if found else None

    def still_waiting(self, keys: Collection[str], user: Any) -> set[str]:
        rows = self._unordered(user).filter(pk__in=[self.to_pk(key) for key in keys]).order_by()
        return {str(self.to_key(pk)) for pk in rows.values_list("pk", flat=True)}

    def claim_next(self, user: Any, previous: Any = None) -> Claim | None:
        self.check(user)
        survey = self.survey(user, self._previous_key(previous))
        if claim := self._resume(survey.mine, user):
            return claim
        left_out = {*survey.held, *survey.skipped} - {record.id for record in survey.mine}
        window, rechecked = 1, False
        while True:
            rows = keys.without(self._unordered(user), left_out)
            reports = fetching.first(rows, self._ordering(rows), window)
            offered = {self.key_of(report): report for report in reports}
            if not offered:
                freed = set() if rechecked else self._drop_stale(left_out, user)
                if not freed.difference(survey.skipped):
                    return None
                left_out -= freed.difference(survey.skipped)
                rechecked = True
                continue
            result, records = self._try_claim(list(offered), user, survey.instant)
            if result == "new":
                return self._as_claim(records[0], offered[records[0].id])
            if result == "just freed":  # perhaps by a decision that the query did not see
                claim = self._confirm(records[0], user)
            elif result == "own":
                claim = self._resume(records, user)
            elif result == "held":
                ours = [record for record in records if record.queue == self.name]
                others = self.live([record for record in records if record.queue != self.name])
                left_out.update(record.id for record in ours + others)
                window = min(window * 8, 512)
            if claim:
                return claim

    def _previous_key(self, previous: Any) -> str | None:
        # Skips go into Next's query, which a key that does not fit the column would break.
        if (key := super()._previous_key(previous)) is None:
            return None
        rows = self.model._base_manager.using(router.db_for_write(self.model))
        return key if rows.filter(pk=self.to_pk(key)).exists() else None

    def _drop_stale(self, held: set[str], user: Any) -> set[str]:
        """The last resort: reports that are in this user's queue, and no longer their holder's."""
        freed = set()
        for record in self.store.read(list(self.still_waiting(held, user)))[1] if held else ():
            if not self.live([record]):
                freed.add(record.id)
        return freed

    def why_nothing_is_free(self, user: Any) -> str | None:
        """ "done", "held" (by others) or "skipped" (by this user); None if Next would succeed."""
        survey = self.survey(user)
        held = {self.to_key(pk) for pk in self.ids_locked_by_others(user)} - {None}
        rows = self._unordered(user)
        free = keys.without(rows, held)  # type: ignore[arg-type]
        if keys.without(free, set(survey.skipped) - {r.id for r in survey.mine}).exists():
            return None
        return "skipped" if free.exists() else "held" if rows.exists() else "done"

    @contextmanager
    def _pinned(self, key: str, user: Any) -> Iterator[Any]:
        using = router.db_for_write(self.model)
        # By key alone: a host's queryset may have a join or distinct() that cannot be locked.
        row = self.model._base_manager.using(using).filter(pk=self.to_pk(key)).order_by()
        with transaction.atomic(using, savepoint=False):
            locked = list(row.select_for_update().values_list())
            # Under MySQL's REPEATABLE READ only a locking read is current.
            snapshot = getattr(connections[using], "isolation_level", "") in (
                None,
                "repeatable read",
            )
            outdated = connections[using].vendor == "mysql" and snapshot
            yield None if outdated and list(row.values_list()) != locked else self.find(key, user)
