"""What a lock row means, as ORM expressions that the statements, admin and metrics share."""

from typing import Any

from django.db.models import BigIntegerField, Case, CharField, F, Q, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact, GreaterThan, IsNull, LessThanOrEqual

from ..arguments import default_lease
from .clock import Later, Now

FREE, LOCKED = "0", "1"

# A hold's phase: its owner is at work, has handed it off, or is known to have gone.
WORKING, WAITING, LEFT = "working", "waiting", "left"

# The most that two clocks in different time zones can be apart, in microseconds.
ANY_ZONE = 26 * 3600 * 10**6

# An adopted table may have NULL in any classic column but the key.
VERSION = Coalesce(F("lock_version"), 0, output_field=BigIntegerField())
HELD = Q(Exact(Coalesce(F("lock_status"), Value(FREE), output_field=CharField()), LOCKED))

# Our columns count only for the version that wrote them; a plain-SQL locker leaves them stale.
OURS = Q(terms_version=VERSION)
RESUMED = Q(resumed_version=VERSION)
SEEN = Q(seen_version=VERSION, seen_lock_time=F("lock_time"))
KEEP = OURS & Q(keep=True)


def ours(column: str, otherwise: Any = None) -> Case:
    """One of our columns, or what stands in for it on a plain-SQL locker's hold."""
    return Case(When(OURS, then=F(column)), default=Value(otherwise))


def resumed(column: str, otherwise: Any = None) -> Case:
    """A column that `resume` writes, or what stands in for it on a hold never resumed."""
    return Case(When(RESUMED, then=F(column)), default=Value(otherwise))


def classic(column: str) -> Coalesce:
    return Coalesce(F(column), Value(""), output_field=CharField())


def flag(condition: Q) -> Case:
    """A condition as a column that is never NULL."""
    return Case(When(condition, then=True), default=False)


def deadline() -> Case:
    """When the hold times out, however alive its owner is.

    A plain-SQL locker's `lock_time` may be in any zone, so its hold is timed from when we first
    saw it. Until then it gets the benefit of the doubt.
    """
    return Case(
        When(OURS, then=F("expire_time")),
        When(SEEN, then=Later(F("seen_at"), default_lease())),
        default=Later(F("lock_time"), default_lease() + ANY_ZONE),
    )


def expiry() -> Case:
    """The deadline, or the moment at which a hold that is kept alive lapses, if that is sooner."""
    lapses_first = OURS & Q(alive_until__lt=F("expire_time"))
    return Case(When(lapses_first, then=F("alive_until")), default=deadline())


def overdue() -> Q:
    return Q(LessThanOrEqual(expiry(), Now()))


def takeable() -> Q:
    """Timed out, and free to be ended without asking anybody."""
    return HELD & overdue() & ~KEEP


def unseen() -> Q:
    """A plain-SQL locker's hold that we have not begun to time."""
    return HELD & ~OURS & Q(lock_time__isnull=False) & Q(Exact(flag(SEEN), False))


def waiting() -> Q:
    return HELD & OURS & Q(phase=WAITING) & ~overdue()


def needs_attention() -> Q:
    """Held with no automatic way out: kept after a failure or timeout, or of unknown age."""
    failed = ~Q(error="") & ~Q(phase=WAITING)
    return HELD & ((KEEP & (failed | overdue())) | Q(IsNull(deadline(), True)))


def newly_abandoned() -> Q:
    """Kept past its time by an owner who never said why, and not yet announced."""
    return HELD & KEEP & ~Q(phase=LEFT) & overdue()


def attended() -> Q:
    """Somebody is at work on it, as far as anybody can tell."""
    return OURS & Q(phase=WORKING) & ~overdue()


def may_reconcile() -> Q:
    """It has a function to reconcile it, and the bank should still know its key."""
    return OURS & Q(reconcile_until__gt=Now())


def unsettled() -> Q:
    return needs_attention() & ~attended()


def due_to_reconcile() -> Q:
    pausing = Q(GreaterThan(Coalesce(resumed("reconcile_at"), Now()), Now()))
    return may_reconcile() & unsettled() & ~pausing


def failed_to_reconcile() -> Q:
    return unsettled() & RESUMED & Q(reconcile_tries__gt=0)
