"""Makes a host's ModelAdmin take and respect the review lock."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ValidationError
from django.db import router, transaction
from django.db.models import QuerySet
from django.forms import BooleanField
from django.http import Http404, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect

from .. import events, keys, people, registry, status
from ..exceptions import LockStoreUnavailable
from ..model_queue import ModelQueue

if TYPE_CHECKING:
    Base = admin.ModelAdmin
else:
    Base = object


class AdminQueue(ModelQueue):
    """The admin's way to a model's locks. The ModelAdmin checks the permissions."""

    max_held = None

    def __init__(self, model: Any, timeout: float) -> None:
        self.model, self.timeout = model, timeout
        super().__init__("(admin)")

    def allows(self, user: Any) -> bool:
        return True

    def get_queryset(self, user: Any) -> QuerySet:
        return self.model._base_manager.all()

    def describe(self, report: Any) -> list[tuple[Any, Any]]:
        return [(f.name, f.value_to_string(report)) for f in report._meta.concrete_fields]


def _refusing(form_class: Any, objection: Callable[[Any], str | None]) -> Any:
    """A refusal that is a form error comes back with the typed text."""

    def clean(form: Any) -> Any:
        if text := objection(form):
            form.add_error(None, ValidationError(text, "locked"))
        return form_class.clean(form)

    return type(form_class.__name__, (form_class,), {"clean": clean})


class ReviewLockAdminMixin(Base):
    """Put it before ModelAdmin among the bases."""

    review_lock_timeout: float = 3600

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.review_locks = AdminQueue(self.model, self.review_lock_timeout)
        registry.admin_queues[self.review_locks.store.label] = self.review_locks

    # The change and delete pages

    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        request.review_lock_wanted = "_saveasnew" not in request.POST and "change"
        return super().changeform_view(request, *args, **kwargs)

    def delete_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        request.review_lock_wanted = "delete"
        try:
            return super().delete_view(request, *args, **kwargs)
        except _Held as held:
            self.message_user(request, str(held), messages.ERROR)
            return HttpResponseRedirect(self._review_url("changelist"))

    def get_object(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """The first look-up of those two pages, inside their transaction, meets the lock."""
        wanted = vars(request).pop("review_lock_wanted", None)
        obj = super().get_object(request, *args, **kwargs)
        if obj is None or not wanted:
            return obj
        if request.method == "POST":
            # The row lock that a reviewer's decision takes, and then a fresh read.
            rows = self.model._base_manager.using(router.db_for_write(self.model))
            list(rows.filter(pk=obj.pk).select_for_update().values_list("pk"))
            obj = super().get_object(request, *args, **kwargs)
        if obj is None:
            return None
        if wanted == "delete":
            if self.has_delete_permission(request, obj) and (text := self._objection(request, obj)):
                raise _Held(text)
        elif self.has_change_permission(request, obj):
            queue = self.review_locks
            request.review_lock = status.claim(queue, queue.key_of(obj), request.user)
            request.review_fingerprint = queue.fingerprint(obj)
        return obj

    def has_change_permission(self, request: Any, obj: Any = None) -> bool:
        lock = getattr(request, "review_lock", None)
        if obj is not None and lock and not lock.held and request.method != "POST":
            return False
        return super().has_change_permission(request, obj)

    def has_view_or_change_permission(self, request: Any, obj: Any = None) -> bool:
        locked_out = obj is not None and hasattr(request, "review_lock")
        return locked_out or super().has_view_or_change_permission(request, obj)

    def get_form(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        form_class = super().get_form(request, *args, **kwargs)
        if request.method != "POST" or not hasattr(request, "review_lock"):
            return form_class

        def objection(form: Any) -> str | None:
            if not request.review_lock.held:
                return _("Not saved. %(why)s") % {"why": request.review_lock.message}
            now = request.review_fingerprint
            if request.POST.get("_review_fingerprint", now) != now:
                return _(
                    "Not saved: somebody changed this after you opened it. "
                    "Saving again will overwrite their changes."
                )
            return None

        return _refusing(form_class, objection)

    def render_change_form(self, request: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        response: Any = super().render_change_form(request, context, *args, **kwargs)
        if lock := getattr(request, "review_lock", None):
            key = self.review_locks.key_of(context["original"])
            # Wraps the template that the admin chose, so that a custom one has the banner too.
            response.context_data["review_lock"] = {
                "parent": response.resolve_template(response.template_name),
                "status": lock,
                "fingerprint": request.review_fingerprint,
                "read_only": not lock.held and request.method != "POST",
                "url": self._review_url("review_lock", keys.to_url(key)),
                "login_url": reverse("admin:login", current_app=self.admin_site.name),
            }
            response.template_name = "reviewlocks/admin/change_form.html"
        return response

    def response_change(self, request: Any, obj: Any) -> HttpResponse:
        if lock := getattr(request, "review_lock", None):
            pk = obj.pk

            def release() -> None:
                try:
                    self.review_locks.release(pk, request.user, lock.token)
                except LockStoreUnavailable:
                    events.logger.warning("report=%r: not released after saving", str(pk))

            transaction.on_commit(release, router.db_for_write(self.model))
        return super().response_change(request, obj)

    def get_urls(self) -> list[URLPattern]:
        # Not admin_view(): its redirect to the login page would hide a 401 from the script.
        @login_not_required
        @never_cache
        @csrf_protect
        def heartbeat(request: Any, report: str) -> HttpResponse:
            if not self.admin_site.has_permission(request):
                return JsonResponse({"state": "signed-out"}, status=401)
            key = self.review_locks.to_key(keys.from_url(report))
            if key is None:
                raise Http404
            obj = self.get_object(request, key)
            allowed = obj is not None and self.has_change_permission(request, obj)
            return status.heartbeat(request, self.review_locks, key, allowed)

        name = f"{self.opts.app_label}_{self.opts.model_name}_review_lock"
        return [path("<str:report>/review-lock/", heartbeat, name=name), *super().get_urls()]

    # The list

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
            names = self._holders(list(rows))
        except LockStoreUnavailable:
            names = dict.fromkeys(rows, _("unknown"))
        for key, name in names.items():
            rows[key]._review_lock_holder = name
        return changelist

    def get_changelist_form(self, request: Any, **kwargs: Any) -> Any:
        return _refusing(
            super().get_changelist_form(request, **kwargs),
            lambda form: self._objection(request, form.instance) if form.has_changed() else None,
        )

    def response_action(self, request: Any, queryset: QuerySet, *args: Any, **kwargs: Any) -> Any:
        chosen = queryset
        if not BooleanField().to_python(request.POST.get("select_across")):
            chosen = queryset.filter(pk__in=request.POST.getlist(ACTION_CHECKBOX_NAME))
        try:
            held = chosen.filter(pk__in=self.review_locks.ids_locked_by_others(request.user))
            objections = list(filter(None, (self._objection(request, obj) for obj in held[:10])))
        except LockStoreUnavailable:
            objections = [status.unavailable().message]
        if not objections:
            return super().response_action(request, queryset, *args, **kwargs)
        text = _("Nothing was done. %(why)s") % {"why": " ".join(objections)}
        self.message_user(request, text, messages.ERROR)
        return HttpResponseRedirect(request.get_full_path())

    def _holders(self, report_keys: list[str], other_than: Any = None) -> dict[str, str]:
        records = self.review_locks.live(self.review_locks.store.read(report_keys)[1])
        users = people.fetch(record.user for record in records)
        me = other_than and people.key(other_than)
        return {r.id: people.name(users.get(r.user)) for r in records if r.user != me}

    def _objection(self, request: Any, obj: Any) -> str | None:
        try:
            names = self._holders([self.review_locks.key_of(obj)], request.user)
        except LockStoreUnavailable:
            return status.unavailable().message
        for name in names.values():
            return _("%(report)s is locked by %(name)s.") % {"report": obj, "name": name}
        return None

    def _review_url(self, view: str, *args: str) -> str:
        name = f"admin:{self.opts.app_label}_{self.opts.model_name}_{view}"
        return reverse(name, args=args, current_app=self.admin_site.name)


class _Held(Exception):
    pass
