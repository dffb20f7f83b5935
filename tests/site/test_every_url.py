"""Walks the whole URLconf as people who may see little or nothing, and change nothing."""

import re
from io import BytesIO
from zipfile import ZipFile

import pytest
from django.apps import apps
from django.contrib.admindocs.views import simplify_regex
from django.contrib.auth.models import Permission
from django.test import Client
from django.urls import get_resolver

from loanlocks import locks
from locksite.exams.models import ExamReport
from locksite.lending.models import Loan
from reviewlocks import events
from tests.conftest import signed_in
from tests.reviews.helpers import exams

OUR_APPS = ["loanlocks", "reviewlocks", "exams", "lending"]
ACTIONS = ["force_release", "delete_selected", "write_off", "disburse", "transfer", "reverse"]


def routes(patterns, prefix=""):
    for entry in patterns:
        if hasattr(entry, "url_patterns"):
            yield from routes(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield simplify_regex(prefix + str(entry.pattern))


def addresses():
    values = {"queue": "exams", "name": "exams", "app_label": "loanlocks"}
    for route in routes(get_resolver("locksite.urls").url_patterns):
        if "logout" not in route:
            yield re.sub(r"<(?:\w+:)?(\w+)>", lambda match: values.get(match[1], "7"), route)


def readable(response):
    body = response.getvalue()
    if body.startswith(b"PK"):  # a spreadsheet
        with ZipFile(BytesIO(body)) as parts:
            body = b"".join(map(parts.read, parts.namelist()))
    return body.decode()


def everything():
    events.number_new_events()  # or reading the feed would
    models = [
        m for label in [*OUR_APPS, "authtoken"] for m in apps.get_app_config(label).get_models()
    ]
    rows = {model: list(model.objects.values_list()) for model in models if model._meta.managed}
    return rows, exams().store.read()[1]


@pytest.mark.parametrize("who", ["anonymous", "no permission", "staff", "view-only staff"])
def test_nothing_leaks_or_changes(transactional_db, make_user, make_loans, alice, settings, who):
    settings.ROOT_URLCONF = "locksite.urls"
    ExamReport.objects.create(pk=7, patient_name="SECRET patient", findings="SECRET findings")
    Loan.objects.filter(pk__in=make_loans(borrower="SECRET borrower")).update(id=7)
    locks.acquire(7, trade_code="TRANSFER", serial_no="SECRET-old").release()
    lock = locks.acquire(7, trade_code="TRANSFER", serial_no="SECRET-serial")
    token = exams().claim(7, alice).token
    user = make_user("visitor", is_staff="staff" in who)
    if who == "view-only staff":
        views = Permission.objects.filter(codename__startswith="view_")
        user.user_permissions.set(views.filter(content_type__app_label__in=OUR_APPS))
    client = Client() if who == "anonymous" else signed_in(user)
    form = {
        "token": token, "claim": token, "decision": "approve", "page": "p", "draft": "x=1",
        "sequence": 1, "hold": f"{lock.version}:7", "reason": "r", "serial_no": lock.serial_no,
        "version": lock.version, "loan_id": 8, "loan_ids": 8, "trade_code": "TRANSFER",
        "_selected_action": 7, "confirmed": 1, "post": "yes", "buyer": "b",
        "patient_name": "p", "modality": "m", "findings": "f", "del_flag": "1",
    }  # fmt: skip
    before, walked = everything(), list(addresses())
    assert len(walked) > 100
    for address in walked:
        actions = ACTIONS if address.count("/") == 4 else ["claim"]
        posts = [client.post(address, form | {"action": action}) for action in actions]
        for response in [client.get(address), *posts]:
            text = readable(response)
            assert response.status_code < 500 and token not in text, address
            may_read = who == "view-only staff" and address.startswith(("/admin/", "/api/loan"))
            assert may_read or "SECRET" not in text, address
    assert everything() == before
