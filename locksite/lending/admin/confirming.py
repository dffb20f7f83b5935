"""A trade's confirmation page. Sending it acts once, on exactly the rows that it showed."""

from collections.abc import Callable, Iterator
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core import signing
from django.db.models import QuerySet
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from locksite.submissions import Result, act_once

Trade = Callable[..., Iterator[Result]]


def trade_action(
    title: Any, form_class: type[forms.Form] = forms.Form, most: int = 500, hint: Any = ""
) -> Callable[[Trade], Any]:
    """Makes the generator `trade(admin, user, rows, **form_data)` an admin action.

    Each row's `seen` is its fingerprint when the page was first shown. `hint` tells somebody who
    selects more than `most` what to do instead.
    """

    def decorate(trade: Trade) -> Any:
        name = trade.__name__

        def action(model_admin: Any, request: Any, selected: QuerySet) -> TemplateResponse | None:
            confirmed = "shown" in request.POST
            rows = _shown(request, model_admin.model, name) if confirmed else selected[: most + 1]
            if not rows:
                messages.error(request, _("Nothing was done. Select the rows again."))
                return None
            if len(rows) > most:
                text = _("Select no more than %(most)d.") % {"most": most}
                messages.error(request, f"{text} {hint}")
                return None
            form = form_class(request.POST if confirmed else None)
            if form.is_valid():
                act_once(request, trade(model_admin, request.user, rows, **form.cleaned_data))
                return None
            # A page that comes back with an error shows the rows as they are now.
            shown = [(row.pk, getattr(row, "fingerprint", "")) for row in rows]
            hidden = {
                "action": name,
                ACTION_CHECKBOX_NAME: shown[0][0],  # or the admin would not call the action
                "shown": signing.dumps(shown, salt=name, compress=True),
            }
            back = request.get_full_path()
            return confirmation(model_admin, request, title, form, back, rows=rows, hidden=hidden)

        action.__name__ = name
        return admin.action(action, description=title, permissions=["trade"])

    return decorate


def confirmation(
    model_admin: Any, request: Any, title: Any, form: forms.Form, back: str, **context: Any
) -> TemplateResponse:
    context |= model_admin.admin_site.each_context(request)
    context |= {"title": title, "form": form, "back": back, "opts": model_admin.opts}
    return TemplateResponse(request, "lending/confirm.html", context)


def _shown(request: Any, model: Any, action: str) -> list[Any]:
    """Not through the list's filters, which a row may have left since."""
    try:
        shown = signing.loads(request.POST["shown"], salt=action)
    except signing.BadSignature:
        return []
    rows = model.objects.in_bulk([pk for pk, _seen in shown])
    for pk, seen in shown:
        rows[pk].seen = seen
    return [rows[pk] for pk, _seen in shown]
