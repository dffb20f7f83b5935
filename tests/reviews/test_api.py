import json

import httpx
import pytest
from django.db import OperationalError, connection
from rest_framework.authtoken.models import Token

from locksite.demo.private_redis import free_port
from locksite.exams.models import ExamReport
from tests.actors import process
from tests.servers import eventually, listening

from .helpers import api, exams, redis_at, refusal, reports

QUEUE = "/api/review-queues/exams/"


def test_next_renew_and_submit(alice, bob):
    first, second = reports(2)
    client, report = api(alice), f"{QUEUE}reports/{first.pk}/"
    claim = client.post(QUEUE + "next/").json()["claim"]
    assert claim["content"]["findings"] == first.findings
    taken = api(bob).post(report + "claim/")
    assert refusal(taken) == (409, "already_claimed") and taken.json()["holder"]["token"] is None
    assert refusal(api(bob).post(report + "renew/", claim)) == (409, "claim_lost")
    assert client.post(report + "renew/", claim).status_code == 200
    reject = claim | {"decision": "reject"}
    assert list(client.post(report + "submit/", reject).json()["problems"]) == ["comment"]
    reject["data"] = {"comment": "Wrong side"}
    stale = client.post(report + "submit/", reject | {"fingerprint": "old"})
    assert refusal(stale) == (409, "report_changed")
    assert client.post(report + "submit/", reject).json()["decision"] == "reject"
    assert refusal(client.get(report)) == (404, "not_reviewable")
    assert client.post(QUEUE + "next/", {"previous": second.pk}).json() == {"claim": None}
    client.post(QUEUE + "clear-skips/")
    client.post(QUEUE + "next/")
    assert client.post(f"{QUEUE}reports/{second.pk}/release/").json() == {"released": True}


def test_the_list_is_paged_and_staff_force_release(alice, bob, boss):
    first = reports(101)[0]
    exams().claim(first.pk, alice)
    page = api(boss).get(QUEUE + "reports/").json()
    assert len(page["results"]) == 100 and len(api(boss).get(page["next"]).json()["results"]) == 1
    request = {"token": page["results"][0]["holder"]["token"], "reason": "idle"}
    force = f"{QUEUE}reports/{first.pk}/force-release/"
    assert refusal(api(bob).post(force, request)) == (403, "permission_denied")
    assert api(boss).post(force, request).status_code == 204


def test_errors_have_codes(make_user, alice, settings):
    assert refusal(api(make_user("nobody")).post(QUEUE + "next/")) == (403, "permission_denied")
    assert refusal(api(alice).post("/api/review-queues/x/next/")) == (404, "unknown_queue")
    redis_at(settings, free_port())
    assert refusal(api(alice).post(QUEUE + "next/")) == (503, "lock_store_unavailable")


def test_a_permitted_service_submits_reports(make_user, alice):
    report = {"patient_name": "Pat Specimen", "modality": "CT", "findings": "Clear", "status": 2}
    assert api(alice).post("/api/exam-reports/", report).status_code == 403
    service = make_user("scanner", "exams.add_examreport")
    assert api(service).post("/api/exam-reports/", report).status_code == 201
    assert exams().claim_next(alice).report == ExamReport.objects.get(author=service)


def test_a_lone_surrogate_is_a_400_wherever_text_is_taken(alice, bob, boss):
    (report,) = reports()
    request = {"token": exams().claim(report.pk, alice).token, "decision": "approve", "to": bob.pk}
    request |= {"data": {"comment": "\ud800"}, "reason": "\ud800", "note": "\ud800"}
    for user, verb in [
        (alice, "submit"),
        (alice, "skip"),
        (alice, "hand-over"),
        (boss, "force-release"),
    ]:
        address = f"{QUEUE}reports/{report.pk}/{verb}/"
        response = api(user).post(address, json.dumps(request), content_type="application/json")
        assert refusal(response) == (400, "invalid_request")


def test_a_database_that_is_down_is_a_503(alice):
    def down(*args):
        raise OperationalError("The server has gone away.")

    with connection.execute_wrapper(down):
        assert refusal(api(alice).post(QUEUE + "next/")) == (503, "database_unavailable")


@pytest.mark.any_backend
@pytest.mark.parametrize("server", ["gunicorn", "runserver"])
def test_a_body_in_chunks_is_read_or_refused_and_never_taken_as_empty(alice, server):
    (report,) = reports()
    current, port = exams().claim(report.pk, alice).token, free_port()
    command = {
        "gunicorn": ["gunicorn", "locksite.wsgi", f"-b127.0.0.1:{port}", "--no-control-socket"],
        "runserver": ["django", "runserver", f"127.0.0.1:{port}", "--noreload"],
    }[server]

    def release(token):
        return httpx.post(
            f"http://127.0.0.1:{port}{QUEUE}reports/{report.pk}/release/",
            content=iter([json.dumps({"token": token}).encode()]),
            headers={"Authorization": f"Token {key}", "Content-Type": "application/json"},
            trust_env=False,
            timeout=60,
        )

    key = Token.objects.create(user=alice).key
    with process("-m", *command):
        eventually(lambda: listening(port))
        stale = release("0" * 32)
        assert exams().holder(report.pk).token == current
        if server == "runserver":
            assert refusal(stale) == (411, "length_required")
        else:
            assert [stale.json(), release(current).json()] == [
                {"released": False},
                {"released": True},
            ]
