"""The live locks, straight from Redis, and the events. Both are read-only."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _

from .. import export, oversight, registry, status
from ..exceptions import LockStoreUnavailable
from ..models import ReviewEvent
from ..views.access import number


class CappedCountMixin(admin.ModelAdmin):
    """A change list that counts only 10,000 rows past the page shown."""

    change_list_template = "reviewlocks/admin/capped_list.html"
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Paginator:
        paginator: Any = super().get_paginator(request, *args, **kwargs)
        paginator.cap = 10_000 + max(0, number(request, "p") - 1) * self.list_per_page
        paginator.count = paginator.object_list.order_by().values("pk")[: paginator.cap].count()
        return paginator


class ReadOnlyAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class QueueFilter(admin.SimpleListFilter):
    title = _("queue")
    parameter_name = "queue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Iterable[tuple[str, Any]]:
        return [(queue.name, queue.get_title()) for queue in registry.all_queues()]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        name = self.value()
        return queryset.filter(queue=name.replace("\0", "")) if name else queryset


class ReviewEventAdmin(CappedCountMixin, ReadOnlyAdmin):
    list_display = ["created_at", "kind", "queue", "report_id", "user_name", "decision", "note"]
    list_filter = ["kind", QueueFilter, ("created_at", admin.DateFieldListFilter)]
    search_fields = ["report_id__exact", "user_name"]
    ordering = ["-id"]
    fields = tuple(export.COLUMNS)
    actions = ["export_csv"]

    @admin.display(description=_("comment or reason"))
    def note(self, event: ReviewEvent) -> str:
        return Truncator(event.comment).chars(80)

    @admin.action(description=_("Export CSV"), permissions=["view"])
    def export_csv(self, request: HttpRequest, queryset: Any) -> Any:
        return export.response(queryset)


class ReviewLockAdmin(ReadOnlyAdmin):
    def has_force_release_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("reviewlocks.force_release")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or self.has_force_release_permission(request)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name="reviewlocks_reviewlock_changelist")]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        may_force = self.has_force_release_permission(request)
        if not (may_force if request.method == "POST" else self.has_view_permission(request)):
            raise PermissionDenied
        try:
            if request.method == "POST":
                return self._force_release(request)
            search = request.GET.get("q", "").strip()
            claims = [
                claim
                for claim in oversight.live_claims()
                if search.casefold() in f"{claim.record.id} {claim.holder_name}".casefold()
            ]
            page = Paginator(claims, 100).get_page(request.GET.get("p"))
            return self._page(request, "lock_list", page=page, search=search, may_force=may_force)
        except LockStoreUnavailable:
            return self._page(request, "lock_list", 503, outage=status.unavailable().message)

    def _force_release(self, request: HttpRequest) -> HttpResponse:
        step = oversight.ForceRelease(request)
        if step.missed:
            self.message_user(request, oversight.missed_text(step.missed), messages.WARNING)
        if not step.done:
            return self._page(request, "force_release", step=step, title=_("Force release"))
        if step.released:
            self.message_user(request, oversight.released_text(step.released), messages.SUCCESS)
        elif not step.missed:
            self.message_user(request, _("Select at least one lock."), messages.WARNING)
        return HttpResponseRedirect(request.get_full_path())

    def _page(self, request: Any, name: str, code: int = 200, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        shell = {"opts": self.opts, "title": capfirst(self.opts.verbose_name_plural)}
        context = {**self.admin_site.each_context(request), **shell, **context}
        return TemplateResponse(request, f"reviewlocks/admin/{name}.html", context, status=code)
