"""Short runs. `make faults` is the long one."""

import os
import subprocess
import sys

import pytest
from django.db import connection

from tests.servers import ROOT

pytestmark = [pytest.mark.row_locks, pytest.mark.real_redis]


def run(*options):
    database = "mariadb" if connection.vendor == "mysql" else "postgresql"
    command = [sys.executable, "-m", "tests.faults", f"--database={database}", *options]
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_one_round_of_every_fault_breaks_no_promise():
    result = run("--operations=5000", "--faults=11")
    assert result.returncode == 0 and "\n0 violations" in result.stdout, (
        result.stdout + result.stderr
    )


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("protection", "violation"),
    [
        ("version-guard", "write after losing the lock"),
        ("fence", "write after losing the lock"),
        ("decision-check", "report decided twice"),
    ],
)
def test_the_checker_notices_a_removed_protection(protection, violation):
    # Whether somebody else takes the paused holder's loan is chance, so it may take another run.
    results = (
        run(f"--sabotage={protection}", f"--seed={seed}", "--faults=12", "--operations=1")
        for seed in range(10)
    )
    assert any(f"VIOLATION {violation}" in result.stdout for result in results)
