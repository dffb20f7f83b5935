"""The decision form: building it, validating it, and its data as JSON and as a draft."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Model, QuerySet
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext_lazy as _

from .values import Decision

MAX_COMMENT = 10_000
MAX_REASON = 1000

# The review page's own fields, which are not part of the form or of a draft.
CONTROLS = (
    *("csrfmiddlewaretoken", "token", "fingerprint", "decision", "action"),
    *("skip_reason", "stop_after", "scripted"),
)


def unix_lines(value: Any) -> Any:
    """Browsers post CRLF for the LF that they were given, and that they count as one character."""
    return value.replace("\r\n", "\n").replace("\r", "\n") if isinstance(value, str) else value


def is_storable(text: str) -> bool:
    """Databases refuse a NUL, and half of a surrogate pair."""
    return "\0" not in text and text.encode(errors="replace").decode() == text


def clean_reason(text: str) -> str:
    text = unix_lines(text).strip()
    if len(text) > MAX_REASON or not is_storable(text):
        message = _("A reason or note is plain text of up to %(count)d characters.")
        raise ValidationError(message, "invalid", {"count": MAX_REASON})
    return text


def corrected_fields(form_class: Any) -> list[str]:
    """The report's own fields that a ModelForm lets the reviewer change."""
    if not issubclass(form_class, forms.BaseModelForm):
        return []
    options: Any = form_class._meta
    meta = options.model._meta
    on_model = {field.name for field in (*meta.concrete_fields, *meta.many_to_many)}
    return [name for name in form_class.base_fields if name in on_model]


def build(form_class: Any, data: Mapping[str, Any] | None, report: Any, user: Any) -> Any:
    # Made in two steps, so that the form's own __init__ already has the report and the user.
    form = form_class.__new__(form_class)
    form.report, form.user = report, user
    options = {"instance": report} if isinstance(form, forms.BaseModelForm) else {}
    form.__init__(_normalised(data), use_required_attribute=False, **options)
    comment = forms.CharField(
        label=_("Comment"),
        required=False,
        max_length=MAX_COMMENT,
        widget=forms.Textarea({"rows": 5}),
    )
    form.fields.setdefault("comment", comment)
    for field in form.fields.values():
        field.widget.attrs.pop("maxlength", None)  # a browser would cut pasted text in silence
    return form


def _normalised(data: Mapping[str, Any] | None) -> Any:
    if not isinstance(data, MultiValueDict):
        return None if data is None else {name: unix_lines(v) for name, v in data.items()}
    copy = QueryDict(mutable=True)
    for name, values in data.lists():
        copy.setlist(name, [unix_lines(value) for value in values])
    return copy


def untouched(form: Any) -> list[str]:
    """The report's fields that the data leaves out, or repeats as they are."""

    def is_untouched(bound: Any) -> bool:
        if isinstance(form.data, MultiValueDict):  # from a page, which omits an unticked box
            omitted = bound.field.widget.value_omitted_from_data(form.data, {}, bound.html_name)
        else:
            omitted = not any(name.startswith(bound.name) for name in form.data.keys() - others)
        initial = unix_lines(bound.initial)
        initial = initial.strip() if isinstance(initial, str) else initial
        return omitted or not bound.field.has_changed(initial, bound.data)

    names = [name for name in corrected_fields(type(form)) if name in form.fields]
    found = []
    for name in names:
        others = {*form.fields, *CONTROLS} - {name}
        if is_untouched(form[name]):
            found.append(name)
    return found


def validate(form: Any, decision: Decision) -> None:
    """Raises ValidationError. A ModelForm changes only the fields that the reviewer changed."""
    form.data["decision"] = decision.name  # the form's own clean() may depend on it
    for name in untouched(form):
        form.fields[name].disabled = True  # so Django cleans the report's own value
        form.fields[name].strip = False
    form.is_valid()
    if decision.needs_comment and not form.cleaned_data.get("comment", True):
        form.add_error("comment", ValidationError(_("Say why in a comment."), "required"))
    for name, value in list(form.cleaned_data.items()):
        if not _all_storable(as_json(value)):
            error = ValidationError(_("This has a character that cannot be stored."), "invalid")
            form.add_error(name if name in form.fields else NON_FIELD_ERRORS, error)
    if form.errors:
        raise ValidationError(form.errors.as_data())


def _all_storable(value: Any) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return all(map(_all_storable, value))
    return not isinstance(value, str) or is_storable(value)


class _Encoder(DjangoJSONEncoder):
    def default(self, value: Any) -> Any:
        if isinstance(value, Model):
            return value.pk
        if isinstance(value, QuerySet | set):
            return list(value)
        try:
            return super().default(value)
        except TypeError:
            return str(value)


def as_json(value: Any) -> Any:
    """Plain values that a JSON column takes. A related object becomes its primary key."""
    return json.loads(json.dumps(value, cls=_Encoder), parse_constant=str)


def recorded_data(form: Any) -> dict[str, Any] | None:
    """What an event keeps beside the comment: the form's answers, and the corrections."""
    kept = (name for name in form.fields if name != "comment" and not form.fields[name].disabled)
    return as_json({name: form.cleaned_data.get(name) for name in kept}) or None


def as_draft(form: Any, values: Mapping[str, Any]) -> str:
    """What a browser would post for the form with these values filled in."""
    posted = QueryDict(mutable=True)
    for name, field in form.fields.items():
        value = values.get(name, form[name].value())
        if isinstance(field, forms.JSONField) and name in values:
            value = field.prepare_value(value)
        if value is False and isinstance(field.widget, forms.CheckboxInput):
            continue
        if value is not None:
            posted.setlist(name, list(map(str, value if isinstance(value, list) else [value])))
    return posted.urlencode()


def typed_fields(form: Any) -> list[Any]:
    """The bound fields in which the user has put something of their own."""
    same = untouched(form)
    return [form[name] for name in form.changed_data if name not in same]
