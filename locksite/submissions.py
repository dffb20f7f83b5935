"""A staff form acts once, however often it is sent. A repeat is told the first result."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from django.contrib import admin, messages
from django.http import HttpResponse
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from .models import Submission

WAIT_FOR_FIRST = 10  # seconds that a repeat waits for the first request to finish
SAVE_BUTTONS = {"_save", "_continue", "_addanother"}


class Result(NamedTuple):
    level: int  # from django.contrib.messages
    subject: str
    text: str


def act_once(request: Any, work: Iterable[Result]) -> None:
    """Run `work`, a generator, unless this form has been sent before. Report its results."""
    submission, is_first = _register(request)
    if not is_first:
        return _report_repeat(request)
    for result in work:
        submission.results.append(result)
        submission.save(update_fields=["results"])  # at once, in case this process dies
    submission.finished = True
    submission.save(update_fields=["finished"])
    _report(request, submission)


class AddOnceMixin(admin.ModelAdmin):
    """Makes the add page act once."""

    def add_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            if request.method == "POST" and Submission.objects.filter(key=_key(request)).exists():
                raise _Repeated
            return super().add_view(request, *args, **kwargs)
        except _Repeated:
            _report_repeat(request)
            return self.response_post_save_add(request, None)

    def save_model(self, request: Any, obj: Any, form: Any, change: bool) -> None:
        if change:
            return super().save_model(request, obj, form, change)
        # In the admin's transaction, so a second click waits here until the first has committed.
        submission, is_first = _register(request)
        if not is_first:
            raise _Repeated
        super().save_model(request, obj, form, change)
        added = f"{capfirst(str(self.opts.verbose_name))} #{obj.pk}"
        submission.results = [Result(messages.SUCCESS, added, _("Added."))]
        submission.finished = True
        submission.save()


class _Repeated(Exception):
    pass


def _key(request: Any) -> str:
    """The same for the same entries on the same page, and different otherwise.

    The entries include the CSRF token, which Django scrambles anew each time that it shows a page.
    """
    entries = sorted(entry for entry in request.POST.lists() if entry[0] not in SAVE_BUTTONS)
    return sha256(json.dumps([request.user.pk, request.path, entries]).encode()).hexdigest()


def _register(request: Any) -> tuple[Submission, bool]:
    return Submission.objects.get_or_create(key=_key(request), defaults={"user": request.user})


def _report_repeat(request: Any) -> None:
    submission = Submission.objects.get(key=_key(request))
    deadline = time.monotonic() + WAIT_FOR_FIRST
    while not submission.finished and time.monotonic() < deadline:
        time.sleep(0.1)
        submission.refresh_from_db()
    if submission.finished:
        text = _("This form was already sent at %(time)s, and acted once. Its result then:")
    else:
        text = _(
            "This form was already sent at %(time)s, and is still running or broke off. "
            "Check whatever has no result below."
        )
    sent_at = f"{timezone.localtime(submission.sent_at):%Y-%m-%d %H:%M:%S}"
    messages.warning(request, text % {"time": sent_at})
    _report(request, submission)


def _report(request: Any, submission: Submission) -> None:
    """One message for all the rows that had the same result, with the worst first."""
    subjects = defaultdict(list)
    for level, subject, text in submission.results:
        subjects[level, text].append(subject)
    for level, text in sorted(subjects, key=lambda result: -result[0]):
        parts = {"subjects": ", ".join(subjects[level, text]), "result": text}
        messages.add_message(request, level, _("%(subjects)s: %(result)s") % parts)
