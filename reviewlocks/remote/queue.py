"""RemoteQueue. The service cannot be asked for a report by id, so its offers are kept in Redis."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import httpx
from django.forms.utils import pretty_name
from django.utils.translation import gettext as _

from .. import display, events, people
from ..exceptions import DecisionRefused, RemoteUnavailable
from ..models import ReviewEvent
from ..queues import Queue, claims, keys, rounds
from ..queues.definition import Filters
from ..store import Outcome, Record, Store
from ..values import Claim, NothingFree, milliseconds
from . import service

MOST_ASKS = 30  # for one Next, while other reviewers take what is offered
MOST_REPEATS = 2  # offers of a report that the service was told to leave out
NOTHING = ""  # in place of a report's id: the offer that says why there was none
NOTHING_LIFE = 10_000
# Answers to `decide`. These are trouble and not refusals; those refuse any decision on the report.
TROUBLE, FINAL = (401, 403, 408, 429), (409, 410)


class RemoteQueue(Queue):
    url: str
    request_timeout: float = 5  # seconds for one request; a whole Next has three times as long
    retries = 1  # after a connection error, a timeout or a 5xx
    max_url_length = 4000
    empty_statuses: Sequence[int] = (204,)

    def get_headers(self, user: Any) -> dict[str, str]:
        """Credentials, and who is asking."""
        return {}

    def is_failure(self, code: int) -> bool:
        """Whether a `code` other than 200 in the answer means trouble, as opposed to no report."""
        return code not in (204, 404)

    def heading(self, report: Any) -> str:
        return _("Report %(id)s") % {"id": report["id"]}

    def shown_fields(self, report: Any) -> Sequence[str]:
        return [name for name in self.fields or report if name != "id"]

    def value(self, report: Any, name: str) -> Any:
        return report[name] if name in report else display.value(report, name)

    def label(self, name: str) -> Any:
        return pretty_name(name.replace("__", " "))

    @cached_property
    def store(self) -> Store:
        return Store(f"remote:{self.name}")

    def to_key(self, pk: Any) -> str | None:
        usable = isinstance(pk, int | str) and not isinstance(pk, bool) and pk != ""
        return keys.storable(str(pk)) if usable and "," not in str(pk) else None

    def to_pk(self, key: str) -> Any:
        return int(key) if key.isdecimal() and str(int(key)) == key else key

    def key_of(self, report: Any) -> str:
        return str(report["id"])

    def find_all(self, keys: Collection[str], user: Any) -> dict[str, Any]:
        """What the service offered this user, unless somebody has decided it since."""
        offers = {key: self.store.offer(key, people.key(user)) for key in keys}
        return {
            key: offer["data"]
            for key, offer in offers.items()
            if offer and offer["round"] == self._decisions(key)
        }

    def still_waiting(self, keys_by_user: Mapping[Any, Collection[str]]) -> set[str]:
        return {key for its_keys in keys_by_user.values() for key in its_keys}  # it cannot tell

    def why_nothing_is_free(self, user: Any, filters: Filters = None) -> NothingFree | None:
        """Known only just after a Next that found nothing."""
        message = self.store.offer(NOTHING, people.key(user))
        if message is None:
            return None
        survey = self.survey(user)
        reason: Any = "skipped" if survey.skipped else "held" if survey.held else "done"
        return NothingFree(reason, message)

    # Next

    def _next(self, user: Any, filters: Any, previous: str = "") -> Claim | None:
        mine = [record for record in self.survey(user).mine if record.id != previous]
        return claims.resume(self, mine, user) or self._claim_offer(user, previous)

    def _next_after(self, key: str, let_go: Any, user: Any, filters: Any) -> Claim | None:
        claim = self._next(user, filters, key)
        let_go()  # last, so that a failure of the service leaves the reviewer where they were
        return claim

    def _claim_offer(self, user: Any, previous: str) -> Claim | None:
        deadline = time.monotonic() + 3 * self.request_timeout
        self.store.forget_offer(NOTHING, people.key(user))
        offered: list[str] = []
        decisions: dict[str, int] = {}  # of each report, counted before the latest request
        repeats, rechecked = 0, False
        for _ask in range(MOST_ASKS):
            survey = self.survey(user)
            left_out = [*([previous] if previous else []), *survey.held, *survey.skipped]
            # If not all of them fit, those that the service has just offered go first.
            first = [key for key in offered if key in left_out]
            url, sent = service.address(self.url, first + left_out, previous, self.max_url_length)
            report = self._ask(url, user, deadline)
            if report is None:
                held = [] if rechecked else self.store.read(survey.held)[1]
                if len(claims.drop_stale(self, held)) == len(held):
                    return None
                rechecked = True
                continue
            key = self.key_of(report)
            offered.append(key)
            repeats += key in sent
            if repeats > MOST_REPEATS:
                break
            if key in left_out:
                continue
            # A decision that may have come after the service chose this report: ask again.
            if decisions.get(key, 0) != (count := self._decisions(key)):
                decisions[key] = count
                continue
            outcome, records = claims.attempt(self, [key], user, survey.instant, previous)
            if outcome in (Outcome.HELD, Outcome.FULL):
                continue
            if records[0].id == key:
                self.store.save_offer(key, people.key(user), {"data": report, "round": count})
            if claim := claims.begin(
                self, outcome, records[0], user, self.find(records[0].id, user)
            ):
                return claim
        if not sent.issuperset(left_out):
            raise RemoteUnavailable(
                f"The {len(set(left_out))} held and skipped reports do not fit in a URL of "
                f"{self.max_url_length} characters, and the service offers only those."
            )
        raise RemoteUnavailable("The service keeps offering reports that are held or skipped.")

    def _ask(self, url: str, user: Any, deadline: float) -> dict[str, Any] | None:
        """The report that the service offers, or None if it has none left."""
        status, body = self._get(url, user, deadline)
        answer = service.parse(body)
        if status not in self.empty_statuses:
            if not httpx.codes.is_success(status):
                raise RemoteUnavailable(service.said(f"HTTP {status}", answer))
            try:
                code = int(answer["code"])
            except (ValueError, TypeError, KeyError) as error:
                raise RemoteUnavailable("The answer is not JSON with a numeric code.") from error
            if code != 200 and self.is_failure(code):
                raise RemoteUnavailable(service.said(code, answer))
            if code == 200 and (report := answer.get("data")) is not None:
                if not isinstance(report, dict) or self.to_key(report.get("id")) is None:
                    raise RemoteUnavailable("The answer has no usable report id.")
                return report
        self.store.save_offer(NOTHING, people.key(user), service.message(answer), NOTHING_LIFE)
        return None

    def _get(self, url: str, user: Any, deadline: float) -> tuple[int, bytes]:
        headers = self.get_headers(user)
        for retries_left in range(self.retries, -1, -1):
            seconds = min(self.request_timeout, deadline - time.monotonic())
            try:
                status, body = service.get(url, headers, seconds)
            except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
                if not retries_left:
                    text = f"The request failed ({type(error).__name__})."
                    raise RemoteUnavailable(text) from error
            except ImportError as error:
                text = "The environment names a SOCKS proxy, which needs httpx[socks]."
                raise RemoteUnavailable(text) from error
            else:
                if status < 500:
                    break
        return status, body

    # Deciding

    def _decisions(self, key: str) -> int:
        return sum(event.kind == events.Kind.DECISION for event in rounds.of_report(self, key))

    @contextmanager
    def pinned(self, key: str, user: Any) -> Iterator[Any]:
        # There is no row to lock. The event's unique key alone excludes a rival.
        try:
            with self._calling_the_service():
                yield self.find(key, user)
        except DecisionRefused as refusal:
            if refusal.final:
                self.store.skip(key, people.key(user), self.name, milliseconds(self.timeout))
                self.store.release(key, people.key(user))
                self.store.forget_offer(key, people.key(user))
            raise

    @contextmanager
    def _calling_the_service(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            answer = service.parse(error.response.content if error.response.is_closed else b"")
            text = service.said(f"HTTP {status}", answer)
            if error.response.is_client_error and status not in TROUBLE:
                raise DecisionRefused(text, final=status in FINAL) from error
            raise RemoteUnavailable(text) from error
        except httpx.HTTPError as error:
            raise RemoteUnavailable(f"The request failed ({type(error).__name__}).") from error

    def _apply(self, event: ReviewEvent, report: Any, user: Any, form: Any, before: Any) -> None:
        data = form.cleaned_data | {"idempotency_key": event.token}
        self.decide(report, user, event.decision, data)

    def forget(self, key: str, user: Any) -> None:
        me = people.key(user)
        if self.can_revert and (offer := self.store.offer(key, me)):
            self.store.save_offer(key, me, offer, milliseconds(self.undo_within))
        else:
            self.store.forget_offer(key, me)

    @contextmanager
    def reverting(self, event: ReviewEvent, user: Any) -> Iterator[Any]:
        offer = self.store.offer(event.report_id, people.key(user))
        with self._calling_the_service():
            yield offer and offer["data"]

    def find_reverted(self, event: ReviewEvent, user: Any) -> Any:
        key, me = event.report_id, people.key(user)
        if offer := self.store.offer(key, me):
            self.store.save_offer(key, me, offer | {"round": self._decisions(key)})
        return self.find(key, user)

    def _share(self, record: Record, to: Any) -> bool:
        if offer := self.store.offer(record.id, record.user):
            self.store.save_offer(record.id, people.key(to), offer)
        return bool(offer)
