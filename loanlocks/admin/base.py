"""What the lock list and the history list have in common."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.contrib.admin.utils import quote
from django.core.paginator import Paginator
from django.db import router
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from .. import trades
from ..models import LoanInvoiceLock


class CappedPaginator(Paginator):
    """Counts only so far past the page shown: counting a million rows is slow."""

    cap = 10_000

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return rows.order_by().values("pk")[: self.cap].count()


class ThemedActionForm(ActionForm):
    """django-unfold shows its Run button only for a select that carries this attribute."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["action"].widget.attrs |= {"x-model": "action", "class": "loanlock-action"}


class ReadOnlyAdmin(admin.ModelAdmin):
    action_form = ThemedActionForm
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    paginator = CappedPaginator

    class Media:
        css = {"all": ["loanlocks/admin.css"]}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).using(router.db_for_write(self.model))

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Paginator:
        paginator: Any = super().get_paginator(request, *args, **kwargs)
        page = request.GET.get("p", "")
        if page.isdecimal() and len(page) < 10:
            paginator.cap += (int(page) - 1) * self.list_per_page
        return paginator

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet, search_term: str
    ) -> tuple[QuerySet, bool]:
        """A loan's own id finds that loan alone, not every id that contains it."""
        if term := search_term.strip():
            typed = {term, term.removeprefix("#")}
            spellings = {*typed, *map(str.upper, typed), *map(str.lower, typed)}
            loans = LoanInvoiceLock.objects.using(queryset.db).filter(pk__in=spellings)
            if found := list(loans.values_list("pk", flat=True)):
                return queryset.filter(loan_id__in=found), False
        return super().get_search_results(request, queryset, search_term)

    def page(self, request: HttpRequest, name: str, title: Any, **context: Any) -> TemplateResponse:
        context |= self.admin_site.each_context(request)
        context |= {"opts": self.opts, "media": self.media, "title": title}
        request.current_app = self.admin_site.name
        return TemplateResponse(request, f"loanlocks/admin/{name}.html", context)

    def url(self, name: str, *args: str) -> str:
        return reverse(
            f"admin:loanlocks_{name}", args=list(map(quote, args)), current_app=self.admin_site.name
        )


class TradeFilter(admin.SimpleListFilter):
    """Offers the configured trades and those of recent rows, without scanning the table."""

    title = _("trade")
    parameter_name = "trade"
    column = "trade_code"

    def recent(self, rows: Any) -> QuerySet:
        return rows

    def lookups(self, request: HttpRequest, model_admin: Any) -> Iterable[tuple[str, str]]:
        rows = self.recent(model_admin.get_queryset(request))
        codes = {*(trades.configured() or ()), *rows.values_list(self.column, flat=True)[:500]}
        codes.add(self.value())
        return [(code, trades.label(code)) for code in sorted(filter(None, codes))]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        code = self.value()
        return queryset.filter(**{self.column: code.replace("\0", "")}) if code else queryset
