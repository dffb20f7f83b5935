"""Makes a host's ModelAdmin take and respect the review lock."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.auth.decorators import login_not_required
from django.db import router, transaction
from django.db.models import QuerySet
from django.forms import BooleanField
from django.http import Http404, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect

from .. import events, people
from ..exceptions import LockStoreUnavailable
from ..queues import keys, registry
from ..store import ADMIN
from ..views import banner, heartbeat
from .forms import conflict_error, merging_form, merging_formset, refusing
from .merge import STATE_FIELD, Merge
from .queue import AdminQueue

if TYPE_CHECKING:
    Base = admin.ModelAdmin
else:
    Base = object


@dataclass(slots=True)
class Visit:
    """What the mixin knows about one request for a change page or the list."""

    merge: Merge
    wanted: str | None = None  # what the next get_object() is for: "change" or "delete"
    lock: banner.Status | None = None


class _Interrupt(Exception):
    """Ends a view of Django's with this response."""


def _visit(request: Any) -> Visit:
    if not hasattr(request, "review_visit"):
        request.review_visit = Visit(Merge(request.POST))
    return request.review_visit


def _save_token(request: Any) -> str:
    """The same for a form that is sent twice."""
    if STATE_FIELD not in request.POST:
        return ""
    posted = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    files = sorted((name, file.name, file.size) for name, file in request.FILES.items())
    return sha256(json.dumps([posted, files]).encode()).hexdigest()[:32]


class ReviewLockAdminMixin(Base):
    """Put it before ModelAdmin among the bases."""

    review_lock_timeout: float = 3600

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.review_locks = AdminQueue(self.model, self.review_lock_timeout)
        registry.admin_queues[self.review_locks.store.label] = self.review_locks

    # The change and delete pages

    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        _visit(request).wanted = None if "_saveasnew" in request.POST else "change"
        try:
            return super().changeform_view(request, *args, **kwargs)
        except _Interrupt as interrupt:
            return interrupt.args[0]

    def delete_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        _visit(request).wanted = "delete"
        try:
            return super().delete_view(request, *args, **kwargs)
        except _Interrupt as interrupt:
            return interrupt.args[0]

    def get_object(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """The first look-up of those two pages, inside their transaction, meets the lock."""
        visit, queue = _visit(request), self.review_locks
        wanted, visit.wanted = visit.wanted, None
        obj = super().get_object(request, *args, **kwargs)
        if obj is not None and wanted and request.method == "POST":
            queue.lock_rows(queue.get_queryset(None).filter(pk=obj.pk))
            obj = super().get_object(request, *args, **kwargs)
        if obj is None or not wanted:
            return obj
        key = queue.key_of(obj)
        if wanted == "delete":
            if self.has_delete_permission(request, obj) and (
                text := self._objection(request, [key])
            ):
                self.message_user(request, text, messages.ERROR)
                raise _Interrupt(HttpResponseRedirect(self._review_url("changelist")))
        elif self.has_change_permission(request, obj):
            if (token := _save_token(request)) and events.current().filter(token=token).exists():
                raise _Interrupt(self.response_change(request, obj))
            visit.lock = banner.claim(queue, key, request.user, expect_page=True)
        return obj

    def has_change_permission(self, request: Any, obj: Any = None) -> bool:
        if obj is not None and request.method != "POST":
            lock = _visit(request).lock
            if lock and not lock.held:
                return False
        return super().has_change_permission(request, obj)

    def has_view_or_change_permission(self, request: Any, obj: Any = None) -> bool:
        locked_out = obj is not None and _visit(request).lock is not None
        return locked_out or super().has_view_or_change_permission(request, obj)

    def get_form(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        form_class: Any = super().get_form(request, *args, **kwargs)
        lock, merge = _visit(request).lock, _visit(request).merge
        if lock is None:
            return form_class

        def objection(form: Any) -> Any:
            if not lock.held:
                return _("Not saved. %(why)s") % {"why": lock.message}
            return form.has_conflict and conflict_error()

        return refusing(merging_form(form_class, merge), objection)

    def get_formsets_with_inlines(self, request: Any, obj: Any = None) -> Iterator[Any]:
        visit = _visit(request)
        for formset, inline in super().get_formsets_with_inlines(request, obj):
            editable = visit.lock and inline.has_change_permission(request, obj)
            yield (merging_formset(formset, visit.merge) if editable else formset), inline

    def render_change_form(self, request: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        response: Any = super().render_change_form(request, context, *args, **kwargs)
        if lock := _visit(request).lock:
            for inline in context["inline_admin_formsets"]:
                # The admin pairs the forms with the rows that there are now, which may be others.
                rows = [form.instance for form in inline.formset.initial_forms]
                if inline.formset.is_bound:
                    shown = [None if row._state.adding else row for row in rows]
                    inline.formset.get_queryset = shown.copy
            key = self.review_locks.key_of(context["original"])
            self._wrap(request, response, "change_form").update(
                status=lock,
                read_only=not lock.held and request.method != "POST",
                url=self._review_url("review_lock", keys.to_url(key)),
                login_url=reverse("admin:login", current_app=self.admin_site.name),
            )
        return response

    def log_change(self, request: Any, obj: Any, message: Any) -> Any:
        if message:
            queue, user = self.review_locks, request.user
            changes = message if isinstance(message, list) else []
            events.record(
                events.Kind.EDITED,
                user,
                people.key(user),
                queue=ADMIN,
                subject=queue.store.label,
                report_id=queue.key_of(obj),
                token=_save_token(request),
                data={"changes": json.loads(json.dumps(changes, default=str))} if changes else None,
            )
        return super().log_change(request, obj, message)

    def response_change(self, request: Any, obj: Any) -> HttpResponse:
        if _visit(request).lock:
            queue = self.review_locks
            key, using = queue.key_of(obj), router.db_for_write(self.model)
            transaction.on_commit(lambda: queue.free_after_saving(key, request.user), using)
        return super().response_change(request, obj)

    def get_urls(self) -> list[URLPattern]:
        # Not admin_view(): its redirect to the login page would hide a 401 from the script.
        @login_not_required
        @never_cache
        @csrf_protect
        def beat(request: Any, report: str) -> HttpResponse:
            if not self.admin_site.has_permission(request):
                return JsonResponse({"state": "signed-out"}, status=401)
            key = self.review_locks.to_key(keys.from_url(report))
            if key is None:
                raise Http404
            obj = self.get_object(request, key)
            allowed = obj is not None and self.has_change_permission(request, obj)
            return heartbeat.answer(request, self.review_locks, key, allowed)

        name = f"{self.opts.app_label}_{self.opts.model_name}_review_lock"
        return [path("<str:report>/review-lock/", beat, name=name), *super().get_urls()]

    # The list

    def changelist_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        response: Any
        if "_save" in request.POST:  # the edited rows stay locked from their check to their save
            with transaction.atomic(router.db_for_write(self.model)):
                response = super().changelist_view(request, *args, **kwargs)
        else:
            response = super().changelist_view(request, *args, **kwargs)
        changelist = (getattr(response, "context_data", None) or {}).get("cl")
        if formset := getattr(changelist, "formset", None):
            formset.forms  # noqa: B018  (making them adds them to the merge)
            self._wrap(request, response, "change_list")
        return response

    def get_list_display(self, request: Any) -> Any:
        columns = super().get_list_display(request)
        return columns if "review_lock_holder" in columns else [*columns, "review_lock_holder"]

    @admin.display(description=gettext_lazy("locked by"))
    def review_lock_holder(self, obj: Any) -> str:
        return getattr(obj, "_review_lock_holder", "")

    def get_changelist_instance(self, request: Any) -> Any:
        changelist = super().get_changelist_instance(request)
        rows = {self.review_locks.key_of(obj): obj for obj in changelist.result_list}
        try:
            names = {k: held.name for k, held in self.review_locks.who_holds(list(rows)).items()}
        except LockStoreUnavailable:
            names = dict.fromkeys(rows, _("unknown"))
        for key, name in names.items():
            rows[key]._review_lock_holder = name
        return changelist

    def get_changelist_form(self, request: Any, **kwargs: Any) -> Any:
        def objection(form: Any) -> str | None:
            key = self.review_locks.key_of(form.instance) if form.has_changed() else None
            return key and self._objection(request, [key])

        return refusing(super().get_changelist_form(request, **kwargs), objection)

    def get_changelist_formset(self, request: Any, **kwargs: Any) -> Any:
        formset_class = super().get_changelist_formset(request, **kwargs)
        queue = self.review_locks

        class Locking(merging_formset(formset_class, _visit(request).merge)):  # type: ignore[misc]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs)
                if self.is_bound:
                    queue.lock_rows(self.queryset)

        return Locking

    def response_action(self, request: Any, queryset: QuerySet, *args: Any, **kwargs: Any) -> Any:
        if self._action_only_reads(request):
            return super().response_action(request, queryset, *args, **kwargs)
        chosen = queryset
        if not BooleanField().to_python(request.POST.get("select_across")):
            chosen = queryset.filter(pk__in=request.POST.getlist(ACTION_CHECKBOX_NAME))
        with transaction.atomic(router.db_for_write(self.model)):
            objection = self._objection(request, self.review_locks.lock_rows(chosen))
            if not objection:
                return super().response_action(request, queryset, *args, **kwargs)
        self.message_user(request, _("Nothing was done. %(why)s") % {"why": objection}, "error")
        return HttpResponseRedirect(request.get_full_path())

    def _action_only_reads(self, request: Any) -> bool:
        """Whether the chosen action is declared with permissions=["view"]."""
        names, index = request.POST.getlist("action"), request.POST.get("index", "0")
        name = dict(zip(map(str, range(len(names))), names, strict=True)).get(index)
        action: Any = self.get_actions(request).get(name or "", [None])
        function = getattr(action, "func", None) or action[0]
        return "view" in getattr(function, "allowed_permissions", ())

    def _objection(self, request: Any, report_keys: list[str]) -> str | None:
        """Names the first few of these rows that others hold."""
        queue, wanted = self.review_locks, set(report_keys)
        try:
            claims = queue.who_holds(report_keys if len(report_keys) <= 100 else None)
        except LockStoreUnavailable:
            return banner.unavailable().message
        held = [key for key, by in claims.items() if key in wanted and by.user != request.user]
        text = _("%(report)s is locked by %(name)s.")
        reports = queue.find_all(held[:10], request.user).items()
        return " ".join(text % {"report": obj, "name": claims[key].name} for key, obj in reports)

    def _wrap(self, request: Any, response: Any, template: str) -> dict[str, Any]:
        """Extend the template that the admin chose, so that a custom one has our parts too."""
        merge = _visit(request).merge
        merge.prepare_to_show()
        ours = {"parent": response.resolve_template(response.template_name), "merge": merge}
        response.context_data["review_lock"] = ours
        response.template_name = f"reviewlocks/admin/{template}.html"
        return ours

    def _review_url(self, view: str, *args: str) -> str:
        name = f"admin:{self.opts.app_label}_{self.opts.model_name}_{view}"
        return reverse(name, args=args, current_app=self.admin_site.name)
