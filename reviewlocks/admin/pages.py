"""The live locks, straight from Redis, and the events. Both are read-only."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _

from .. import export, oversight, queues
from ..exceptions import LockStoreUnavailable
from ..models import ReviewEvent
from ..views import banner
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

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        try:
            return super().get_changelist_instance(request)
        except (OverflowError, ValueError) as error:  # such as a date that UTC cannot express
            raise IncorrectLookupParameters(error) from error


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
        shown = (queue for queue in queues.all_queues() if not queue.is_hidden_from(request.user))
        return [(queue.name, queue.get_title()) for queue in shown]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        name = self.value()
        return queryset.filter(queue=name.replace("\0", "")) if name else queryset


class ReviewEventAdmin(CappedCountMixin, ReadOnlyAdmin):
    change_list_template = "reviewlocks/admin/event_list.html"
    list_display = ["created_at", "kind", "source", "report_id", "user_name", "outcome", "note"]
    list_filter = ["kind", QueueFilter, ("created_at", admin.DateFieldListFilter)]
    search_fields = ["user_name"]
    ordering = ["-id"]
    fields = tuple(export.COLUMNS)
    actions = None  # the exports are links, which every admin theme shows

    @admin.display(description=_("queue"), ordering="queue")
    def source(self, event: ReviewEvent) -> Any:
        return oversight.queue_title(event.queue)

    @admin.display(description=_("decision"), ordering="decision")
    def outcome(self, event: ReviewEvent) -> Any:
        label = oversight.decision_label(event.queue, event.decision)
        return _("%(decision)s (undone)") % {"decision": label} if event.undone else label

    @admin.display(description=_("comment or reason"))
    def note(self, event: ReviewEvent) -> str:
        return Truncator(event.comment).chars(80)

    def get_queryset(self, request: HttpRequest) -> Any:
        hidden = oversight.hidden_queues(request.user)
        return super().get_queryset(request).exclude(queue__in=hidden)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        text = search_term.strip()
        of_report = queryset.filter(report_id__in=[text, text.removeprefix("#")])
        if text.startswith("#") or text.isdecimal() or (text and of_report.exists()):
            return of_report, False
        return super().get_search_results(request, queryset, search_term)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.export_view)
        ours = path("export.<slug:kind>", view, name="reviewlocks_reviewevent_export")
        return [ours, *super().get_urls()]

    def export_view(self, request: HttpRequest, kind: str) -> Any:
        """The events that the list's filters and search select."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        if kind not in export.FORMATS:
            raise Http404
        try:
            return export.FORMATS[kind](self.get_changelist_instance(request).queryset)
        except ValidationError as error:
            self.message_user(request, error.message, messages.ERROR)
        except IncorrectLookupParameters:
            pass  # the list deals with it
        return HttpResponseRedirect(f"./?{request.GET.urlencode()}")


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
                for claim in oversight.live_claims(request.user)
                if search.removeprefix("#") == claim.record.id
                or search.casefold() in claim.holder_name.casefold()
            ]
            page = Paginator(claims, 100).get_page(request.GET.get("p"))
            return self._page(request, "lock_list", page=page, search=search, may_force=may_force)
        except LockStoreUnavailable:
            return self._page(request, "lock_list", 503, outage=banner.unavailable().message)

    def _force_release(self, request: HttpRequest) -> HttpResponse:
        step = oversight.ForceRelease(request, oversight.live_claims(request.user))
        if step.needs_confirming():
            return self._page(request, "force_release", step=step, title=_("Force release"))
        step.release_and_report()
        return HttpResponseRedirect(request.get_full_path())

    def _page(self, request: Any, name: str, code: int = 200, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        shell = {"opts": self.opts, "title": capfirst(self.opts.verbose_name_plural)}
        context = {**self.admin_site.each_context(request), **shell, **context}
        return TemplateResponse(request, f"reviewlocks/admin/{name}.html", context, status=code)
