"""How the admin confirms a trade, runs it, and explains a refusal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from loanlocks.conf import trade_label
from loanlocks.exceptions import AlreadyCompleted, LockHeld, LockLost
from loanlocks.holds import Hold

from .trades import Refused


def trade_action(
    title: Any, form_class: type[forms.Form] = forms.Form, most: int = 500
) -> Callable[[Callable[..., None]], Any]:
    """Makes `run(admin, request, rows, **form_data)` an action with a confirmation page."""

    def decorate(run: Callable[..., None]) -> Any:
        def action(model_admin: Any, request: Any, queryset: Any) -> TemplateResponse | None:
            rows = list(queryset[: most + 1])
            if len(rows) > most:
                messages.error(request, _("Select no more than %(most)d.") % {"most": most})
                return None
            form = form_class(request.POST if "confirmed" in request.POST else None)
            if form.is_valid():
                run(model_admin, request, rows, **form.cleaned_data)
                return None
            context = model_admin.admin_site.each_context(request)
            context |= {"title": title, "form": form, "rows": rows, "action": run.__name__}
            return TemplateResponse(request, "lending/confirm.html", context)

        action.__name__ = run.__name__
        return admin.action(action, description=title, permissions=["trade"])

    return decorate


def describe(hold: Hold | None) -> str:
    if hold is None or hold.locked_at is None:
        return _("another trade")
    since = f"{timezone.localtime(hold.locked_at):%Y-%m-%d %H:%M:%S}"
    return _("%(trade)s since %(time)s") % {"trade": trade_label(hold.trade_code), "time": since}


@contextmanager
def reporting(request: Any, subject: object) -> Iterator[None]:
    try:
        yield
    except LockHeld as error:
        for loan_id, hold in list(error.holders.items())[:10]:
            text = _("Loan #%(loan)s is held by %(hold)s. Nothing was done.")
            messages.error(request, text % {"loan": loan_id, "hold": describe(hold)})
    except AlreadyCompleted:
        messages.warning(
            request, _("%(subject)s: this has already been done.") % {"subject": subject}
        )
    except LockLost:
        text = _("%(subject)s: the lock was lost before the trade was posted.")
        messages.error(request, text % {"subject": subject})
    except Refused as error:
        messages.error(request, f"{subject}: {error}")
    else:
        messages.success(request, _("%(subject)s: done.") % {"subject": subject})
