from collections.abc import Sequence

from .values import Holder


class ReviewLockError(Exception):
    """Base class. `code` is stable, and is what the HTTP API answers with."""

    code = "review_lock_error"


class AlreadyClaimed(ReviewLockError):
    """Another user holds the report."""

    code = "already_claimed"

    def __init__(self, holder: Holder) -> None:
        super().__init__(holder)
        self.holder = holder

    def __str__(self) -> str:
        return f"Report {self.holder.report_id} is held by user {self.holder.user_id}."


class NotReviewable(ReviewLockError):
    """The report does not exist, or is not in this user's queue."""

    code = "not_reviewable"


class TooManyClaims(ReviewLockError):
    """The user already holds `max_held` reports of this model."""

    code = "too_many_claims"


class ClaimLost(ReviewLockError):
    """The claim has expired, been freed, been used for a decision, or was never this user's."""

    code = "claim_lost"


class ReportChanged(ReviewLockError):
    """The report is no longer what the reviewer was shown."""

    code = "report_changed"

    def __init__(self, message: str, fields: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.fields = list(fields)


class StillInQueue(ReviewLockError):
    """`decide` left the report in its queue, so the decision was rolled back."""

    code = "still_in_queue"


class CannotUndo(ReviewLockError):
    """The decision stands. The message says why, in the user's language."""

    code = "cannot_undo"


class DecisionRefused(ReviewLockError):
    """The service behind a RemoteQueue said no. `final` means that it takes no other decision."""

    code = "decision_refused"

    def __init__(self, message: str, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class UnknownQueue(ReviewLockError, LookupError):
    code = "unknown_queue"


class LockStoreUnavailable(ReviewLockError):
    """Redis did not answer, so nobody can be said to hold anything."""

    code = "lock_store_unavailable"


class RemoteUnavailable(ReviewLockError):
    """The service behind a RemoteQueue did not give a usable answer."""

    code = "remote_unavailable"
