"""What a lock row means, as ORM expressions that the transitions, admin and metrics share."""

from typing import Any

from django.db.models import BigIntegerField, Case, CharField, F, Q, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact, IsNull, LessThanOrEqual

from . import conf, terms
from .clock import Later, Now

FREE, LOCKED = "0", "1"

# An adopted table may have NULL in any classic column but the key.
VERSION = Coalesce(F("lock_version"), 0, output_field=BigIntegerField())
HELD = Q(Exact(Coalesce(F("lock_status"), Value(FREE), output_field=CharField()), LOCKED))

# Our columns count only for the version that wrote them; a plain-SQL locker leaves them stale.
OURS = Q(terms_version=VERSION)
KEEP = OURS & Q(keep=True)


def ours(column: str, otherwise: Any) -> Case:
    """One of our columns, or what stands in for it on a plain-SQL locker's hold."""
    return Case(When(OURS, then=F(column)), default=Value(otherwise))


def classic(column: str) -> Coalesce:
    return Coalesce(F(column), Value(""), output_field=CharField())


def default_lease() -> int:
    return terms.lease(conf.default_timeout(), "LOANLOCKS_TIMEOUT")


def expiry() -> Case:
    return Case(
        When(OURS, then=F("expire_time")), default=Later(F("lock_time"), Value(default_lease()))
    )


def overdue() -> Q:
    return Q(LessThanOrEqual(expiry(), Now()))


def takeable() -> Q:
    """Timed out, and free to be ended without asking anybody."""
    return HELD & overdue() & ~KEEP


def needs_attention() -> Q:
    """Held with no automatic way out: kept after a failure or timeout, or of unknown age."""
    return HELD & ((KEEP & (~Q(error="") | overdue())) | Q(IsNull(expiry(), True)))


def flag(condition: Q) -> Case:
    """A condition as a column that is never NULL."""
    return Case(When(condition, then=True), default=False)
