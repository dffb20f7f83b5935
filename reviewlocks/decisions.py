"""What a reviewer can decide, and the form that goes with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

MAX_COMMENT = 10_000

# The page's own fields, which are not part of a draft.
CONTROLS = ("csrfmiddlewaretoken", "token", "fingerprint", "decision", "action", "skip_reason")

# Skip, comment and help.
RESERVED_KEYS = ("s", "c", "?")


@dataclass(frozen=True, slots=True)
class Decision:
    name: str
    label: Any = ""
    needs_comment: bool = False
    key: str = ""  # its shortcut; by default the first letter of the name that is free


DEFAULTS = {
    "approve": Decision("approve", _("Approve")),
    "reject": Decision("reject", _("Reject"), needs_comment=True),
}


def normalise(given: Iterable[Any]) -> dict[str, Decision]:
    """Accepts Decisions, names, (name, label) pairs, or a dict of name to label."""
    decisions = []
    for item in given.items() if isinstance(given, Mapping) else given:
        if not isinstance(item, Decision):
            name, label = (item, "") if isinstance(item, str) else item
            usual = DEFAULTS.get(name, Decision(name))
            item = replace(usual, label=label or usual.label)
        decisions.append(item)
    taken = {*RESERVED_KEYS, *(decision.key for decision in decisions)}
    result = {}
    for decision in decisions:
        letters = [c for c in decision.name.lower() + "123456789" if c.isascii() and c.isalnum()]
        key = decision.key or next((c for c in letters if c not in taken), "")
        taken.add(key)
        # Not `or`: that would translate a lazy label now.
        label = (
            decision.label if decision.label != "" else capfirst(decision.name.replace("_", " "))
        )
        result[decision.name] = replace(decision, label=label, key=key)
    return result


def comment_field() -> forms.CharField:
    return forms.CharField(
        label=_("Comment"),
        required=False,
        max_length=MAX_COMMENT,
        widget=forms.Textarea({"rows": 6}),
    )
