"""Says in staff's words what a trade did, or why it did nothing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.conf import settings
from django.contrib.messages import ERROR, SUCCESS, WARNING
from django.utils import timezone
from django.utils.translation import gettext as _

from loanlocks import locks
from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost
from locksite.submissions import Result

from ..interest import Accrual
from ..models import Loan, Posting
from ..trades import PoolRefused, Refused

logger = logging.getLogger(__name__)


def trade_label(code: str) -> str:
    trades: dict[str, Any] = settings.LOANLOCKS_TRADES
    return str(trades.get(code, {}).get("label") or code or _("another trade"))


def of_each(
    rows: Sequence[Any],
    trade: Callable[[Any], None],
    done: Any,
    explain_row: Callable[[Exception, Any], tuple[int, str]] | None = None,
) -> Iterator[Result]:
    """Run the trade on each row. One's failure does not stop the next."""
    for row in rows:
        try:
            trade(row)
        except Exception as error:
            level, text = explain_row(error, row) if explain_row else explain(error)
            yield Result(level, str(row), text)
        else:
            yield Result(SUCCESS, str(row), str(done))


def of_pool(loans: Sequence[Loan], trade: Callable[[], None], done: Any) -> Iterator[Result]:
    """Run a trade that takes all of the loans or none, and name those that stopped it."""
    reasons: dict[Any, str] = {}
    level, rest = WARNING, _("Nothing was done, as a pool moves whole or not at all.")
    try:
        trade()
    except PoolRefused as error:
        reasons = error.reasons
    except LockHeld as error:
        reasons = {loan_id: _held_by(hold) for loan_id, hold in error.holders.items()}
    except Exception as error:
        level, rest = explain(error)
    else:
        level, rest = SUCCESS, str(done)
    for loan in loans:
        reason = reasons.get(loan.pk)
        yield Result(ERROR, str(loan), reason) if reason else Result(level, str(loan), rest)


def of_interest(loans: Sequence[Loan], accrue: Callable[[], Accrual]) -> Iterator[Result]:
    try:
        accrual = accrue()
    except Exception as error:
        results = dict.fromkeys((loan.pk for loan in loans), explain(error))
    else:
        not_due = _("No interest is due: the loan is not active, or was disbursed after that day.")
        results = {
            **dict.fromkeys(accrual.done, (SUCCESS, _("The day's interest is posted."))),
            **dict.fromkeys(accrual.already_done, (WARNING, _("That day was accrued before."))),
            **dict.fromkeys(accrual.not_due, (WARNING, not_due)),
            **{pk: (ERROR, skipped_for(code)) for pk, code in accrual.skipped.items()},
            **{pk: (ERROR, _(why)) for pk, why in accrual.failed.items()},
        }
    for loan in loans:
        level, text = results[loan.pk]
        yield Result(level, str(loan), text)


def skipped_for(trade_code: str) -> str:
    return _("Skipped: held by %(trade)s.") % {"trade": trade_label(trade_code)}


def explain_payout(error: Exception, loan: Loan) -> tuple[int, str]:
    if isinstance(error, AlreadyCompleted):
        if loan.postings.filter(kind=Posting.Kind.DISBURSEMENT).exists():
            return WARNING, _("It has already been paid out.")
        return ERROR, _(
            "The lock history says that it was paid out, but nothing is posted. Correct that "
            "answer there, and disburse again: a payment that the bank has made is not repeated."
        )
    if not isinstance(error, Refused | LockHeld | LockLost):
        hold = locks.holder(loan.pk)
        if hold and hold.trade_code == "DISBURSE":
            text = _(
                "The payout broke off with %(error)s. The loan stays locked, and will be "
                "reconciled with the bank automatically."
            )
            return ERROR, text % {"error": type(error).__name__}
    return explain(error)


def explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refused):
        return ERROR, str(error)
    if isinstance(error, LockHeld):
        return ERROR, _held_by(error.holder)
    if isinstance(error, AlreadyCompleted):
        return WARNING, _("The lock history says that this has already been done.")
    if isinstance(error, LockLost):
        return ERROR, _("The lock was lost before the trade was posted.")
    logger.error("A staff action failed", exc_info=error)
    text = _("It broke off with %(error)s. Check the loan before you try again.")
    return ERROR, text % {"error": type(error).__name__}  # its text may hold a secret


def _held_by(hold: locks.Hold | None) -> str:
    if hold is None or hold.locked_at is None:
        return _("Held by another trade. Nothing was done.")
    return _("Held by %(trade)s since %(time)s. Nothing was done.") % {
        "trade": trade_label(hold.trade_code),
        "time": f"{timezone.localtime(hold.locked_at):%Y-%m-%d %H:%M:%S}",
    }
