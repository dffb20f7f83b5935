"""Runs workers against private servers, breaks things meanwhile, and checks what happened."""

import argparse
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import django
from django.contrib.auth import get_user_model
from django.core.management import call_command

from tests import servers

from . import bank, checker
from .checker import rows
from .crew import SIZE, Crew
from .faults import Faults
from .servers import Bank

SABOTAGES = ["version-guard", "fence", "idempotency-key", "reconcile", "decision-check"]
SETTLING = 180  # seconds; the pauses between one hold's reconciles are 10, 20, 40, 80...
SHOW_ISOLATION = {"postgresql": "SHOW transaction_isolation", "mariadb": "SELECT @@tx_isolation"}


def parse_options():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "mariadb"], default="postgresql")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--payouts", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=60, help="give up after this long")
    parser.add_argument("--sabotage", choices=SABOTAGES, help="remove this protection")
    return parser.parse_args()


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    with (
        servers.DATABASES[options.database]() as database,
        servers.SentinelSet() as redis,
        Bank() as the_bank,
        Crew(database, the_bank.directory, options.seed, options.sabotage) as crew,
    ):
        os.environ.update(
            redis.environment,
            DJANGO_SETTINGS_MODULE="tests.faults.settings",
            DATABASE_URL=database.url,
            BANK_PORT=str(the_bank.port),
            REQUEST_COUNT=str(the_bank.directory / "requests"),
            SECRET_KEY=os.urandom(16).hex(),
            LOG_LEVEL="CRITICAL",
        )
        django.setup()
        call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
        for number in range(1, SIZE + 1):
            get_user_model().objects.create(pk=number, username=f"user{number}", is_superuser=True)
        began = time.monotonic()
        recoveries = work_through_faults(crew, Faults(crew, database, redis), options)
        settle(crew, the_bank)
        ((isolation,),) = rows(SHOW_ISOLATION[options.database])
        seconds = time.monotonic() - began
        print(f"{options.database}, {isolation.lower()}, seed {options.seed}, {seconds:.0f} s")
        print_figures(crew, recoveries, the_bank.ledger())
        return check(crew, the_bank.ledger())


def work_through_faults(crew, faults, options):
    """Returns each fault's name, with the seconds that work took to resume after it."""
    for slot in range(SIZE):
        crew.start(slot)
    crew.await_progress()
    kinds = [faults.pause_holder] if options.sabotage else faults.deck()
    deadline, done, deck = time.monotonic() + 60 * options.minutes, [], []
    while len(done) < options.faults or crew.read()["paid out"] < options.payouts:
        assert time.monotonic() < deadline, "The run reached its time limit."
        if crew.read()["paid out"] < options.payouts * len(done) / options.faults:
            time.sleep(0.1)  # spreads the faults over the run
            continue
        deck = deck or crew.dice.sample(kinds, len(kinds))
        fault = deck.pop()
        fault()
        ended = time.monotonic()
        crew.await_progress()
        done.append((fault.__name__, time.monotonic() - ended))
        if len(done) % 25 == 0:
            print(f"{len(done)} faults, {crew.counts['paid out']:,} payouts", file=sys.stderr)
    return done


def settle(crew, the_bank):
    """Kill every worker in mid-trade. Then only the sweep and the bank's callbacks are left."""
    crew.stop()
    bank.ask(the_bank.port, to="calm_down")
    time.sleep(2 * bank.LONGEST_DELAY)  # every lock has timed out, and every callback is due
    crew.start(0, only_settling=True)
    left = crew.read()["operation"] + 200

    def has_settled():
        to_reconcile = "asset_loan_invoice_lock_info WHERE lock_status = '1' AND reconcile <> ''"
        return crew.read()["operation"] > left and not rows(f"SELECT 1 FROM {to_reconcile}")

    with suppress(AssertionError):  # the checker names what is left
        servers.eventually(has_settled, SETTLING)
    crew.stop()


def print_figures(crew, recoveries, ledger):
    counts = crew.read()
    history = "FROM loanlocks_loanlockhistory WHERE trade_code"
    settled = rows(f"SELECT settled_by, COUNT(*) {history} = 'DISBURSE' AND completed GROUP BY 1")
    figures = {
        "operations": counts["operation"],
        "payouts, by who completed them": {by or "their worker": count for by, count in settled},
        "the bank": Counter(line.get("name", line["kind"]) for line in ledger),
        "other holds": rows(f"SELECT outcome, COUNT(*) {history} <> 'DISBURSE' GROUP BY 1"),
        "reviews": {kind: counts[kind] for kind in ("decided", "undone", "handed over")},
        f"{len(recoveries)} faults": Counter(name for name, _ in recoveries),
        "stopped": Counter(r["moment"] for r in crew.records if r["kind"] == "stopped"),
        "slowest return to work": "{}, {:.1f} s".format(*max(recoveries, key=lambda r: r[1])),
    }
    for name, value in figures.items():
        print(f"{name}: {value if isinstance(value, int | str) else dict(value)}")


def check(crew, ledger):
    from .reviews import Queue

    claims_left = Queue("faults").store.read()[1]
    found = list(checker.violations(crew.records, ledger, claims_left))
    for kind, count in Counter(kind for kind, _ in found).items():
        print(f"VIOLATION {kind}: {count}, such as {next(d for k, d in found if k == kind)}")
    print(f"{len(found)} violations")
    return bool(found)


sys.exit(main())
