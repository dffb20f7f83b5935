"""Real installs into new environments. They need the package index, so only CI runs them."""

import os
import re
import subprocess
import sys

import httpx
import pytest

from tests.servers import ROOT

from .demo import post, running_demo, sign_in

pytestmark = [
    pytest.mark.any_backend,
    pytest.mark.skipif(not os.environ.get("CI"), reason="installs packages; set CI=1 to run it"),
]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_site_runs_its_demo_outside_the_checkout(tmp_path, wheel, source):
    def pip(*arguments):
        return subprocess.check_output([tmp_path / "env/bin/pip", *arguments], text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    where = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    pins = ["-c", ROOT / "requirements.txt"]
    pip("install", *pins, f"django-locksite @ {where}")
    assert not re.search("rest|gunicorn|fakeredis|environ|httpx|prometheus", pip("list"))
    pip("install", *pins, f"django-locksite[site] @ {where}")
    with (
        running_demo([tmp_path / "env/bin/locksite"], tmp_path) as demo,
        httpx.Client(base_url=demo.url, follow_redirects=True, timeout=60) as http,
    ):
        assert "One holder at a time" in sign_in(http, demo.passwords["admin"], "admin").text
        pages = [post(http, "/review/exams/next/"), http.get("/admin/loanlocks/loaninvoicelock/")]
        assert "You hold this report" in pages[0].text
        files = re.findall(r'"(/static/[^"]+)"', pages[0].text + pages[1].text)
        assert {http.get(file).status_code for file in files} == {200}
        assert "队列" in http.get("/review/", headers={"Accept-Language": "zh-CN"}).text
