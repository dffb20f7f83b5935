"""Loans and postings, and the trades that staff run on them."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from django.contrib import admin
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from loanlocks import locks
from locksite.search import NumberSearchMixin
from locksite.submissions import AddOnceMixin, Result

from .. import interest, trades
from ..models import InterestRun, Loan, Posting
from . import results
from .base import BookAdmin
from .confirming import trade_action
from .forms import TERMS, InterestForm, LoanForm, RepaymentForm, TransferForm

Results = Iterator[Result]


class PostingInline(admin.TabularInline):
    model = Posting
    ordering = ["-id"]

    def has_add_permission(self, request: Any, obj: Any = None) -> bool:
        return False


@admin.register(Loan)
class LoanAdmin(AddOnceMixin, NumberSearchMixin, BookAdmin):
    list_display = ["__str__", "status", "principal", "balance", "due_on", "owner", "lock"]
    list_filter = ["status"]
    search_fields = ["borrower"]
    ordering = ["id"]
    form = LoanForm
    actions = ["disburse", "repay", "write_off", "transfer", "accrue_interest"]

    def has_add_permission(self, request: Any) -> bool:
        return request.user.has_perm("lending.add_loan")

    def get_fields(self, request: Any, obj: Any = None) -> Any:
        shown = ["status", "disbursed_on", "balance", "owner"] if obj else ["second_loan"]
        return [*TERMS, *shown]

    def get_readonly_fields(self, request: Any, obj: Any = None) -> Any:
        return self.get_fields(request, obj) if obj else []

    def get_inlines(self, request: Any, obj: Any) -> Any:
        return [PostingInline] if obj else []

    def get_changelist_instance(self, request: Any) -> Any:
        changelist = super().get_changelist_instance(request)
        holds = locks.holders(loan.pk for loan in changelist.result_list)
        for loan in changelist.result_list:
            loan.hold = holds.get(loan.pk)
            loan.hold_is_viewable = request.user.has_perm("loanlocks.view_loaninvoicelock")
        return changelist

    @admin.display(description=_("lock"))
    def lock(self, loan: Any) -> str:
        if loan.hold is None:
            return ""
        text = results.trade_label(loan.hold.trade_code)
        if loan.hold.needs_attention:
            text = _("%(trade)s (needs attention)") % {"trade": text}
        if not loan.hold_is_viewable:
            return text
        page = reverse("admin:loanlocks_loaninvoicelock_change", args=[loan.pk])
        return format_html('<a href="{}">{}</a>', page, text)

    @trade_action(_("Disburse"))
    def disburse(self, user: Any, loans: list[Loan]) -> Results:
        yield from results.of_each(
            loans,
            lambda loan: trades.disburse(loan.pk, user),
            _("Paid out and posted."),
            results.explain_payout,
        )

    @trade_action(_("Book a repayment"), RepaymentForm, most=1)
    def repay(
        self, user: Any, loans: list[Loan], amount: Decimal, reference: str, again: bool
    ) -> Results:
        done = _("Booked a repayment of %(amount)s.") % {"amount": f"{amount:.2f}"}
        yield from results.of_each(
            loans, lambda loan: trades.repay(loan.pk, amount, reference, user, again), done
        )

    @trade_action(_("Write off"))
    def write_off(self, user: Any, loans: list[Any]) -> Results:
        yield from results.of_each(
            loans, lambda loan: trades.write_off(loan.pk, user, loan.seen), _("Written off.")
        )

    @trade_action(_("Transfer as a pool"), TransferForm)
    def transfer(self, user: Any, loans: list[Any], buyer: str) -> Results:
        seen = {loan.pk: loan.seen for loan in loans}
        done = _("Transferred to “%(buyer)s”.") % {"buyer": buyer}
        yield from results.of_pool(
            loans, lambda: trades.transfer(list(seen), buyer, user, seen), done
        )

    @trade_action(
        _("Accrue a day's interest"), InterestForm, hint=_("For all loans, start an interest run.")
    )
    def accrue_interest(self, user: Any, loans: list[Loan], day: date) -> Results:
        def accrue() -> interest.Accrual:
            accrual = interest.post([loan.pk for loan in loans], day, user)
            run = InterestRun.objects.create(day=day, started_by=user.username, loans=len(loans))
            interest.record(run.pk, loans[0].pk, accrual)
            return accrual

        yield from results.of_interest(loans, accrue)


@admin.register(Posting)
class PostingAdmin(NumberSearchMixin, BookAdmin):
    list_display = ["created_at", "loan", "kind", "amount", "serial_no", "note"]
    list_filter = ["kind"]
    list_select_related = ["loan"]
    search_fields = ["loan__borrower", "serial_no"]
    number_field = "loan"
    actions = ["reverse"]

    @trade_action(_("Reverse"))
    def reverse(self, user: Any, postings: list[Posting]) -> Results:
        yield from results.of_each(
            postings, lambda posting: trades.reverse(posting.pk, user), _("Reversed.")
        )
