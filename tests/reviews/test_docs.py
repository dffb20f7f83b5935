"""Runs the guide's examples, and checks the reference against the code."""

import dataclasses
import inspect
import re
from unittest.mock import Mock

from reviewlocks import checks, exceptions, queues
from reviewlocks.api.urls import urlpatterns
from reviewlocks.models import ReviewEvent
from reviewlocks.remote import RemoteQueue
from reviewlocks.signals import event_recorded
from tests.servers import ROOT

from .helpers import decide, reports

REFERENCE = (ROOT / "docs/reviewlocks-reference.md").read_text()
BUILT_IN = ("str", "super")


def missing(names):
    return [name for name in names if not re.search(rf"`([@\w.]+\.)?{name}[`(]", REFERENCE)]


def test_the_guides_examples(define, alice, bob):
    (report,) = reports()
    names = {"__name__": __name__, "alice": alice, "bob": bob, "send_webhook": Mock()}
    guide = (ROOT / "docs/reviewlocks.md").read_text()
    try:
        for example in re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE):
            exec(example, names)
        assert checks.check_queues() == []
        event = decide(queues.get("imaging"), report.pk, bob, "reject", comment="Which side?")
    finally:
        event_recorded.disconnect(names.get("tell_the_ward"))
    assert names["why_rejected"](report) == "Which side?"
    names["send_webhook"].delay.assert_called_once_with(event.pk)


def test_the_reference_has_every_attribute_value_and_kind():
    classes = {*queues.ModelQueue.__mro__, RemoteQueue} - {object}
    attributes = {name for each in classes for name in inspect.get_annotations(each)}
    attributes |= {
        name
        for each in classes
        for name, value in vars(each).items()
        if not name.startswith("_") and isinstance(value, int | str | tuple)
    }
    values = [f.name for each in (queues.Claim, queues.Decision) for f in dataclasses.fields(each)]
    assert missing([*attributes, *values, *queues.__all__, *ReviewEvent.Kind.values]) == []


def test_the_reference_has_every_check_setting_and_error_code():
    source = "".join(path.read_text() for path in ROOT.glob("reviewlocks/**/*.py"))
    names = re.findall(r'"(reviewlocks\.[EW]\d{3}|REVIEWLOCKS_\w+)"', source)
    errors = exceptions.ReviewLockError.__subclasses__()
    assert missing([*names, *(e.__name__ for e in errors), *(e.code for e in errors)]) == []


def test_each_call_and_hook_in_the_reference_has_those_arguments():
    section = REFERENCE.split("## Methods to override")[1].split("## Values")[0]
    calls = [call for call in re.findall(r"`(\w+)\((.*?)\)`", section) if call[0] not in BUILT_IN]
    assert len(calls) > 25
    for name, written in calls:
        method = getattr(queues.ModelQueue, name, None) or getattr(RemoteQueue, name)
        arguments = list(inspect.signature(method).parameters)[1:]
        assert re.findall(r"(?:^|, )(\w+)", written) == arguments, name


def test_the_api_page_has_every_address():
    page = (ROOT / "docs/reviewlocks-api.md").read_text()
    ends = [str(entry.pattern).rpartition(">/")[2] for entry in urlpatterns]
    assert [end for end in ends if end not in page] == []
