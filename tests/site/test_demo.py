import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.servers import ROOT, eventually

from .demo import clean_environment, post, running_demo, sign_in
from .pages import LOANS, entries, notices

pytestmark = pytest.mark.any_backend
MANAGE = [sys.executable, str(ROOT / "manage.py")]
TIM_TIMEOUT = 21


def disburse(http, loan):
    page = post(http, LOANS, action="disburse", _selected_action=loan, index=0)
    return notices(http.post(LOANS, data=entries(page)))


def test_the_demo_runs_with_nothing_installed_keeps_its_data_and_stops_cleanly(tmp_path):
    with running_demo(MANAGE, tmp_path, signal.SIGINT, PATH="/nowhere") as first:
        assert set(first.passwords) == {"admin", "lead", "alice", "bob"}
        assert "embedded Redis" in first.log.read_text()
        with httpx.Client(base_url=first.url, follow_redirects=True, timeout=60) as http:
            sign_in(http, first.passwords["admin"], "admin")
            assert "You hold this report" in post(http, "/review/exams/next/").text
            attention = http.get("/admin/loanlocks/loaninvoicelock/?state=attention")
            assert "The bank did not answer" in attention.text
            assert "will be reconciled" in disburse(http, TIM_TIMEOUT)
            eventually(lambda: "Tim Timeout" in http.get(f"{LOANS}?status__exact=active").text, 90)
    printed, log = first.log.read_text(), (tmp_path / "my data" / "demo.log").read_text()
    assert printed.startswith(f"Locksite is starting at {first.url}/\n")
    assert printed.endswith("Press Ctrl-C to stop.\n")
    pids = re.findall(r"started \(pid=(\d+)\)", log)
    assert len(pids) == 4
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
    with running_demo(MANAGE, tmp_path) as second:
        assert second.passwords == first.passwords
        with httpx.Client(base_url=second.url, follow_redirects=True, timeout=60) as http:
            sign_in(http, second.passwords["lead"], "lead")
            assert "Alice Sample" in http.get("/review/board/").text
    assert (tmp_path / "my data" / "db.sqlite3").exists()


def test_a_port_in_use_gets_a_clear_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*MANAGE, "demo", "--port", str(taken.getsockname()[1])]
        env = clean_environment(LOCKSITE_DATA_DIR=str(tmp_path))
        result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert "already in use. Choose another with --port" in result.stderr
