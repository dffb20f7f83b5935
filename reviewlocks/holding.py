"""Who holds what: the half of a queue that claims, renews and frees."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from . import events, people, registry
from .claims import Claim, Holder, moment
from .exceptions import AlreadyClaimed, ClaimLost, NotReviewable, TooManyClaims
from .store import Record, Store, Survey

MAX_REASON = 1000


class Holding(ABC):
    """A report's `key` is its primary key as text, the same for every spelling of it."""

    permission: str | None = None
    timeout: float | timedelta = 3600
    max_held: int | None = 5
    sees_reports_leave = True

    def __init__(self, name: str) -> None:
        self.name = name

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
    def find(self, key: str, user: Any) -> Any:
        """The report, or None unless it is in this user's queue."""

    @abstractmethod
    def still_waiting(self, keys: Collection[str], user: Any) -> set[str]:
        """Those of these reports that are in this user's queue."""

    @abstractmethod
    def claim_next(self, user: Any, previous: Any = None) -> Claim | None:
        """Release and skip `previous`. Return the user's claim here, else claim the first free."""

    def allows(self, user: Any) -> bool:
        return bool(self.permission and user.is_active and user.has_perm(self.permission))

    def check(self, user: Any) -> None:
        if not self.allows(user):
            raise PermissionDenied(f"The queue {self.name} needs the permission {self.permission}.")

    def get_report(self, pk: Any, user: Any) -> Any:
        """Raises PermissionDenied or NotReviewable."""
        self.check(user)
        key = self.to_key(pk)
        report = None if key is None else self.find(key, user)
        if report is None:
            raise self._not_reviewable(pk)
        return report

    def claim(self, pk: Any, user: Any) -> Claim:
        """Raises AlreadyClaimed, NotReviewable or TooManyClaims. Claiming again extends."""
        key = self.key_of(self.get_report(pk, user))
        while True:
            result, records = self._try_claim([key], user)
            if result == "held":
                if self.live(records):
                    raise AlreadyClaimed(self.as_holder(records[0]))
            elif result == "own" and events.has_decided(records[0].token):
                self._drop(records[0])  # its release failed
            elif result != "full":
                # Read again: it may have been decided and freed since the first read.
                if claim := self._confirm(records[0], user):
                    return claim
                raise self._not_reviewable(pk)

    def renew(self, pk: Any, user: Any, token: str) -> datetime:
        """Extend the claim and return its new expiry. Raises ClaimLost; never revives a lock."""
        self.check(user)
        key = self.to_key(pk)
        if key is not None and is_token(token):
            expires = self.store.renew(key, people.key(user), token, self.timeout_ms)
            if expires:
                return moment(expires)
        raise self._lost(pk)

    def release(self, pk: Any, user: Any, token: str | None = None) -> bool:
        """Free the user's own lock. Returns whether there was one."""
        key = self.to_key(pk)
        if key is None or not (token is None or is_token(token)):
            return False
        return self.store.release(key, people.key(user), token or "")

    def clear_skips(self, user: Any) -> None:
        self.store.clear_skips(people.key(user), self.name)

    def holder(self, pk: Any) -> Holder | None:
        key = self.to_key(pk)
        records = [] if key is None else self.live(self.store.read([key])[1])
        return self.as_holder(records[0]) if records else None

    def is_locked_by_other(self, pk: Any, user: Any) -> bool:
        holder = self.holder(pk)
        return holder is not None and str(holder.user_id) != people.key(user)

    def ids_locked_by_others(self, user: Any) -> set[Any]:
        others = [record for record in self.store.read()[1] if record.user != people.key(user)]
        return {self.to_pk(record.id) for record in self.live(others)}

    def force_release(self, pk: Any, *, token: str, by: Any, reason: str) -> None:
        """Free exactly that claim, or raise ClaimLost. The caller checks `by`'s permission."""
        reason = reason.strip()
        if not by or not reason or len(reason) > MAX_REASON or "\0" in reason:
            raise ValidationError(
                f"A forced release needs `by`, and a `reason` of up to {MAX_REASON} characters."
            )
        now, record = self._require_claim(pk, None, token)
        # Recorded first, so that a database error cannot leave a release with no record.
        with transaction.atomic(events.database()):
            details = {"holder_name": people.name_of(record.user), "comment": reason}
            events.record(events.Kind.FORCED, record.queue, record, now, by, **details)
            if not self.store.force_release(record.id, token):
                raise self._lost(pk)

    def live(self, records: Sequence[Record]) -> list[Record]:
        """Drop the claims whose reports have left the queue that they were claimed from."""
        unsure: dict[str, dict[str, Record]] = defaultdict(dict)
        for record in records:
            if record.queue in registry.by_name and registry.get(record.queue).sees_reports_leave:
                unsure[record.queue][record.id] = record
        users = people.fetch(record.user for record in records) if unsure else {}
        stale = set()
        for name, left in unsure.items():
            # One holder's queue usually vouches for everybody's claims, in one query.
            while left:
                asked = next(iter(left.values())).user
                user = users.get(asked)
                waiting = registry.get(name).still_waiting(left, user) if user else set()
                stale |= {r for r in left.values() if r.user == asked and r.id not in waiting}
                left = {k: r for k, r in left.items() if r.user != asked and k not in waiting}
        for record in stale:
            self._drop(record)
        return [record for record in records if record not in stale]

    def survey(self, user: Any, previous: str | None = None) -> Survey:
        return self.store.survey(people.key(user), self.name, self.timeout_ms, previous)

    def held_reports(self, user: Any) -> dict[str, Any]:
        """The reports that the user holds in this queue, by key."""
        mine = [record.id for record in self.survey(user).mine if record.queue == self.name]
        return {key: report for key in mine if (report := self.find(key, user)) is not None}

    def as_holder(self, record: Record) -> Holder:
        return Holder(*self._describe(record))

    @property
    def timeout_ms(self) -> int:
        timeout = self.timeout
        return round(
            1000 * (timeout.total_seconds() if isinstance(timeout, timedelta) else timeout)
        )

    def _describe(self, record: Record) -> tuple[Any, Any, str, str, Any, Any]:
        ids = (self.to_pk(record.id), people.pk(record.user), record.token, record.queue)
        return (*ids, moment(record.since), moment(record.expires))

    def _as_claim(self, record: Record, report: Any) -> Claim:
        events.log(self.name, record, "claimed", logging.DEBUG)
        return Claim(*self._describe(record), report)

    def _try_claim(
        self, keys: Sequence[str], user: Any, surveyed: int = 0, leaving: str | None = None
    ) -> tuple[str, list[Record]]:
        """Run the claim script. "full" comes back only if stale claims have since made room."""
        limits = (self.timeout_ms, self.max_held or 0, surveyed, leaving or "")
        result, records = self.store.claim(keys, people.key(user), self.name, *limits)
        if result == "full" and len(self.live(records)) == len(records):
            raise TooManyClaims(f"One user may hold {self.max_held} reports at a time.")
        return result, records

    def _confirm(self, record: Record, user: Any) -> Claim | None:
        """The claim with its report as it is now, or None, and no claim, if that has left."""
        report = self.find(record.id, user)
        if report is None:
            self._drop(record)
            return None
        return self._as_claim(record, report)

    def _resume(self, records: Sequence[Record], user: Any) -> Claim | None:
        """The user's oldest claim in this queue that is still good, extended."""
        for record in sorted(records, key=lambda record: record.since):
            if record.queue != self.name:
                continue
            if events.has_decided(record.token):
                self._drop(record)
                continue
            expires = self.store.renew(record.id, record.user, record.token, self.timeout_ms)
            if expires and (claim := self._confirm(record._replace(expires=expires), user)):
                return claim
        return None

    def _require_claim(self, pk: Any, user: Any, token: str) -> tuple[int, Record]:
        key = self.to_key(pk)
        if key is not None:
            now, records = self.store.read([key])
            for record in records:
                if record.token == token and (user is None or record.user == people.key(user)):
                    return now, record
        raise self._lost(pk)

    def _drop(self, record: Record) -> None:
        self.store.release(record.id, record.user, record.token)

    def _discard(self, record: Record, user: Any) -> None:
        """Drop a claim whose report the user has no more use for."""
        self._drop(record)

    def _previous_key(self, previous: Any) -> str | None:
        previous = previous.report_id if isinstance(previous, Holder) else previous
        return None if previous is None else self.to_key(previous)

    def _lost(self, pk: Any) -> ClaimLost:
        return ClaimLost(f"The claim on report {pk} has ended or is somebody else's.")

    def _not_reviewable(self, pk: Any) -> NotReviewable:
        return NotReviewable(f"Report {pk} is not in this user's {self.name} queue.")


def is_token(token: object) -> bool:
    return isinstance(token, str) and len(token) == 32 and token.isascii() and token.isalnum()
