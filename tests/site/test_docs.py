"""Runs what the README, the loan guide and its recipes tell people to write, in a new project."""

import os
import re
import subprocess
import sys

import pytest

from loanlocks import locks
from tests.servers import ROOT

pytestmark = pytest.mark.any_backend


def blocks(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def section(page, heading):
    return (ROOT / page).read_text().split(f"\n## {heading}")[1].split("\n## ")[0]


class Project:
    def __init__(self, directory, app, readme_heading):
        self.directory = directory
        self.run(f"django-admin startproject mysite .; python manage.py startapp {app}")
        self.readme = section("README.md", readme_heading)
        self.follow(self.readme)

    def run(self, script, *arguments):
        command = ["/bin/sh", "-ec", script, "sh", *arguments]
        env = {"PATH": os.path.dirname(sys.executable), "PYTHONPATH": str(ROOT)}
        result = subprocess.run(
            command, cwd=self.directory, env=env, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    def shell(self, *examples):
        return self.run('python manage.py shell -c "$1"', "\n".join(examples))

    def append(self, path, code):
        with (self.directory / path).open("a") as file:
            file.write(re.sub(r"redis://127.0.0.1:6379/\d", os.environ["REDIS_URL"], code))

    def follow(self, text):
        """Add each block that names a file to that file, and run each command."""
        for block in blocks(text):
            self.append(re.match(r"# (\S+\.py)\n", block)[1], block)
        self.output = self.run("".join(blocks(text, "sh")))


@pytest.fixture
def lender(tmp_path):
    return Project(tmp_path, "lending", "Add loanlocks")


def recipe(heading):
    return section("docs/loanlocks-recipes.md", heading)


def test_the_readme_pays_a_loan_once(lender):
    assert lender.output.count("Paying loan 1") == 1
    assert "WARNINGS" not in lender.output
    with pytest.raises(AssertionError, match="AlreadyCompleted"):
        lender.run(blocks(lender.readme, "sh")[0].splitlines()[-1])


def test_the_readme_adds_reviews(tmp_path):
    project = Project(tmp_path, "reports", "Add reviewlocks")
    assert "WARNINGS" not in project.output
    assert "First report" in project.shell(
        "from django.test import Client",
        "client = Client(SERVER_NAME='localhost')",
        "client.force_login(User.objects.create_superuser('boss'))",
        "print(client.post('/review/reports/next/', follow=True).text)",
    )


def test_the_loan_guides_examples(lender):
    trades, *examples = blocks((ROOT / "docs/loanlocks.md").read_text())
    lender.append("mysite/settings.py", trades)
    assert "ended 10\n" in lender.shell(
        *examples, "print('ended', LoanLockHistory.objects.count())"
    )


CELERY = """
from celery.signals import task_retry
from lending.tasks import disburse
from loanlocks import locks

loan = Loan.objects.create()
rival = locks.acquire(loan.pk, trade_code="DISBURSE")
task_retry.connect(lambda **kwargs: rival.release(failed=True), weak=False)
for _ in range(2):
    disburse.apply([loan.pk]).get()
assert loan.posting_set.count() == 1
"""


def test_the_celery_recipe_waits_for_a_holder_and_pays_once(lender):
    lender.follow(recipe("A Celery task"))
    assert lender.shell(CELERY).count("Paying loan 2") == 1


CALLBACKS = """
from lending import bank
from lending.trades import bank_called_back, pay_out_later
from loanlocks import locks

def attempt(loan, early=None):
    sent = {}
    def request(loan, idempotency_key, reference):
        sent.update(reference)
        if early:
            bank_called_back(loan.pk, **reference, answer=early)
        return "accepted"
    bank.request = request
    with locks.acquire(loan.pk, trade_code="DISBURSE") as lock:
        pay_out_later(lock)
    return lambda answer: bank_called_back(loan.pk, **sent, answer=answer)

loan, quick = Loan.objects.create(), Loan.objects.create()
first = attempt(loan)
print(locks.holder(loan.pk).waiting, first("refused"))
second = attempt(loan)
print(first("refused"), second("paid"), second("paid"), attempt(quick, early="paid")("paid"))
print(loan.posting_set.count(), quick.posting_set.count())
"""


def test_the_callback_recipe_takes_early_stale_and_repeated_messages(lender):
    lender.follow(recipe("A bank that calls back"))
    assert "True failed\nheld completed completed completed\n1 1\n" in lender.shell(CALLBACKS)


BATCH = """
from lending.interest import accrue

ids = [Loan.objects.create().pk for _ in range(3)]
broken = [ids[1]]

def post(loan_id):
    Posting.objects.create(loan_id=loan_id)
    if loan_id in broken:
        raise OverflowError

for _ in range(3):
    failures = accrue(ids, "03-01", post)
    print(list(failures), [Posting.objects.filter(loan=pk).count() for pk in ids])
    broken.clear()
"""


def test_the_batch_recipe_undoes_one_loan_and_does_it_in_the_next_run(lender):
    lender.follow(recipe("A batch"))
    assert "[3] [1, 0, 1]\n[] [1, 1, 1]\n[] [1, 1, 1]\n" in lender.shell(BATCH)


def copy_the_database(project, alias):
    name = f"{alias}.sqlite3"
    (project.directory / name).write_bytes((project.directory / "db.sqlite3").read_bytes())
    project.append(
        "mysite/settings.py",
        f"DATABASES[{alias!r}] = DATABASES['default'] | {{'NAME': {name!r}}}\n",
    )


def test_the_replica_recipe_reads_a_loan_that_the_replica_does_not_have_yet(lender):
    copy_the_database(lender, "replica")
    router = (
        "class Replica:\n    def db_for_read(self, model, **hints):\n        return 'replica'\n"
    )
    lender.append("mysite/routers.py", router)
    lender.follow(recipe("A replica"))
    output = lender.shell(
        "from lending.trades import disburse",
        "disburse(Loan.objects.create().pk)",
        "print('the replica has', Loan.objects.count())",
    )
    assert "Paying loan 2" in output
    assert "the replica has 1" in output


TENANTS = """
from lending.tenants import sweep_all, tenant
from loanlocks import locks, testing

for name in ("default", "north"):
    with tenant(name):
        locks.acquire(f"{name}:25", trade_code="DISBURSE")
        testing.expire(f"{name}:25")
sweep_all()
for name in ("default", "north"):
    print(name, "has", LoanLockHistory.objects.using(name).latest("pk").loan_id)
"""


def test_the_tenant_recipe_reconciles_each_hold_in_its_own_database(lender):
    copy_the_database(lender, "north")
    lender.follow(recipe("Tenants"))
    lender.append("mysite/settings.py", "DATABASE_ROUTERS = ['lending.tenants.Router']\n")
    lender.append("lending/trades.py", "def pay_out(lock):\n    lock.release()\n")
    assert "default has default:25\nnorth has north:25\n" in lender.shell(TENANTS)


def test_the_recipe_for_a_hosts_tests(lender):
    lender.follow(recipe("Your own tests"))
    assert "Ran 2 tests" in lender.run("python manage.py test")


def test_the_loan_reference_has_every_call_check_and_error_code():
    source = "".join(path.read_text() for path in ROOT.glob("loanlocks/*.py"))
    names = re.findall(r'"(loanlocks\.[EW]\d{3})"', source)
    names += re.findall(r'\n    code = "(\w+)"', source) + locks.__all__
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in names if f"`{name}" not in reference] == ["loan_lock_error"]


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
