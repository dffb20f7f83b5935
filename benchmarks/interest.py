"""The nightly interest run over 100,000 loans, beside the first release on the same server."""

import os
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from django.db import connection

from tests.relay import Relay
from tests.servers import ROOT

from .timing import sql

RELEASE = "b829799"
LOANS = 100_000
ROUNDS = 3  # after a first night, which also makes the lock rows

# These two run in either version of the site. One loan in ten is past due, and gets a penalty.
FILL = f"""
from django.core.management import call_command
from locksite.lending.models import Loan
call_command("migrate", verbosity=0, skip_checks=True)
terms = dict(borrower="Pat Specimen", principal=5000, annual_rate=7, status="active")
Loan.objects.bulk_create(
    Loan(balance=1000 + n % 4000, due_on="2099-01-01" if n % 10 else "2020-01-01", **terms)
    for n in range({LOANS})
)
"""
NIGHT = """
import datetime, sys, time
from django.db import connection
from django.db.models import Sum
from locksite.lending import interest, models
connection.cursor().execute("VACUUM ANALYZE")  # as the server would have, since last night
day, start = datetime.date.fromisoformat(sys.argv[1]), time.perf_counter()
done = sum(interest.accrue(chunk, day).done for chunk in interest.chunks())
print(time.perf_counter() - start, done, models.Loan.objects.aggregate(all=Sum("balance"))["all"])
"""


class Site:
    """One version of the code, with a database of its own."""

    def __init__(self, name: str, code: Path) -> None:
        self.name, self.code = name, code
        self.port = connection.settings_dict["PORT"]
        sql(f"CREATE DATABASE {name}")
        self.run(FILL)

    def run(self, script: str, *arguments: str, port: int | None = None) -> str:
        server = os.environ["DATABASE_URL"].rpartition(":")[0]
        env = os.environ | {
            "DJANGO_SETTINGS_MODULE": "locksite.settings",
            "DATABASE_URL": f"{server}:{port or self.port}/{self.name}",
            "PYTHONPATH": str(self.code),
        }
        command = [sys.executable, "-c", f"import django; django.setup()\n{script}", *arguments]
        return subprocess.check_output(command, cwd=self.code, env=env, text=True)

    def night(self, number: int, port: int | None = None) -> tuple[float, str]:
        """The seconds that it took, and the sum of all balances afterwards."""
        day = date(2026, 1, 1) + timedelta(days=number)
        seconds, done, total = self.run(NIGHT, day.isoformat(), port=port).split()
        assert int(done) == LOANS
        return float(seconds), total

    def round_trips(self, number: int) -> int:
        with Relay(self.port) as relay:
            self.night(number, relay.port)
        return relay.round_trips


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        today, released = Site("today", ROOT), Site("released", Path(folder))
        print(f"\nSeconds for {LOANS:,} loans (target 3x)\n{'':14}{'locksite':>10}{RELEASE:>10}")
        nights = []
        for number in range(1 + ROUNDS):
            (ours, our_total), (theirs, their_total) = today.night(number), released.night(number)
            assert our_total == their_total
            _print(f"night {number + 1}", ours, theirs)
            nights.append((ours, theirs))
        _print(f"median of 2-{1 + ROUNDS}", *map(median, zip(*nights[1:], strict=True)))
        trips = [site.round_trips(1 + ROUNDS) for site in (today, released)]
        print(f"{'round trips':14}{trips[0]:10,}{trips[1]:10,}")


def _print(title: str, ours: float, theirs: float) -> None:
    print(f"{title:14}{ours:10.1f}{theirs:10.1f}{theirs / ours:8.2f}x", flush=True)
