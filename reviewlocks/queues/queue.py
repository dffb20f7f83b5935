"""Queue: every public call, for any source of reports.

A report's `key` is its primary key as text, the same for every spelling of it. Redis says who
holds a report, and the database says what has been decided.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from .. import events, forms, people
from ..events import Kind
from ..exceptions import AlreadyClaimed, CannotUndo
from ..models import ReviewEvent
from ..store import Outcome, Record, Survey
from ..values import Claim, Holder, as_timedelta, is_token, milliseconds, moment
from . import claims, holders, rounds
from .definition import Definition, Filters, by_name

LONGEST_SKIP = timedelta(days=366)
# An undo holds the report under this name, which no queue has, until the report is back in its
# queue. Under the queue's own name, the claim would look stale.
UNDOING, UNDOING_TIMEOUT = "(undo)", 60_000


class Queue(Definition):
    # Claiming

    def claim(self, pk: Any, user: Any) -> Claim:
        """Raises AlreadyClaimed, NotReviewable or TooManyClaims. Claiming again extends."""
        key = self.key_of(self.get_report(pk, user))
        while True:
            outcome, records = claims.attempt(self, [key], user)
            if outcome == Outcome.HELD:
                if claims.drop_stale(self, records):
                    raise AlreadyClaimed(self.as_holder(records[0]))
            elif outcome == Outcome.OWN and events.has_decided(records[0].token):
                claims.drop(self, records[0])  # its release failed
            elif outcome != Outcome.FULL:
                self.store.unskip(key, people.key(user), self.name)
                # Read again: it may have been decided and freed since the first read.
                if claim := claims.begin(self, outcome, records[0], user, self.find(key, user)):
                    return claim
                raise claims.not_reviewable(self, pk)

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
        raise claims.lost(pk)

    # Letting go

    def release(self, pk: Any, user: Any, token: str | None = None) -> bool:
        """Free the user's own lock. Returns whether there was one."""
        key = self.to_key(pk)
        if key is None or not (token is None or is_token(token)):
            return False
        if freed := self.store.release(key, people.key(user), token or ""):
            claims.record_event(self, Kind.RELEASED, user, *freed)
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
                claims.record_event(self, Kind.SKIP, user, *freed, comment=reason)

        return self._next_after(key, let_go, user, filters)

    def clear_skips(self, user: Any) -> None:
        self.store.clear_skips(people.key(user), self.name)

    def hand_over(self, pk: Any, user: Any, token: str, *, to: Any, note: str = "") -> Holder:
        """Move the claim to a colleague. `user` is its holder, or a lead who may free it.

        Raises ClaimLost, and ValidationError if `to` may not review the report.
        """
        note = forms.clean_reason(note)
        now, record = claims.require(self, pk, token)
        queue = by_name.get(record.queue)
        is_holder = record.user == people.key(user)
        if queue is None or not (is_holder or queue.lets_free(user)) or events.has_decided(token):
            raise claims.lost(pk)
        if is_holder:
            queue.check(user)
        if people.key(to) == record.user or not (queue.allows(to) and queue._share(record, to)):
            if not claims.drop_stale(self, [record]):  # the report has left the holder's queue too
                raise claims.lost(pk)
            text = _("%(name)s cannot take this report over.") % {"name": people.name(to)}
            raise ValidationError({"to": text})
        names = {"holder_name": people.name_of(record.user), "receiver_name": people.name(to)}
        # Recorded first, so that a database error cannot leave a handover with no record.
        with transaction.atomic(events.database()):
            claims.record_event(self, Kind.HANDED_OVER, user, now, record, comment=note, **names)
            timeout = milliseconds(queue.handover_timeout)
            if not (moved := self.store.hand_over(record.id, token, people.key(to), timeout)):
                raise claims.lost(pk)
        return self.as_holder(moved)

    def force_release(self, pk: Any, *, token: str, by: Any, reason: str) -> None:
        """Free exactly that claim, or raise ClaimLost. The caller checks `by`'s permission."""
        reason = forms.clean_reason(reason)
        if not by or not reason:
            raise ValidationError("A forced release needs `by` and a `reason`.")
        now, record = claims.require(self, pk, token)
        holder_name = people.name_of(record.user)
        # Recorded first, so that a database error cannot leave a release with no record.
        with transaction.atomic(events.database()):
            claims.record_event(
                self, Kind.FORCED, by, now, record, comment=reason, holder_name=holder_name
            )
            if not self.store.force_release(record.id, token):
                raise claims.lost(pk)

    # Deciding

    @contextmanager
    def guard(
        self, pk: Any, user: Any, token: str, *, fingerprint: str | None = None
    ) -> Iterator[Any]:
        """A transaction that yields the report, locked, in the queue and claimed by this token.

        It records nothing and keeps the claim. Raises ClaimLost, NotReviewable, and ReportChanged
        if `fingerprint` is out of date.
        """
        with rounds.guarded(self, pk, user, token, fingerprint) as (report, _record_event):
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
        with rounds.guarded(self, pk, user, token, fingerprint) as (report, record_decision):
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
            transaction.on_commit(partial(rounds.tidy, self, key, user, token), events.database())
        return event

    def undo(self, event: ReviewEvent | int, user: Any) -> Claim:
        """Take back the user's own decision, and give them the claim and their text again.

        Raises CannotUndo if it is too late, or if anybody has claimed, changed or decided the
        report since.
        """
        self.check(user)
        mine = events.current().filter(queue=self.name, kind=Kind.DECISION, user=user)
        decided = mine.filter(pk=event.pk if isinstance(event, ReviewEvent) else event).first()
        if decided is None or not self.can_revert:
            raise CannotUndo(_("That decision cannot be undone."))
        key, me = decided.report_id, people.key(user)
        if decided.undone:  # a repeated request gets the first one's claim
            holder = self.holder(key)
            if holder and holder.token == rounds.of_report(self, key)[-1].token:
                return self.claim(key, user)
            raise CannotUndo(_("That decision has already been undone."))
        if not self.may_undo(decided):
            raise CannotUndo(_("It is too late to undo that decision."))
        self.store.release(key, me, decided.token)  # in case its own release failed
        if claims.drop_stale(self, self.store.read([key])[1]):
            raise rounds.overtaken()
        outcome, (record, *_others) = self.store.claim([key], me, UNDOING, UNDOING_TIMEOUT)
        if outcome not in (Outcome.NEW, Outcome.JUST_FREED):
            raise rounds.overtaken()
        try:
            report = rounds.take_back(self, decided, user, record._replace(queue=self.name))
        except BaseException:
            claims.drop(self, record)
            raise
        outcome, records = self.store.claim([key], me, self.name, milliseconds(self.timeout))
        if outcome == Outcome.HELD:  # Redis lost the claim meanwhile
            raise AlreadyClaimed(self.as_holder(records[0]))
        self.store.unskip(key, me, self.name)
        return claims.as_claim(self, records[0], report)

    # Reading

    def get_report(self, pk: Any, user: Any) -> Any:
        """Raises PermissionDenied or NotReviewable."""
        self.check(user)
        key = self.to_key(pk)
        report = None if key is None else self.find(key, user)
        if report is None:
            raise claims.not_reviewable(self, pk)
        return report

    def history(self, pk: Any) -> list[ReviewEvent]:
        """The report's events in every queue on its model, oldest first."""
        key = self.to_key(pk)
        return [] if key is None else events.of_report(self.store.label, self.family(), key)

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
        return claims.as_holder(self, record)

    # The steps that differ with the source of the reports

    @abstractmethod
    def _next(self, user: Any, filters: dict[str, Any]) -> Claim | None: ...

    @abstractmethod
    def _next_after(self, key: str, let_go: Any, user: Any, filters: Any) -> Claim | None:
        """`_next` past a skipped report, calling `let_go` at the right moment."""

    def _snapshot(self, report: Any) -> Any:
        """Whatever `_apply` needs to know of the report before the form touches it."""
        return None

    @abstractmethod
    def _apply(self, event: ReviewEvent, report: Any, user: Any, form: Any, before: Any) -> None:
        """Call `decide`."""

    def _share(self, record: Record, to: Any) -> bool:
        """Make a held report ready for another user. False if it is not theirs to review."""
        return self.find(record.id, to) is not None
