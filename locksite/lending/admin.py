from datetime import date
from decimal import Decimal
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from loanlocks.conf import trade_label
from loanlocks.models import LoanInvoiceLock
from reviewlocks.admin import CappedCountMixin

from . import tasks, trades
from .forms import InterestForm, RepaymentForm, TransferForm
from .models import InterestChunk, Loan, Posting
from .staff import reporting, trade_action


class BookAdmin(CappedCountMixin):
    """Only trades change the book."""

    def has_change_permission(self, request: Any, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: Any, obj: Any = None) -> bool:
        return False

    def has_add_permission(self, request: Any) -> bool:
        return self.model is Loan and super().has_add_permission(request)

    def has_trade_permission(self, request: Any) -> bool:
        return request.user.has_perm("lending.trade")


class PostingInline(admin.TabularInline):
    model = Posting
    ordering = ["-id"]

    def has_add_permission(self, request: Any, obj: Any = None) -> bool:
        return False


@admin.register(Loan)
class LoanAdmin(BookAdmin):
    list_display = ["__str__", "status", "principal", "balance", "due_on", "owner", "lock"]
    list_filter = ["status"]
    search_fields = ["borrower"]
    ordering = ["id"]
    readonly_fields = ["status", "balance", "owner"]
    inlines = [PostingInline]
    actions = ["disburse", "settle", "repay", "write_off", "transfer", "accrue_interest"]

    def get_changelist_instance(self, request: Any) -> Any:
        changelist = super().get_changelist_instance(request)
        loans = {str(loan.pk): loan for loan in changelist.result_list}
        held: QuerySet = LoanInvoiceLock.objects.held().filter(pk__in=loans).with_state()
        for row in held:
            loans[row.pk].held_by = row
        return changelist

    @admin.display(description=_("lock"))
    def lock(self, loan: Loan) -> str:
        row = getattr(loan, "held_by", None)
        if row is None:
            return ""
        trade = trade_label(row.lock_trade_code or "?")
        return f"{trade} ({_('needs attention')})" if row.needs_attention else trade

    @trade_action(_("Disburse"))
    def disburse(self, request: Any, loans: list[Loan]) -> None:
        for loan in loans:
            with reporting(request, loan):
                trades.disburse(loan.pk, request.user)

    @trade_action(_("Settle a broken-off disbursement"))
    def settle(self, request: Any, loans: list[Loan]) -> None:
        for loan in loans:
            with reporting(request, loan):
                trades.settle(loan.pk, request.user)

    @trade_action(_("Book a repayment"), RepaymentForm, most=1)
    def repay(self, request: Any, loans: list[Loan], amount: Decimal, reference: str) -> None:
        for loan in loans:
            with reporting(request, loan):
                trades.repay(loan.pk, amount, reference, request.user)

    @trade_action(_("Write off"))
    def write_off(self, request: Any, loans: list[Loan]) -> None:
        for loan in loans:
            with reporting(request, loan):
                trades.write_off(loan.pk, request.user)

    @trade_action(_("Transfer as a pool"), TransferForm)
    def transfer(self, request: Any, loans: list[Loan], buyer: str) -> None:
        with reporting(request, _("Transfer")):
            trades.transfer([loan.pk for loan in loans], buyer, request.user)

    @trade_action(_("Accrue a day's interest"), InterestForm)
    def accrue_interest(self, request: Any, loans: list[Loan], day: date) -> None:
        tasks.accrue_interest.delay([loan.pk for loan in loans], day.isoformat())
        messages.success(request, _("Started. The outcome will appear under Interest results."))


@admin.register(Posting)
class PostingAdmin(BookAdmin):
    list_display = ["created_at", "loan", "kind", "amount", "serial_no", "note"]
    list_filter = ["kind"]
    list_select_related = ["loan"]
    search_fields = ["loan__borrower", "serial_no"]
    actions = ["reverse"]

    @trade_action(_("Reverse"))
    def reverse(self, request: Any, postings: list[Posting]) -> None:
        for posting in postings:
            with reporting(request, posting):
                trades.reverse(posting.pk, request.user)


@admin.register(InterestChunk)
class InterestChunkAdmin(BookAdmin):
    list_display = ["finished_at", "day", "first_loan", "done", "already_done", "held", "errors"]

    @admin.display(description=_("skipped"))
    def held(self, chunk: InterestChunk) -> str:
        return _some({pk: trade_label(code) for pk, code in chunk.skipped.items()})

    @admin.display(description=_("failed"))
    def errors(self, chunk: InterestChunk) -> str:
        return _some(chunk.failed)


def _some(loans: dict[str, str]) -> str:
    first = "; ".join(f"#{pk} {why}" for pk, why in list(loans.items())[:3])
    return f"{len(loans)}: {first}" if loans else "0"
