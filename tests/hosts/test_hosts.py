"""Runs each host's own scenario against the built wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

EXTRAS = ["environ", "whitenoise", "fakeredis", "httpx", "prometheus_client", "axes", "locksite"]
API = ["rest_framework", "drf_spectacular"]
UNAVAILABLE = {
    "loans_only": [*EXTRAS, *API, "reviewlocks", "redis", "django_redis"],
    "reviews_only": [*EXTRAS, *API, "loanlocks", "celery"],
    "awkward": EXTRAS,
    "everyday": [*EXTRAS, *API],
}


@pytest.mark.any_backend
@pytest.mark.parametrize("host", UNAVAILABLE)
def test_host(host, wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    shutil.copytree(Path(__file__).parent / host, tmp_path / host)
    shutil.copy(Path(__file__).parent / "common.py", tmp_path)
    manage = (
        f"import sys; sys.modules.update(dict.fromkeys({UNAVAILABLE[host]}));"
        "from django.core.management import execute_from_command_line as run;"
        "run(['', 'check', '--fail-level=WARNING']);"
        f"run(['', 'test', '{host}.scenario'])"
    )
    env = {"DJANGO_SETTINGS_MODULE": f"{host}.settings", "REDIS_URL": os.environ["REDIS_URL"]}
    command = [sys.executable, "-c", manage]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0 and "Ran 0" not in result.stderr, result.stderr
