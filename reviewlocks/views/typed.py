"""The text that a reviewer has typed: keeping it, and showing it outside the form."""

from typing import Any

from django.forms import CharField
from django.forms.utils import pretty_name
from django.http import QueryDict
from django.utils.translation import gettext as _

from .. import drafts, forms
from ..queues import Queue


def from_post(post: QueryDict) -> QueryDict:
    typed = post.copy()
    for name in forms.CONTROLS:
        typed.pop(name, None)
    return typed


def keep(
    queue: Queue,
    key: str,
    user: Any,
    typed: QueryDict,
    fingerprint: str,
    token: str,
    page: str = "",
    sequence: int = 0,
) -> None:
    """Save it as the user's draft. A form with nothing of theirs in it replaces no draft."""
    report, story, typed = queue.find(key, user), queue.history(key), typed.copy()
    if report is None:
        # It has left the queue. Whoever was working on it may still keep their words.
        has_text = any(typed.values()) and any(event.user_id == user.pk for event in story)
    else:
        form = queue.get_form(typed, report, user)
        has_text = bool(forms.typed_fields(form))
        fingerprint = fingerprint or queue.fingerprint(report)
        for name in forms.untouched(form):
            if isinstance(form.fields[name], CharField):  # the report's words, and not theirs
                typed.pop(name, None)
    data = typed.urlencode()
    if has_text and len(data) <= drafts.MAX_SIZE:
        about = drafts.topic(fingerprint, story)
        drafts.save(queue.name, key, user, data, about, token, page, sequence)
    elif page and not has_text:
        drafts.erase(queue.name, key, user, page, sequence)


def listed(queue: Queue | None, typed: QueryDict, other_than: Any = None) -> list[dict[str, Any]]:
    """Each typed value with its label, except those that the form `other_than` already shows."""
    declared = getattr(queue.form_class, "base_fields", {}) if queue else {}
    found = []
    for name, values in typed.lists():
        text = forms.unix_lines(", ".join(values))
        shown = other_than[name].value() if other_than and name in other_than.fields else ""
        if text.strip() and text.strip() != forms.unix_lines(str(shown)).strip():
            usual = _("Comment") if name == "comment" else pretty_name(name)
            label = getattr(declared.get(name), "label", None) or usual
            found.append({"name": name, "label": label, "text": text})
    return found
