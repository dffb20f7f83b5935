"""The site as it is deployed: gunicorn, tokens, metrics and logs."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from django.core.management import call_command
from rest_framework.authtoken.models import Token

from loanlocks import locks
from locksite.demo.private_redis import free_port
from tests.actors import together
from tests.loans.helpers import let_time_pass
from tests.reviews.helpers import exams, redis_at, reports

from .serving import gunicorn


def test_two_web_processes_and_curl_exclude_each_other(transactional_db, make_user):
    token = Token.objects.create(user=make_user("service", "loanlocks.acquire")).key

    def curl(url, **body):
        headers = ["-H", f"Authorization: Token {token}", "-H", "Content-Type: application/json"]
        command = ["curl", "-s", "-w", "\n%{http_code}", *headers, "-d", json.dumps(body), url]
        text, _, status = subprocess.check_output(command, text=True).rpartition("\n")
        return int(status), json.loads(text or "null")

    with ExitStack() as stack:
        urls = [stack.enter_context(gunicorn()) + "/api/loan-locks/" for _ in range(2)]
        for round_number in range(5):
            answers = together(lambda url: curl(url, loan_id="L1", trade_code="TRANSFER"), urls * 4)
            assert sorted(status for status, _ in answers) == [201] + [409] * 7
            (won,) = (body for status, body in answers if status == 201)
            ours = {name: won[name] for name in ("serial_no", "version")}
            assert curl(urls[round_number % 2] + "L1/release/", **ours)[0] == 204


@pytest.mark.any_backend
def test_schemathesis_finds_no_500_and_no_mismatch(transactional_db, boss, tmp_path):
    loan, report = "L1", reports(5)[0].pk
    locks.acquire(loan, trade_code="TRANSFER")
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    conformance = [
        f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")
    ]
    checks = ",".join(["not_a_server_error", *conformance])
    with gunicorn() as url:
        # Once on anything at all, and once on things that exist, to get past the 404s.
        for config in (
            "",
            f'[parameters]\nname = "exams"\nreport_id = "{report}"\nloan_id = "{loan}"',
        ):
            (tmp_path / "schemathesis.toml").write_text(config)
            command = [
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                "schema.yaml",
                f"--url={url}",
            ]
            command += [
                f"--checks={checks}",
                "--max-examples=25",
                "--seed=1",
                "--phases=coverage,fuzzing",
            ]
            command += ["-H", f"Authorization: Token {Token.objects.get_or_create(user=boss)[0]}"]
            result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout[-6000:] + result.stderr
            assert re.search(r"Tested: [1-9]\d", result.stdout)


def test_metrics_count_locks_and_queues(transactional_db, staff, alice, settings):
    locks.acquire(1, trade_code="DISBURSE", serial_no="S")
    locks.acquire_many([2, 3], trade_code="TRANSFER")
    let_time_pass(2000)
    locks.acquire(4, trade_code="TRANSFER")
    exams().claim(reports(3)[0].pk, alice)
    text = staff.get("/metrics/", headers={"Accept": "application/openmetrics-text"}).text
    for line in [
        'loanlocks_held{trade="TRANSFER"} 3.0',
        'loanlocks_held{trade="REPAY"} 0.0',
        'loanlocks_overdue{trade="TRANSFER"} 2.0',
        'loanlocks_needing_attention{trade="DISBURSE"} 1.0',
        'loanlocks_oldest_hold_seconds{trade="TRANSFER"} 20',
        'reviewlocks_backlog{queue="exams"} 3.0',
        'reviewlocks_claims{queue="exams"} 1.0',
    ]:
        assert line in text
    redis_at(settings, free_port())
    text = staff.get("/metrics/").text
    assert "reviewlocks_store_up 0.0" in text and "reviewlocks_claims" not in text


def test_logs_name_report_holder_and_outcome_but_no_token_or_content(
    transactional_db, alice, caplog
):
    caplog.set_level("DEBUG", "reviewlocks")
    (report,) = reports()
    claim = exams().claim_next(alice)
    exams().submit(report.pk, alice, claim.token, "reject", {"comment": "Private remark"})
    assert f"queue=exams report='{report.pk}' holder='{alice.pk}': reject" in caplog.text
    for secret in (claim.token, report.patient_name, report.findings, "Private remark"):
        assert secret not in caplog.text + repr(claim)
