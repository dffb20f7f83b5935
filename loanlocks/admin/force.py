"""Force release: the action and its confirmation page."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from .. import conf, locks, reads, terms
from ..exceptions import LockHeld, LockLost
from ..holds import Hold
from .base import ReadOnlyAdmin

# Each hold is a form field, and Django accepts 1,000.
MOST_AT_ONCE = 500

CHANGED = _("Loan %(loan)s was not released: its lock has changed since the page was loaded.")
WORKING = _("Loan %(loan)s was not released: its holder is writing now. Try again in a moment.")


def hold_key(loan_id: str, version: int) -> str:
    return f"{version}:{loan_id}"


def _versions(keys: Sequence[str]) -> dict[str, int]:
    try:
        pairs = [key.split(":", 1) for key in keys]
        return {terms.identifier(loan_id): int(version) for version, loan_id in pairs}
    except ValueError as error:
        raise BadRequest("A hold is written as version:loan_id.") from error


class ForceReleaseForm(forms.Form):
    completed = forms.TypedChoiceField(
        label=_("Did the trade complete?"),
        label_suffix="",
        help_text=_("This answer applies to every hold above that is marked “once only”."),
        coerce=lambda value: value == "yes",
        choices=[
            ("yes", _("Yes, it happened. Refuse this serial from now on.")),
            ("no", _("No, it certainly did not. Allow it to run again.")),
        ],
        widget=forms.RadioSelect,
    )
    reason = forms.CharField(
        label=_("Reason"), max_length=terms.MAX_REASON, widget=forms.Textarea({"rows": 3})
    )


class ForceReleaseMixin(ReadOnlyAdmin):
    actions = ["force_release"]

    def has_force_release_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("loanlocks.force_release")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or self.has_force_release_permission(request)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.force_release_view)
        name = "loanlocks_loaninvoicelock_force_release"
        return [path("force-release/", view, name=name), *super().get_urls()]

    @admin.action(description=_("Force-release the selected locks"), permissions=["force_release"])
    def force_release(self, request: HttpRequest, queryset: Any) -> HttpResponse:
        current = dict(queryset.held().values_list("pk", "version")[: MOST_AT_ONCE + 1])
        if len(current) > MOST_AT_ONCE:
            text = _("Select at most %(count)d locks at a time.") % {"count": MOST_AT_ONCE}
            self.message_user(request, text, messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())
        shown = _versions(request.POST.getlist("shown"))
        wanted = {loan_id: shown.get(loan_id, version) for loan_id, version in current.items()}
        return self._confirm(request, wanted, None)

    def force_release_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_force_release_permission(request):
            raise PermissionDenied
        posted = request.POST if request.method == "POST" else None
        return self._confirm(request, _versions((posted or request.GET).getlist("hold")), posted)

    def _confirm(self, request: HttpRequest, versions: dict[str, int], posted: Any) -> HttpResponse:
        current = reads.holds(reads.database(), list(versions))
        holds = []
        for loan_id, version in versions.items():
            if loan_id in current and current[loan_id].version == version:
                holds.append(current[loan_id])
            else:
                self.message_user(request, CHANGED % {"loan": loan_id}, messages.ERROR)
        if not versions:
            self.message_user(request, _("None of those loans is held."), messages.WARNING)
        form = ForceReleaseForm(posted)
        if not any(hold.once for hold in holds):
            del form.fields["completed"]
        if form.is_valid():
            self._release(request, holds, **form.cleaned_data)
        if form.is_valid() or not holds:
            return HttpResponseRedirect(self.url("loaninvoicelock_changelist"))
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "media": self.media,
            "title": _("Force release"),
            "holds": [
                (hold_key(hold.loan_id, hold.version), conf.trade_label(hold.trade_code), hold)
                for hold in holds
            ],
            "form": form,
        }
        request.current_app = self.admin_site.name
        return TemplateResponse(request, "loanlocks/admin/force_release.html", context)

    def _release(
        self, request: HttpRequest, holds: list[Hold], reason: str, completed: bool | None = None
    ) -> None:
        count = 0
        for hold in holds:
            try:
                locks.force_release(
                    hold.loan_id,
                    version=hold.version,
                    by=request.user,
                    reason=reason,
                    completed=completed if hold.once else None,
                )
                count += 1
            except (LockLost, LockHeld) as error:
                text = CHANGED if isinstance(error, LockLost) else WORKING
                self.message_user(request, text % {"loan": hold.loan_id}, messages.ERROR)
        if count:
            done = ngettext("Released %(count)d lock.", "Released %(count)d locks.", count)
            self.message_user(request, done % {"count": count}, messages.SUCCESS)
