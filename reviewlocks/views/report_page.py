"""Draws the review page: fresh, or coming back with what was posted."""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.forms.utils import ErrorDict
from django.http import HttpResponse, QueryDict
from django.utils import timezone
from django.utils.translation import gettext as _

from .. import drafts, forms
from ..events import Kind
from ..exceptions import LockStoreUnavailable
from ..queues import Claim, Queue
from . import banner, heartbeat, story, typed
from .access import filters, list_url, posted_token, query_string, report_url, show


def fresh(request: Any, queue: Queue, key: str, claim: Claim | None = None) -> HttpResponse:
    """With the user's draft filled in if it is about this content, and offered if it is not.

    `claim` is the one that this request has just made, if it made one.
    """
    user = request.user
    report = claim.report if claim else queue.find(key, user)
    history, draft = queue.history(key), drafts.load(queue.name, key, user)
    texts = [QueryDict(draft.data), QueryDict(draft.earlier)] if draft else []
    if report is None:
        return _gone(request, queue, banner.gone(user, history), texts, 404)
    lock = banner.current(queue, key, user, story=history)
    if lock.state == "unavailable":
        raise LockStoreUnavailable("Redis is not available.")
    fingerprint = queue.fingerprint(report)
    fits = bool(draft and draft.data and draft.about == drafts.topic(fingerprint, history))
    form = _form(queue, texts.pop(0) if fits else None, report, user)
    context = {"form": form, "restored": fits, "fingerprint": fingerprint, "lock": lock}
    if claim and lock.held:  # the server has no news for this page yet
        context["first_beat"] = min(heartbeat.FIRST_BEAT_AFTER, heartbeat.interval(queue))
    return _page(request, queue, report, history, texts, context)


def posted(
    request: Any,
    queue: Queue,
    key: str,
    code: int = 200,
    problem: Any = "",
    error: ValidationError | None = None,
    lock: banner.Status | None = None,
) -> HttpResponse:
    """With the posted text in the form, and why it was not taken."""
    user, token, text = request.user, posted_token(request), typed.from_post(request.POST)
    notices = [("bad", problem)] if problem else []
    history = queue.history(key)
    try:
        report = queue.find(key, user)
    except LockStoreUnavailable:  # a remote queue's reports are kept in Redis too
        return _gone(request, queue, banner.unavailable(token), [text], 503, notices)
    if report is None:
        return _gone(request, queue, banner.gone(user, history, token), [text], code, notices)
    filled, fingerprint = text.copy(), queue.fingerprint(report)
    if fingerprint != (old := request.POST.get("fingerprint", "")):
        notices.append(("warn", _changed(queue, report, old)))
        # Corrections to the old content are offered, and not written over the new.
        blank = queue.get_form(None, report, user)
        current = QueryDict(forms.as_draft(blank, {}))
        for name in forms.corrected_fields(queue.form_class):
            filled.setlist(name, current.getlist(name))
    context = {
        "form": _form(queue, filled, report, user, error),
        "posted": True,
        "fingerprint": fingerprint,
        "lock": lock or banner.current(queue, key, user, token, history),
        "notices": notices,
    }
    return _page(request, queue, report, history, [text] * (filled != text), context, code)


def _changed(queue: Queue, report: Any, fingerprint: str) -> str:
    text = _("This report changed after you opened it. Read it again before you decide.")
    labels = ", ".join(str(queue.label(name)) for name in queue.changed_fields(report, fingerprint))
    return f"{text} {_('Changed')}: {labels}" if labels else text


def _form(queue: Queue, data: Any, report: Any, user: Any, error: Any = None) -> Any:
    """The form with the typed text in it, and no errors but those that refused it."""
    form = queue.get_form(data, report, user)
    if form.is_bound:
        for name in forms.untouched(form):  # so that a field which was left out is not blank
            form.fields[name].bound_data = lambda data, initial: initial
        # Not validated: that would write a ModelForm's text into the report that is shown.
        form._errors, form.cleaned_data = ErrorDict(), {}
    if error:
        by_field = error.error_dict if hasattr(error, "error_dict") else {"": error.error_list}
        for name, errors in by_field.items():
            form.add_error(name if name in form.fields else None, ValidationError(errors))
    return form


def _page(
    request: Any,
    queue: Queue,
    report: Any,
    history: list[Any],
    earlier: Sequence[QueryDict],
    context: dict[str, Any],
    code: int = 200,
) -> HttpResponse:
    key, chosen, due = queue.key_of(report), filters(request, queue), queue.due_at(report)
    shown = [(queue.label(name), queue.show(report, name)) for name in queue.shown_fields(report)]
    eventful = [e for e in history if e.kind not in (Kind.OPENED, Kind.RELEASED)]
    context |= {
        "queue": queue,
        "report": report,
        "heading": queue.heading(report),
        "fields": shown,
        "urgent": queue.is_urgent(report),
        "due": due,
        "overdue": due is not None and due <= timezone.now(),
        "filters": [(queue.label(name), value) for name, value in chosen.items()],
        "address": report_url(queue, key, chosen),
        "list_url": list_url(queue, chosen),
        "heartbeat_url": report_url(queue, key, view="heartbeat"),
        "decisions": queue.choices.values(),
        "offered": [
            item for text in earlier for item in typed.listed(queue, text, context["form"])
        ],
        "story": story.lines(eventful[::-1]),
        "whole_story": story.lines(history[::-1]),
    }
    return show(request, queue.template_name, context, status=code)


def _gone(
    request: Any, queue: Queue, lock: banner.Status, texts: Any, code: int, notices: Any = ()
) -> HttpResponse:
    context = {
        "queue": queue,
        "lock": lock,
        "typed": [item for text in texts for item in typed.listed(queue, text)],
        "query": query_string(filters(request, queue)),
        "notices": list(notices),
    }
    return show(request, "reviewlocks/gone.html", context, status=code)
