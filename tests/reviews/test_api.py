from rest_framework.test import APIClient

from locksite.demo.private_redis import free_port
from locksite.exams.models import ExamReport

from .helpers import exams, redis_at, reports

QUEUE = "/api/review-queues/exams/"


def api(user):
    client = APIClient()
    client.default_format = "json"
    client.force_authenticate(user)
    return client


def refusal(response):
    return response.status_code, response.json()["code"]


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
