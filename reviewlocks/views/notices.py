"""The line at the top of a page that says what has just happened."""

from typing import Any

from django.utils.translation import gettext as _

from .. import events, status
from ..base import Queue
from .access import number


def notices(request: Any, queue: Queue, *unneeded: str) -> list[tuple[str, str]]:
    found = []
    if after := number(request, "decided"):
        mine = events.current().filter(pk=after, user=request.user, queue=queue.name)
        for event in mine.filter(kind=events.Kind.DECISION):
            values = {"id": event.report_id, "decision": queue.decision_label(event.decision)}
            found.append(("good", _("Saved for report %(id)s: %(decision)s.") % values))
    texts = {
        "skipped": ("plain", _("Report skipped.")),
        "released": ("plain", _("Report released.")),
        "none": ("plain", _("No report is free for you just now.")),
        "full": ("warn", status.too_many(queue)),
        "gone": ("warn", _("This report is no longer in your queue.")),
    }
    return found + [texts[code] for code in texts if code in request.GET and code not in unneeded]
