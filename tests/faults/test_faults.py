"""Short runs. `make faults` is the long one."""

import os
import subprocess
import sys

import pytest

from tests.servers import ROOT

DATABASE = os.environ.get("TEST_DATABASE")
pytestmark = [
    pytest.mark.real_redis,
    pytest.mark.skipif(
        DATABASE not in ("postgresql", "mariadb"), reason="it crashes PostgreSQL or MariaDB"
    ),
]


def run(*options):
    command = [sys.executable, "-m", "tests.faults", f"--database={DATABASE}", *options]
    env = {name: os.environ[name] for name in ("PATH", "TEST_ISOLATION") if name in os.environ}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_one_round_of_every_fault_breaks_no_promise():
    result = run("--payouts=1000", "--faults=13")
    assert result.returncode == 0 and "\n0 violations" in result.stdout, (
        result.stdout + result.stderr
    )


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("protection", "pauses", "violation"),
    [
        ("version-guard", 5, "write after losing the lock"),
        ("fence", 5, "write after losing the lock"),
        ("idempotency-key", 1, "paid twice"),
        ("reconcile", 1, "paid but not posted"),
        ("decision-check", 8, "report decided twice"),
    ],
)
def test_the_checker_notices_a_removed_protection(protection, pauses, violation):
    # Whether somebody else takes the paused holder's loan is chance, so it may take another run.
    options = (f"--sabotage={protection}", f"--faults={pauses}", "--payouts=1")
    results = (run(*options, f"--seed={seed}") for seed in range(10))
    assert any(f"VIOLATION {violation}" in result.stdout for result in results)
