"""What the lock banner says: who holds the report, or why the user's own lock ended."""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from .. import oversight, people
from ..events import Kind
from ..exceptions import AlreadyClaimed, LockStoreUnavailable, NotReviewable, TooManyClaims
from ..models import ReviewEvent
from ..queues import Queue

Story = list[ReviewEvent]

AGE_IS_KEPT = 30 * 24 * 3600  # seconds after the last claim; see claim.lua


@dataclass(frozen=True, slots=True)
class Status:
    state: str  # held, idle, free, lost, taken, gone, unavailable
    message: str
    token: str = ""

    @property
    def held(self) -> bool:
        return self.state in ("held", "idle")

    @property
    def claimable(self) -> bool:
        return self.state in ("free", "lost")


def held(token: str) -> Status:
    return Status("held", _("You hold this report. Nobody else can change it."), token)


def unavailable(token: str = "") -> Status:
    text = _("The lock service is not answering, so nothing can be claimed or saved for now.")
    return Status("unavailable", text, token)


def too_many(queue: Queue) -> str:
    return _("You already hold %(count)d reports. Finish or release one first.") % {
        "count": queue.max_held or 0
    }


def gone(user: Any, story: Story, token: str = "") -> Status:
    """The report has left the user's queue. Only those who worked on it are told who decided."""
    mine = [event.pk for event in story if event.user_id == user.pk]
    since = [e for e in story if mine and e.pk >= mine[-1]]
    decided = next((e for e in since if e.kind == Kind.DECISION and not e.undone), None)
    if decided is None:
        return Status("gone", _("This report is no longer in your queue."), token)
    if decided.user_id == user.pk:
        return Status("gone", _("You have already decided this report."), token)
    label = oversight.decision_label(decided.queue, decided.decision)
    text = _("%(name)s has decided this report: %(decision)s.")
    return Status("gone", text % {"name": decided.user_name, "decision": label}, token)


def current(
    queue: Queue, key: str, user: Any, token: str = "", story: Story | None = None
) -> Status:
    """The lock on a report that is in the user's queue. `token` is what their page had."""
    story = queue.history(key) if story is None else story
    if token and any(e.token == token and e.kind == Kind.DECISION and not e.undone for e in story):
        return Status("gone", _("You have already decided this report."), token)
    try:
        for record in queue.store.read([key])[1]:
            if record.user == people.key(user):
                return _handed_over(story) if record.waiting else held(record.token)
        holder = queue.who_holds([key]).get(key)
        why = _why_it_ended(queue, user, token, story)
    except LockStoreUnavailable:
        return unavailable(token)
    if holder:
        taken = _("%(name)s holds this report.") % {"name": holder.name}
        return Status("taken", f"{why} {taken}".strip(), token)
    return Status("lost", why, token) if why else Status("free", _("Nobody holds this report."))


def claim(queue: Queue, key: str, user: Any, token: str = "", expect_page: bool = False) -> Status:
    """Try to claim, and say how that went."""
    try:
        claimed = queue.claim(key, user).token
        if expect_page:
            queue.store.expect_page(key, people.key(user), claimed, queue.name)
    except AlreadyClaimed:
        return current(queue, key, user, token)
    except NotReviewable:
        return gone(user, queue.history(key), token)
    except TooManyClaims:
        return Status("lost" if token else "free", too_many(queue), token)
    except LockStoreUnavailable:
        return unavailable(token)
    return held(claimed)


def _handed_over(story: Story) -> Status:
    names = [event.user_name for event in story if event.kind == Kind.HANDED_OVER]
    text = _("%(name)s handed this report to you. Claim it to start.")
    return Status("free", text % {"name": names[-1] if names else people.name(None)})


def _why_it_ended(queue: Queue, user: Any, token: str, story: Story) -> str:
    """About the claim that the page had or, after a reload, the user's latest."""
    opened = [e for e in story if e.user_id == user.pk and e.kind in (Kind.OPENED, Kind.UNDONE)]
    opened = [e for e in opened if e.token == token or (not token and e.queue == queue.name)]
    ours = token or (opened[-1].token if opened else None)
    last = next((event for event in reversed(story) if event.token == ours), None)
    if last and last.kind == Kind.FORCED:
        text = _("%(name)s released your lock: “%(reason)s”")
        return text % {"name": last.user_name, "reason": last.comment}
    if last and last.kind == Kind.HANDED_OVER:
        text = _("%(name)s handed this report to %(receiver)s.")
        return text % {"name": last.user_name, "receiver": last.receiver_name}
    if last and last.kind in (Kind.RELEASED, Kind.SKIP, Kind.DECISION):
        return _("You let this report go in another window, or signed out.") if token else ""
    if last:
        claim_age = (timezone.now() - last.created_at).total_seconds()
        if queue.store.age() + 0.001 < claim_age < AGE_IS_KEPT:
            return _("The lock service was restarted, and lost your lock.")
    return _("Your lock expired while the page was closed or left untouched.") if ours else ""
