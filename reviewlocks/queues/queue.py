"""Queue: every public call, for any source of reports.

A report's `key` is its primary key as text, the same for every spelling of it. Redis says who
holds a report, and the database says what has been decided.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import DatabaseError, IntegrityError, OperationalError, transaction
from django.forms import BaseForm, Form
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from .. import display, drafts, events, forms, people
from ..events import Kind
from ..exceptions import (
    AlreadyClaimed,
    CannotUndo,
    ClaimLost,
    LockStoreUnavailable,
    NotReviewable,
    ReportChanged,
    TooManyClaims,
)
from ..models import ReviewEvent
from ..store import Outcome, Record, Store, Survey
from ..values import (
    Claim,
    Decision,
    Duration,
    Holder,
    NothingFree,
    as_timedelta,
    decisions_by_name,
    is_token,
    milliseconds,
    moment,
)
from . import fingerprints, holders, transactions

Filters = Mapping[str, Any] | None

LONGEST_SKIP = timedelta(days=366)
# An undo holds the report under this name, which no queue has, until the report is back in its
# queue. Under the queue's own name, the claim would look stale.
UNDOING, UNDOING_TIMEOUT = "(undo)", 60_000

by_name: dict[str, "Queue"] = {}  # filled by registry.register()


class Queue(ABC):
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

    # Claiming

    def claim(self, pk: Any, user: Any) -> Claim:
        """Raises AlreadyClaimed, NotReviewable or TooManyClaims. Claiming again extends."""
        key = self.key_of(self.get_report(pk, user))
        while True:
            outcome, records = self._try_claim([key], user)
            if outcome == Outcome.HELD:
                if self._drop_stale(records):
                    raise AlreadyClaimed(self.as_holder(records[0]))
            elif outcome == Outcome.OWN and events.has_decided(records[0].token):
                self._drop(records[0])  # its release failed
            elif outcome != Outcome.FULL:
                self.store.unskip(key, people.key(user), self.name)
                # Read again: it may have been decided and freed since the first read.
                if claim := self._open(outcome, records[0], user, self.find(key, user)):
                    return claim
                raise self._not_reviewable(pk)

    def claim_next(self, user: Any, previous: Any = None, filters: Filters = None) -> Claim | None:
        """Skip `previous`. Return the user's claim in this queue, else claim the first free report.

        A report that was handed to the user comes first. Raises TooManyClaims, and
        ValidationError for bad `filters`.
        """
        if previous is not None:
            previous = previous.report_id if isinstance(previous, Holder) else previous
            return self.skip(previous, user, filters=filters)
        self.check(user)
        return self._next(user, self.clean_filters(filters))

    def renew(self, pk: Any, user: Any, token: str) -> datetime:
        """Extend the claim and return its new expiry. Raises ClaimLost; never revives a lock."""
        self.check(user)
        key = self.to_key(pk)
        if key is not None and is_token(token):
            expires = self.store.renew(key, people.key(user), token, milliseconds(self.timeout))
            if expires:
                return moment(expires)
        raise self._lost(pk)

    # Letting go

    def release(self, pk: Any, user: Any, token: str | None = None) -> bool:
        """Free the user's own lock. Returns whether there was one."""
        key = self.to_key(pk)
        if key is None or not (token is None or is_token(token)):
            return False
        if freed := self.store.release(key, people.key(user), token or ""):
            self._record(Kind.RELEASED, user, *freed)
        return bool(freed)

    def skip(
        self,
        pk: Any,
        user: Any,
        reason: str = "",
        until: datetime | None = None,
        *,
        filters: Filters = None,
    ) -> Claim | None:
        """Free the report, keep it from this user's Next, and return what Next now gives.

        The skip lasts until `until`, or else for `timeout`. Raises what `claim_next` does.
        """
        self.check(user)
        reason, filters = forms.clean_reason(reason), self.clean_filters(filters)
        length = as_timedelta(self.timeout)
        if until is not None:
            length = timedelta(seconds=until.timestamp() - timezone.now().timestamp())
            if not timedelta(milliseconds=1) <= length <= LONGEST_SKIP:
                raise ValidationError({"until": _("Give a time within the next 366 days.")})
        key = self.to_key(pk)
        if key is None:
            return self._next(user, filters)

        def let_go() -> None:
            self.store.skip(key, people.key(user), self.name, milliseconds(length))
            if freed := self.store.release(key, people.key(user)):
                self._record(Kind.SKIP, user, *freed, comment=reason)

        return self._next_after(key, let_go, user, filters)

    def clear_skips(self, user: Any) -> None:
        self.store.clear_skips(people.key(user), self.name)

    def hand_over(self, pk: Any, user: Any, token: str, *, to: Any, note: str = "") -> Holder:
        """Move the claim to a colleague. `user` is its holder, or a lead who may free it.

        Raises ClaimLost, and ValidationError if `to` may not review the report.
        """
        note = forms.clean_reason(note)
        now, record = self._require_claim(pk, token)
        queue = by_name.get(record.queue)
        is_holder = record.user == people.key(user)
        if queue is None or not (is_holder or queue.lets_free(user)) or events.has_decided(token):
            raise self._lost(pk)
        if is_holder:
            queue.check(user)
        if people.key(to) == record.user or not (queue.allows(to) and queue._share(record, to)):
            text = _("%(name)s cannot take this report over.") % {"name": people.name(to)}
            raise ValidationError({"to": text})
        names = {"holder_name": people.name_of(record.user), "receiver_name": people.name(to)}
        # Recorded first, so that a database error cannot leave a handover with no record.
        with transaction.atomic(events.database()):
            self._record(Kind.HANDED_OVER, user, now, record, comment=note, **names)
            timeout = milliseconds(queue.handover_timeout)
            if not (moved := self.store.hand_over(record.id, token, people.key(to), timeout)):
                raise self._lost(pk)
        return self.as_holder(moved)

    def force_release(self, pk: Any, *, token: str, by: Any, reason: str) -> None:
        """Free exactly that claim, or raise ClaimLost. The caller checks `by`'s permission."""
        reason = forms.clean_reason(reason)
        if not by or not reason:
            raise ValidationError("A forced release needs `by` and a `reason`.")
        now, record = self._require_claim(pk, token)
        holder_name = people.name_of(record.user)
        # Recorded first, so that a database error cannot leave a release with no record.
        with transaction.atomic(events.database()):
            self._record(Kind.FORCED, by, now, record, comment=reason, holder_name=holder_name)
            if not self.store.force_release(record.id, token):
                raise self._lost(pk)

    # Deciding

    @contextmanager
    def guard(
        self, pk: Any, user: Any, token: str, *, fingerprint: str | None = None
    ) -> Iterator[Any]:
        """A transaction that yields the report, locked, in the queue and claimed by this token.

        It records nothing and keeps the claim. Raises ClaimLost, NotReviewable, and ReportChanged
        if `fingerprint` is out of date.
        """
        with self._guarded(pk, user, token, fingerprint) as (report, _record_event):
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

        Raises ValidationError, StillInQueue, and what `guard` does.
        """
        self.check(user)
        if decision not in self.choices:
            names = {"names": ", ".join(self.choices)}
            raise ValidationError(_("Choose one of: %(names)s."), "decision", names)
        with self._guarded(pk, user, token, fingerprint) as (report, record_decision):
            key, before = self.key_of(report), self._snapshot(report)
            form = self.get_form(data or {}, report, user)
            forms.validate(form, self.choices[decision])
            # Recorded first: the unique key stops a rival before its `decide` runs.
            event = record_decision(
                decision=decision,
                comment=form.cleaned_data.get("comment") or "",
                data=forms.recorded_data(form),
            )
            self._apply(event, report, user, form, before)
            transaction.on_commit(partial(self._tidy, key, user, token), events.database())
        return event

    def undo(self, event: ReviewEvent | int, user: Any) -> Claim:
        """Take back the user's own decision, and give them the claim and their text again.

        Raises CannotUndo if it is too late, or if anybody has claimed, changed or decided the
        report since.
        """
        self.check(user)
        mine = events.current().filter(queue=self.name, kind=Kind.DECISION, user=user)
        decided = mine.filter(pk=getattr(event, "pk", event)).first()
        if decided is None or not self.can_revert:
            raise CannotUndo(_("That decision cannot be undone."))
        key, me = decided.report_id, people.key(user)
        if decided.undone:  # a repeated request gets the first one's claim
            holder = self.holder(key)
            if holder and holder.token == self._rounds(key)[-1].token:
                return self.claim(key, user)
            raise CannotUndo(_("That decision has already been undone."))
        if not self.may_undo(decided):
            raise CannotUndo(_("It is too late to undo that decision."))
        self.store.release(key, me, decided.token)  # in case its own release failed
        if self._drop_stale(self.store.read([key])[1]):
            raise self._overtaken()
        outcome, (record, *_others) = self.store.claim([key], me, UNDOING, UNDOING_TIMEOUT)
        if outcome not in (Outcome.NEW, Outcome.JUST_FREED):
            raise self._overtaken()
        try:
            report = self._take_back(decided, user, record._replace(queue=self.name))
        except BaseException:
            self._drop(record)
            raise
        outcome, records = self.store.claim([key], me, self.name, milliseconds(self.timeout))
        if outcome == Outcome.HELD:  # Redis lost the claim meanwhile
            raise AlreadyClaimed(self.as_holder(records[0]))
        self.store.unskip(key, me, self.name)
        return self._as_claim(records[0], report)

    # Reading

    def get_report(self, pk: Any, user: Any) -> Any:
        """Raises PermissionDenied or NotReviewable."""
        self.check(user)
        key = self.to_key(pk)
        report = None if key is None else self.find(key, user)
        if report is None:
            raise self._not_reviewable(pk)
        return report

    def history(self, pk: Any) -> list[ReviewEvent]:
        """The report's events in every queue on its model, oldest first."""
        key = self.to_key(pk)
        return [] if key is None else events.of_report(self.store.label, self._family(), key)

    def who_holds(self, keys: Sequence[str] | None = None) -> dict[str, holders.Held]:
        """The live claims on these reports, or on all of the model's, by key."""
        now, records = self.store.read(keys)
        return holders.live(records, now, by_name)

    def holder(self, pk: Any) -> Holder | None:
        key = self.to_key(pk)
        held = None if key is None else self.who_holds([key]).get(key)
        return None if held is None else self.as_holder(held.record)

    def is_locked_by_other(self, pk: Any, user: Any) -> bool:
        holder = self.holder(pk)
        return holder is not None and str(holder.user_id) != people.key(user)

    def ids_locked_by_others(self, user: Any) -> set[Any]:
        return {self.to_pk(key) for key, held in self.who_holds().items() if held.user != user}

    def survey(self, user: Any) -> Survey:
        return self.store.survey(people.key(user), self.name)

    def held_reports(self, user: Any) -> list[tuple[Record, Any]]:
        """The user's claims in this queue, each with its report."""
        mine = [record for record in self.survey(user).mine if record.queue == self.name]
        reports = self.find_all([record.id for record in mine], user)
        return [(record, reports[record.id]) for record in mine if record.id in reports]

    def as_holder(self, record: Record) -> Holder:
        return Holder(**self._public(record))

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
        return getattr(self.revert, "__func__", None) is not Queue.revert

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
    def _next(self, user: Any, filters: dict[str, Any]) -> Claim | None: ...

    @abstractmethod
    def _next_after(self, key: str, let_go: Any, user: Any, filters: Any) -> Claim | None:
        """`_next` past a skipped report, calling `let_go` at the right moment."""

    @abstractmethod
    def _pinned(self, key: str, user: Any) -> AbstractContextManager[Any]:
        """A transaction that excludes other changes to the report. Yields what `find` would."""

    def _snapshot(self, report: Any) -> Any:
        """Whatever `_apply` needs to know of the report before the form touches it."""
        return None

    @abstractmethod
    def _apply(self, event: ReviewEvent, report: Any, user: Any, form: Any, before: Any) -> None:
        """Call `decide`."""

    @abstractmethod
    def _reverting(self, event: ReviewEvent, user: Any) -> AbstractContextManager[Any]:
        """A transaction that yields the report for `revert`, or None if it has changed since."""

    def _share(self, record: Record, to: Any) -> bool:
        """Make a held report ready for another user. False if it is not theirs to review."""
        return self.find(record.id, to) is not None

    def _forget(self, key: str, user: Any) -> None:  # noqa: B027
        """The user has decided the report."""

    # The steps that the calls above share

    def _try_claim(
        self, keys: Sequence[str], user: Any, surveyed: int = 0, leaving: str = ""
    ) -> tuple[Outcome, list[Record]]:
        """FULL comes back only if stale claims have since made room."""
        limits = (milliseconds(self.timeout), self.max_held or 0, surveyed, leaving)
        outcome, records = self.store.claim(keys, people.key(user), self.name, *limits)
        if outcome == Outcome.FULL and len(self._drop_stale(records)) == len(records):
            raise TooManyClaims(f"One user may hold {self.max_held} reports at a time.")
        return outcome, records

    def _open(self, outcome: Outcome, record: Record, user: Any, report: Any) -> Claim | None:
        """Turn what Redis granted into a Claim, or give it back if the report has left."""
        if report is None:
            self._drop(record)
            return None
        if outcome != Outcome.OWN:
            try:
                self._record(Kind.OPENED, user, None, record)
            except DatabaseError:
                self._drop(record)
                raise
        return self._as_claim(record, report)

    def _resume(self, mine: Sequence[Record], user: Any) -> Claim | None:
        """One of the user's claims in this queue, extended: handovers first, then the oldest."""
        for record in sorted(mine, key=lambda record: (not record.waiting, record.since)):
            if record.queue != self.name:
                continue
            if events.has_decided(record.token):
                self._drop(record)
                continue
            timeout = milliseconds(self.timeout)
            outcome, records = self.store.claim([record.id], record.user, self.name, timeout)
            if outcome != Outcome.HELD and (
                claim := self._open(outcome, records[0], user, self.find(record.id, user))
            ):
                return claim
        return None

    @contextmanager
    def _guarded(self, pk: Any, user: Any, token: str, fingerprint: str | None) -> Iterator[Any]:
        """Yields the report, and a function that records its decision."""
        self.check(user)
        key = self.to_key(pk)
        if key is None:
            raise self._not_reviewable(pk)
        try:
            with transaction.atomic(events.database()):
                # Read before the report, so that a decision which this misses collides with ours.
                rounds = self._rounds(key)
                with self._pinned(key, user) as report:
                    now, record = self._require_claim(key, token)
                    used = any(e.token == token and e.kind == Kind.DECISION for e in rounds)
                    if used or record.user != people.key(user):
                        raise self._lost(pk)
                    if report is None:
                        self._drop(record)
                        raise self._not_reviewable(pk)
                    if fingerprint is not None and fingerprint != self.fingerprint(report):
                        changed = self.changed_fields(report, fingerprint)
                        where = f" ({', '.join(changed)})" if changed else ""
                        text = f"Report {pk} has changed since it was shown{where}."
                        raise ReportChanged(text, changed)
                    record = record._replace(queue=self.name)
                    yield report, partial(self._end_round, Kind.DECISION, user, now, record, rounds)
        except OperationalError as error:
            if not transactions.lost_a_race(error):
                raise
            if transaction.get_autocommit(events.database()) and self.find(key, user) is None:
                raise self._not_reviewable(pk) from error
            text = f"Another transaction got in first, so nothing was saved for report {pk}."
            raise ReportChanged(text) from error

    def _take_back(self, event: ReviewEvent, user: Any, record: Record) -> Any:
        """The transaction of an undo. Returns the report, which is in the queue again."""
        key = event.report_id
        try:
            with transaction.atomic(events.database()):
                story = self.history(key)
                since = [each for each in story if each.pk > event.pk]
                with self._reverting(event, user) as report:
                    if since or report is None:
                        raise self._overtaken()
                    self._end_round(Kind.UNDONE, user, None, record, story, decision=event.decision)
                    events.current().filter(pk=event.pk).update(undone=True)
                    self.revert(report, user, event)
                    if (report := self._reopened(event, user)) is None:
                        raise CannotUndo(_("The report did not come back into your queue."))
                    form = self.get_form(None, report, user)
                    typed = forms.as_draft(form, {**(event.data or {}), "comment": event.comment})
                    about = drafts.topic(self.fingerprint(report), story[:-1])
                    if event.comment or event.data:
                        drafts.save(self.name, key, user, typed, about)
        except (ClaimLost, OperationalError) as error:
            if isinstance(error, ClaimLost) or transactions.lost_a_race(error):
                raise self._overtaken() from error
            raise
        return report

    def _reopened(self, event: ReviewEvent, user: Any) -> Any:
        return self.find(event.report_id, user)

    def _rounds(self, key: str) -> list[ReviewEvent]:
        """The report's decisions and undos, oldest first."""
        return events.of_report(self.store.label, self._family(), key, [Kind.DECISION, Kind.UNDONE])

    def _end_round(
        self, kind: str, user: Any, now: int | None, record: Record, seen: Any, **details: Any
    ) -> ReviewEvent:
        """Record a decision or an undo, unless another has come after the events `seen`."""
        last = [each.pk for each in seen if each.kind in (Kind.DECISION, Kind.UNDONE)][-1:]
        unique = sha256(json.dumps([self.store.label, record.id, last]).encode()).hexdigest()
        try:
            return self._record(kind, user, now, record, decision_key=unique, **details)
        except IntegrityError as error:
            raise self._lost(record.id) from error

    def _record(
        self, kind: str, by: Any, now: int | None, record: Record, **details: Any
    ) -> ReviewEvent:
        return events.record(
            kind,
            by,
            record.user,
            queue=record.queue,
            subject=self.store.label,
            report_id=record.id,
            token=record.token,
            seconds_held=None if now is None else (now - record.since) / 1000,
            **details,
        )

    def _tidy(self, key: str, user: Any, token: str) -> None:
        # The decision stands whatever happens here; a claim left behind is dropped when noticed.
        try:
            drafts.delete(self.name, key, user)
            self.store.release(key, people.key(user), token)
            self._forget(key, user)
        except (LockStoreUnavailable, DatabaseError) as error:
            text = "queue=%s report=%r: not tidied (%s)"
            events.logger.warning(text, self.name, key, type(error).__name__)

    def _require_claim(self, pk: Any, token: str) -> tuple[int, Record]:
        key = self.to_key(pk)
        now, records = self.store.read([] if key is None else [key])
        if not records or records[0].token != token:
            raise self._lost(pk)
        return now, records[0]

    def _drop_stale(self, records: Sequence[Record]) -> list[Record]:
        """Free the claims whose holders may no longer review them, and return the rest."""
        live = holders.live(records, 0, by_name, thorough=True)
        for record in records:
            if record.id not in live:
                self._drop(record)
        return [held.record for held in live.values()]

    def _drop(self, record: Record) -> None:
        self.store.release(record.id, record.user, record.token)

    def _family(self) -> list[str]:
        """The queues that share this one's locks."""
        return [name for name, queue in by_name.items() if queue.store.label == self.store.label]

    def _fingerprinted(self, report: Any) -> dict[str, Any]:
        names = (*self.shown_fields(report), *forms.corrected_fields(self.form_class))
        with translation.override(None), timezone.override(UTC):
            parts: dict[str, Any] = {"": str(self.heading(report))}
            for name in names:
                if name not in self.volatile_fields:
                    render = getattr(self, f"render_{name}", lambda report: None)
                    parts[name] = [display.plain(self.value(report, name)), str(render(report))]
        return parts

    def _public(self, record: Record) -> dict[str, Any]:
        return {
            "report_id": self.to_pk(record.id),
            "user_id": people.pk(record.user),
            "token": record.token,
            "queue": record.queue,
            "claimed_at": moment(record.since),
            "expires_at": moment(record.expires),
        }

    def _as_claim(self, record: Record, report: Any) -> Claim:
        return Claim(**self._public(record), report=report)

    def _lost(self, pk: Any) -> ClaimLost:
        return ClaimLost(f"The claim on report {pk} has ended or is somebody else's.")

    def _overtaken(self) -> CannotUndo:
        return CannotUndo(_("Somebody has claimed, changed or decided the report since."))

    def _not_reviewable(self, pk: Any) -> NotReviewable:
        return NotReviewable(f"Report {pk} is not in this user's {self.name} queue.")
