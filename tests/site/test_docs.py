"""Runs what the README and the guide tell people to write."""

import os
import re
import subprocess
import sys

import pytest

from loanlocks.models import LoanLockHistory
from tests.servers import ROOT


def blocks(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_loan_guides_examples(transactional_db, settings):
    first, *examples = blocks((ROOT / "docs/loanlocks.md").read_text())
    names = {}
    exec(first, names)
    settings.LOANLOCKS_TRADES = names["LOANLOCKS_TRADES"]
    for example in examples:
        exec(example, names)
    assert LoanLockHistory.objects.count() == 8


REVIEW = """
from django.test import Client
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("boss"))
assert "First report" in client.post("/review/reports/next/", follow=True).text
"""


@pytest.mark.any_backend
@pytest.mark.parametrize("app", ["loanlocks", "reviewlocks"])
def test_the_readme_adds_each_app_to_a_new_project(tmp_path, app):
    section = (ROOT / "README.md").read_text().split(f"## Add {app}")[1].split("\n## ")[0]
    env = {"PATH": os.path.dirname(sys.executable), "PYTHONPATH": str(ROOT)}

    def run(script, *arguments):
        command = ["/bin/sh", "-ec", script, "sh", *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return result.returncode, result.stderr

    assert run("django-admin startproject mysite .; python manage.py startapp reports") == (0, "")
    for block in blocks(section):
        if path := re.match(r"# (\S+\.py)\n", block):
            with (tmp_path / path[1]).open("a") as file:
                file.write(block.replace("redis://127.0.0.1:6379/0", os.environ["REDIS_URL"]))
    shell = 'python manage.py shell -c "$1"'
    if app == "loanlocks":
        assert run("python manage.py migrate; " + shell, blocks(section)[-1]) == (0, "")
        assert "AlreadyCompleted" in run(shell, blocks(section)[-1])[1]
    else:
        assert run(blocks(section, "sh")[0] + shell, REVIEW) == (0, "")


def test_the_reference_has_every_check_and_error_code():
    source = "".join(
        p.read_text() for app in ("loan", "review") for p in ROOT.glob(f"{app}locks/*.py")
    )
    names = re.findall(r'"(\w+locks\.[EW]\d{3})"', source) + re.findall(
        r'\n    code = "(\w+)"', source
    )
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in names if name not in reference] == [
        "loan_lock_error",
        "review_lock_error",
    ]
