"""Deciding: the half of a queue that turns a claim into exactly one decision."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import DatabaseError, IntegrityError, transaction
from django.utils import translation
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from . import decisions, drafts, events
from .claims import Claim
from .decisions import Decision
from .exceptions import LockStoreUnavailable, ReportChanged
from .holding import MAX_REASON, Holding
from .models import ReviewEvent
from .store import Record


class Queue(Holding):
    """What ModelQueue and RemoteQueue share."""

    title: Any = ""
    fields: Sequence[str] = ()
    decisions: Any = ("approve", "reject")
    form_class: type[forms.Form] = forms.Form
    template_name = "reviewlocks/review.html"

    def decide(self, report: Any, user: Any, decision: str, data: dict[str, Any]) -> None:
        """Apply the decision. Runs in the guarded transaction; may raise ValidationError."""
        raise NotImplementedError(f"{type(self).__name__} needs a decide() method.")

    @abstractmethod
    def content(self, report: Any) -> dict[str, Any]:
        """The value of each of `fields`, by name."""

    @abstractmethod
    def describe(self, report: Any) -> list[tuple[Any, Any]]:
        """The label and value of each field that the reviewer is shown."""

    @abstractmethod
    def _pinned(self, key: str, user: Any) -> AbstractContextManager[Any]:
        """A transaction that excludes other decisions. Yields what `find` would."""

    def heading(self, report: Any) -> str:
        return str(report)

    def get_title(self) -> Any:
        return self.title or self.name.replace("-", " ").replace("_", " ").capitalize()

    @cached_property
    def choices(self) -> dict[str, Decision]:
        return decisions.normalise(self.decisions)

    def decision_label(self, name: str) -> Any:
        return self.choices[name].label if name in self.choices else name

    def fingerprint(self, report: Any) -> str:
        """Changes when the content shown does. Extend it if your template shows more."""
        with translation.override(None):
            shown = [self.heading(report), *(str(value) for _, value in self.describe(report))]
        return salted_hmac("reviewlocks", repr(shown), algorithm="sha256").hexdigest()

    def get_form(self, data: Mapping[str, Any] | None = None) -> forms.Form:
        form = self.form_class(data, use_required_attribute=False)
        form.fields.setdefault("comment", decisions.comment_field())
        return form

    def validate(self, decision: str, data: Mapping[str, Any] | None) -> dict[str, Any]:
        if decision not in self.choices:
            raise ValidationError(
                _("Choose one of: %(names)s."), "decision", {"names": ", ".join(self.choices)}
            )
        # The form's own clean() may depend on the decision.
        data = data.copy() if isinstance(data, dict) else dict(data or {})
        data["decision"] = decision
        form = self.get_form(data)
        form.is_valid()
        if self.choices[decision].needs_comment and not form.cleaned_data.get("comment", True):
            form.add_error("comment", ValidationError(_("Say why in a comment."), "required"))
        if form.errors:
            raise ValidationError(form.errors.as_data())
        return form.cleaned_data

    @contextmanager
    def guard(self, pk: Any, user: Any, token: str) -> Iterator[Any]:
        """A transaction that yields the report, locked, in the queue and claimed by this token.

        It records nothing and keeps the claim. Raises ClaimLost or NotReviewable.
        """
        with self._guarded(pk, user, token) as (report, _record, _now):
            yield report

    def submit(
        self,
        pk: Any,
        user: Any,
        token: str,
        decision: str,
        data: Mapping[str, Any] | None = None,
        *,
        fingerprint: str | None = None,
    ) -> ReviewEvent:
        """Decide, record it and, after the commit, release.

        Raises ValidationError, what `guard` does, and ReportChanged if `fingerprint` is stale.
        """
        self.check(user)
        cleaned = self.validate(decision, data)
        with self._guarded(pk, user, token) as (report, record, now):
            if fingerprint is not None and fingerprint != self.fingerprint(report):
                raise ReportChanged(f"Report {pk} has changed since it was shown.")
            details = {
                "decision": decision,
                "comment": cleaned.get("comment") or "",
                "decision_key": self._decision_key(report, record),
            }
            try:
                event = events.record(events.Kind.DECISION, self.name, record, now, user, **details)
            except IntegrityError as error:
                raise self._lost(pk) from error
            self._decide(report, user, decision, cleaned, record)
            transaction.on_commit(partial(self._tidy, record, user), events.database())
        return event

    def skip(self, pk: Any, user: Any, reason: str = "") -> Claim | None:
        """`claim_next` past this report, with a record of the skip if the user held it."""
        self.check(user)
        key = self.to_key(pk)
        now, records = self.store.read([] if key is None else [key])
        claim = self.claim_next(user, previous=pk)
        for record in records:
            if record.user == str(user.pk):
                reason = reason.replace("\0", "").strip()[:MAX_REASON]
                events.record(events.Kind.SKIP, self.name, record, now, user, comment=reason)
        return claim

    @contextmanager
    def _guarded(self, pk: Any, user: Any, token: str) -> Iterator[tuple[Any, Record, int]]:
        self.check(user)
        key = self.to_key(pk)
        if key is None:
            raise self._not_reviewable(pk)
        with transaction.atomic(events.database()), self._pinned(key, user) as report:
            now, record = self._require_claim(pk, user, token)
            if events.has_decided(token):
                raise self._lost(pk)
            if report is None:
                self._drop(record)
                raise self._not_reviewable(pk)
            yield report, record, now

    def _decision_key(self, report: Any, record: Record) -> str:
        return record.token

    def _decide(
        self, report: Any, user: Any, decision: str, data: dict[str, Any], record: Record
    ) -> None:
        self.decide(report, user, decision, data)

    def _tidy(self, record: Record, user: Any) -> None:
        # The decision stands whatever happens here; a claim left behind is dropped when noticed.
        try:
            drafts.delete(self.name, record.id, user)
            self._discard(record, user)
            self.clear_skips(user)
        except (LockStoreUnavailable, DatabaseError) as error:
            events.log(self.name, record, f"not tidied ({type(error).__name__})", logging.WARNING)
