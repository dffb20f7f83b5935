"""A queue of reports that live in another service."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from typing import Any

import httpx
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from . import events, keys, people
from .base import Queue
from .claims import Claim
from .exceptions import RemoteUnavailable
from .store import Record, Store

MAX_ANSWER = 1_000_000  # bytes
MOST_ASKS = 30  # for one Next, while other reviewers take what is offered
MOST_REPEATS = 2  # offers of a report that the service was told to leave out


class RemoteReport(dict):
    """The service's `data`, and how many decisions the report had had here when it was offered."""

    round = 0


class RemoteQueue(Queue):
    url: str
    request_timeout: float = 5  # seconds, for one request
    retries = 1  # after a connection error, a timeout or a 5xx
    sees_reports_leave = False

    def get_headers(self, user: Any) -> dict[str, str]:
        """Credentials, and who is asking."""
        return {}

    def is_failure(self, code: int) -> bool:
        """Whether a `code` other than 200 means trouble, as opposed to no report."""
        return code >= 500 or code in (401, 403, 429)

    def heading(self, report: Any) -> str:
        return _("Report %(id)s") % {"id": report["id"]}

    def content(self, report: Any) -> dict[str, Any]:
        return {name: report.get(name) for name in self.fields or report if name != "id"}

    def describe(self, report: Any) -> list[tuple[Any, Any]]:
        return [(capfirst(k.replace("_", " ")), value) for k, value in self.content(report).items()]

    @cached_property
    def store(self) -> Store:
        return Store(f"remote:{self.name}")

    def to_key(self, pk: Any) -> str | None:
        usable = type(pk) in (int, str) and pk != "" and "," not in str(pk)
        return keys.storable(str(pk)) if usable else None

    def to_pk(self, key: str) -> Any:
        return int(key) if key.isdecimal() and str(int(key)) == key else key

    def key_of(self, report: Any) -> str:
        return str(report["id"])

    def find(self, key: str, user: Any) -> RemoteReport | None:
        """What the service offered this user, unless somebody has decided it since."""
        offer = self.store.offer(key, people.key(user))
        if offer is None or offer["round"] != self._round(key):
            return None
        report = RemoteReport(offer["data"])
        report.round = offer["round"]
        return report

    def still_waiting(self, keys: Collection[str], user: Any) -> set[str]:
        return {key for key in keys if self.find(key, user) is not None}

    def claim_next(self, user: Any, previous: Any = None) -> Claim | None:
        self.check(user)
        previous = self._previous_key(previous)
        others = [record for record in self.survey(user).mine if record.id != previous]
        claim = self._resume(others, user) or self._claim_offer(user, previous)
        # Last, so that a failure of the service leaves the reviewer where they were.
        if previous is not None:
            self.survey(user, previous)
        return claim

    def _claim_offer(self, user: Any, previous: str | None) -> Claim | None:
        deadline = time.monotonic() + 3 * self.request_timeout
        repeats = 0
        unconfirmed: Record | None = None
        try:
            for _ask in range(MOST_ASKS):
                survey = self.survey(user)
                left_out = {*survey.held, *survey.skipped, *([previous] if previous else [])}
                left_out -= {unconfirmed.id} if unconfirmed else set()
                data = self._ask(user, left_out, previous)
                if data is None:
                    return None
                key = self.key_of(data)
                if unconfirmed and unconfirmed.id != key:
                    self._discard(unconfirmed, user)
                    unconfirmed = None
                repeats += key in left_out
                if key not in left_out:
                    result, records = self._try_offer(data, user, survey.instant, previous)
                    if result == "just freed":
                        # Perhaps by a decision. Hold it, and see if it is still on offer.
                        unconfirmed = records[0]
                    elif result in ("new", "own") and (claim := self._resume(records, user)):
                        unconfirmed = None
                        return claim
                if repeats > MOST_REPEATS or time.monotonic() > deadline:
                    break
        finally:
            if unconfirmed:
                self._discard(unconfirmed, user)
        raise RemoteUnavailable("The service keeps offering reports that are held or skipped.")

    def _try_offer(
        self, data: dict[str, Any], user: Any, surveyed: int, previous: str | None
    ) -> tuple[str, list[Record]]:
        key = self.key_of(data)
        round_before_claim = self._round(key)
        result, records = self._try_claim([key], user, surveyed, previous)
        if result in ("new", "own") and records[0].id == key:
            self.store.save_offer(
                key, people.key(user), {"data": data, "round": round_before_claim}
            )
        return result, records

    def _ask(self, user: Any, left_out: set[str], previous: str | None) -> dict[str, Any] | None:
        url = httpx.URL(self.url)
        params = {"ids": ",".join(sorted(left_out)), "prevId": previous or ""}
        try:
            answer = json.loads(self._get(url.copy_merge_params(params), user))
            code, data = int(answer["code"]), answer.get("data")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RemoteUnavailable(f"The request failed ({type(error).__name__}).") from error
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise RemoteUnavailable("The answer is not JSON with a numeric code.") from error
        if code != 200 and self.is_failure(code):
            raise RemoteUnavailable(f"The service answered {code}: {answer.get('msg')!r:.200}")
        if code != 200 or data is None:
            return None
        if not isinstance(data, dict) or self.to_key(data.get("id")) is None:
            raise RemoteUnavailable("The answer has no usable report id.")
        return data

    def _get(self, url: httpx.URL, user: Any) -> bytes:
        for _retry in range(self.retries):
            try:
                return self._get_once(url, user)
            except (httpx.TransportError, httpx.HTTPStatusError):
                continue
        return self._get_once(url, user)

    def _get_once(self, url: httpx.URL, user: Any) -> bytes:
        deadline, body = time.monotonic() + self.request_timeout, b""
        headers = self.get_headers(user)
        with httpx.stream("GET", url, headers=headers, timeout=self.request_timeout) as response:
            if response.is_server_error:
                response.raise_for_status()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER:
                    raise RemoteUnavailable(f"The answer has over {MAX_ANSWER:,} bytes.")
                if time.monotonic() > deadline:  # httpx times each read, not the whole
                    raise httpx.ReadTimeout("The answer took too long.")
        return body

    def _round(self, key: str) -> int:
        decisions = events.current().filter(kind=events.Kind.DECISION)
        return decisions.filter(queue=self.name, report_id=key).count()

    @contextmanager
    def _pinned(self, key: str, user: Any) -> Iterator[Any]:
        yield self.find(key, user)

    def _decision_key(self, report: Any, record: Record) -> str:
        # There is no row to lock, so the unique key excludes a rival whose claim came after
        # Redis lost this one.
        return sha256(json.dumps([self.name, record.id, report.round]).encode()).hexdigest()

    def _decide(
        self, report: Any, user: Any, decision: str, data: dict[str, Any], record: Record
    ) -> None:
        try:
            self.decide(report, user, decision, data | {"idempotency_key": record.token})
        except httpx.HTTPError as error:
            raise RemoteUnavailable(f"The decision failed ({type(error).__name__}).") from error

    def _discard(self, record: Record, user: Any) -> None:
        super()._discard(record, user)
        self.store.forget_offer(record.id, people.key(user))
