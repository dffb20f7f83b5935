"""The page on which a holder, or a lead, passes a report to a colleague."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from .. import events, people
from ..exceptions import ClaimLost
from ..forms import MAX_REASON
from ..queues import Queue, registry
from . import banner
from .access import filters, list_url, page, posted_token, refusal, report_url, show, tell


class HandOverForm(forms.Form):
    to = forms.ChoiceField(label=gettext_lazy("Colleague"))
    note = forms.CharField(
        label=gettext_lazy("Note"),
        help_text=gettext_lazy("They will see this beside the report."),
        required=False,
        max_length=MAX_REASON,
        widget=forms.Textarea({"rows": 3}),
    )


@page("POST", for_reviewers=False)
def hand_over(request: Any, queue: Queue, key: str) -> HttpResponse:
    user = request.user
    if not queue.lets_free(user):
        queue.check(user)
    held, chosen = queue.who_holds([key]).get(key), filters(request, queue)
    from_board = "board" in request.GET
    done = reverse("reviewlocks:board") if from_board else list_url(queue, chosen)
    if request.method == "POST" and _report_handover(request, key):
        return HttpResponseRedirect(done)
    source = held and registry.by_name.get(held.record.queue)
    if not (held and source and (held.user == user or source.lets_free(user))):
        return _too_late(request, done)

    colleagues = {people.key(each): each for each in source.get_colleagues(held.user)}
    form: Any = HandOverForm(request.POST if request.method == "POST" else None)
    form.fields["to"].choices = [("", "—"), *((k, people.name(c)) for k, c in colleagues.items())]
    if form.is_valid():
        to, note = colleagues[form.cleaned_data["to"]], form.cleaned_data["note"]
        try:
            queue.hand_over(key, user, posted_token(request), to=to, note=note)
        except ValidationError as error:
            form.add_error(None, error)
        except ClaimLost:
            if not _report_handover(request, key):
                return _too_late(request, done)
            return HttpResponseRedirect(done)
        else:
            _report_handover(request, key)
            return HttpResponseRedirect(done)
    is_working_on_it = held.user == user and not held.record.waiting
    context = {
        "form": form,
        "key": key,
        "holder": held,
        "token": posted_token(request) or held.record.token,
        "lock": is_working_on_it and banner.held(held.record.token),
        "heartbeat_url": report_url(source, key, view="heartbeat"),
        "back": done if from_board else report_url(queue, key, chosen),
    }
    return show(request, "reviewlocks/hand_over.html", context)


def _report_handover(request: Any, key: str) -> bool:
    """Tell the user of the handover that this form has made, now or when it was first sent."""
    made = events.current().filter(kind=events.Kind.HANDED_OVER, user=request.user)
    if event := made.filter(token=posted_token(request)).first():
        text = _("Report %(id)s is handed over to %(name)s.")
        tell(request, messages.SUCCESS, text % {"id": key, "name": event.receiver_name})
    return event is not None


def _too_late(request: Any, address: str) -> HttpResponse:
    text = _("That lock has ended or changed hands, so it cannot be handed over.")
    if request.method == "POST":
        return refusal(request, text, 409, only=["note"])
    tell(request, messages.WARNING, text)
    return HttpResponseRedirect(address)
