"""Force release: the action and its confirmation page."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from .. import arguments, locks
from ..exceptions import LockHeld, LockLost
from ..locks import Hold
from ..models import LoanLockHistory, Outcome
from .base import ReadOnlyAdmin

# Each hold is a form field, and Django accepts 1,000.
MOST_AT_ONCE = 500

CHANGED = _("Loan %(loan)s was not released: its lock has changed since the page was loaded.")
WORKING = _("Loan %(loan)s was not released: its holder is writing now. Try again in a moment.")


def hold_key(loan_id: str, version: int) -> str:
    return f"{version}:{loan_id}"


def parse_holds(keys: Sequence[str]) -> dict[str, int]:
    try:
        pairs = [key.split(":", 1) for key in keys]
        return {
            arguments.identifier(key): arguments.version(int(version)) for version, key in pairs
        }
    except ValueError as error:
        raise BadRequest("A hold is written as version:loan_id.") from error


class ForceReleaseForm(forms.Form):
    completed = forms.ChoiceField(
        label=_("Did the trade happen?"),
        label_suffix="",
        help_text=_("This answer applies to every hold above that is marked “once only”."),
        choices=[
            ("yes", _("Yes, and it is already posted. Never let it run again.")),
            ("unposted", _("Yes, or perhaps, but it is not posted.")),
            ("no", _("No, it certainly did not. Allow it to run again.")),
        ],
        widget=forms.RadioSelect,
    )
    reason = forms.CharField(
        label=_("Reason"), max_length=arguments.MAX_REASON, widget=forms.Textarea({"rows": 3})
    )

    def clean_completed(self) -> bool:
        if self.cleaned_data["completed"] == "unposted":
            raise forms.ValidationError(
                _(
                    "Then keep the lock: it is all that shows that a posting is missing. "
                    "Reconcile the hold, or have the trade posted first."
                )
            )
        return self.cleaned_data["completed"] == "yes"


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
        shown = parse_holds(request.POST.getlist("shown"))
        wanted = {loan_id: shown.get(loan_id, version) for loan_id, version in current.items()}
        return self._confirm(request, wanted, None)

    def force_release_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_force_release_permission(request):
            raise PermissionDenied
        posted = request.POST if request.method == "POST" else None
        return self._confirm(request, parse_holds((posted or request.GET).getlist("hold")), posted)

    def _confirm(self, request: HttpRequest, versions: dict[str, int], posted: Any) -> HttpResponse:
        current = locks.holders(versions).values()
        holds = [hold for hold in current if hold.version == versions[hold.loan_id]]
        form = ForceReleaseForm(posted)
        if not any(hold.once for hold in holds):
            del form.fields["completed"]
        if not versions:
            self.message_user(request, _("None of those loans is held."), messages.WARNING)
        elif form.is_valid():
            working = {h.loan_id for h in holds if not _force(request, h, **form.cleaned_data)}
            self._report(request, versions, form.cleaned_data["reason"], working)
        else:
            for loan_id in versions.keys() - {hold.loan_id for hold in holds}:
                self.message_user(request, CHANGED % {"loan": loan_id}, messages.ERROR)
        if form.is_valid() or not holds:
            return HttpResponseRedirect(self.url("loaninvoicelock_changelist"))
        shown = [(hold_key(hold.loan_id, hold.version), hold) for hold in holds]
        reconcilable = any(hold.reconcile and hold.needs_attention for hold in holds)
        return self.page(
            request,
            "force_release",
            _("Force release"),
            holds=shown,
            form=form,
            reconcilable=reconcilable,
        )

    def _report(
        self, request: HttpRequest, versions: dict[str, int], reason: str, working: set[str]
    ) -> None:
        """Read from the history, so that a form sent twice reports what the first one did."""
        forced = LoanLockHistory.objects.using(self.get_queryset(request).db).filter(
            loan_id__in=versions,
            version__in=versions.values(),
            outcome=Outcome.FORCED,
            forced_by=request.user.get_username(),
            reason=reason,
        )
        released = versions.items() & set(forced.values_list("loan_id", "version"))
        for loan_id, _version in sorted(versions.items() - released):
            text = WORKING if loan_id in working else CHANGED
            self.message_user(request, text % {"loan": loan_id}, messages.ERROR)
        if count := len(released):
            done = ngettext("Released %(count)d lock.", "Released %(count)d locks.", count)
            self.message_user(request, done % {"count": count}, messages.SUCCESS)


def _force(request: HttpRequest, hold: Hold, reason: str, completed: bool | None = None) -> bool:
    """False if the holder is writing, so that the hold could not be reached."""
    try:
        with suppress(LockLost):
            locks.force_release(
                hold.loan_id,
                version=hold.version,
                by=request.user,
                reason=reason,
                completed=completed if hold.once else None,
            )
    except LockHeld:
        return False
    return True
