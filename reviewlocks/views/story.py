"""A report's events, as the pages word them."""

from typing import Any

from django.forms.utils import pretty_name
from django.utils.translation import gettext as _

from .. import display, oversight
from ..events import Kind
from ..models import ReviewEvent
from ..queues import registry


def lines(story: list[ReviewEvent]) -> list[dict[str, Any]]:
    return [{"event": e, "what": _what(e), "details": _details(e)} for e in story]


def _what(event: ReviewEvent) -> Any:
    decision = oversight.decision_label(event.queue, event.decision)
    if event.kind == Kind.DECISION:
        return decision
    if event.kind == Kind.UNDONE:
        return _("Took back: %(decision)s") % {"decision": decision}
    if event.kind == Kind.HANDED_OVER:
        names = {"holder": event.holder_name, "receiver": event.receiver_name}
        if event.holder_name == event.user_name:
            return _("Handed over to %(receiver)s") % names
        return _("Handed over from %(holder)s to %(receiver)s") % names
    if event.kind == Kind.FORCED:
        return _("Released the lock of %(holder)s") % {"holder": event.holder_name}
    return event.get_kind_display()


def _details(event: ReviewEvent) -> list[dict[str, Any]]:
    """The form's answers, with what a corrected field was before, or what the admin changed."""
    data, before = event.data or {}, event.before or {}
    if event.kind == Kind.EDITED:
        # Django's own change message: the row's changed fields, and its inlines by their names.
        parts = [part for change in data.get("changes", ()) for part in change.values()]
        names = [name for p in parts for name in ([p["name"]] if "name" in p else p["fields"])]
        changed = ", ".join(dict.fromkeys(map(_, names)))
        return [{"label": _("Changed"), "value": changed}] if changed else []
    form_class = getattr(registry.by_name.get(event.queue), "form_class", None)
    fields = getattr(form_class, "base_fields", {})
    return [
        {
            "label": getattr(fields.get(name), "label", None) or pretty_name(name),
            "value": _shown(fields.get(name), value),
            "was": _shown(fields.get(name), before[name]) if name in before else None,
        }
        for name, value in data.items()
        if name in before or value not in (None, "", [])
    ]


def _shown(field: Any, value: Any) -> Any:
    choices = getattr(field, "choices", None)
    labels = {str(choice): label for choice, label in choices} if isinstance(choices, list) else {}
    values = value if isinstance(value, list) else [value]
    return display.html(display.Many(labels.get(str(each), each) for each in values))
