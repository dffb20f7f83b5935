"""Runs workers against private servers, breaks things meanwhile, and checks what happened."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection

from tests import servers
from tests.servers import eventually

WORKERS = 5
PAST_TIMEOUT = 0.9  # seconds; locks and claims last 0.5


class Run:
    def __init__(self, options, database, redis, directory):
        self.options, self.database, self.redis = options, database, redis
        self.dice = random.Random(options.seed)
        self.path = Path(directory) / "records"
        self.path.touch()
        self.unread, self.records, self.counts = self.path.open(), [], Counter()
        self.partial_line = ""
        self.workers = {}

    def start(self, slot, clock_error=0):
        arguments = (self.dice.getrandbits(32), slot + 1, clock_error, self.options.sabotage)
        code = f"import django; django.setup(); from tests.faults.worker import *; main{arguments}"
        with self.path.open("a") as records:
            # Deaf to the two signals until it has its handlers.
            command = ["sh", "-c", 'trap "" USR1 USR2; exec "$0" -c "$1"', sys.executable, code]
            self.workers[slot] = subprocess.Popen(command, stdout=records)

    def stop(self, *slots):
        for slot in slots or self.workers:
            self.workers[slot].kill()
            self.workers[slot].wait()

    def read(self):
        for slot, worker in self.workers.items():
            if worker.poll() not in (None, -signal.SIGKILL):
                sys.exit(f"Worker {slot} hung or crashed, with status {worker.returncode}.")
        *lines, self.partial_line = (self.partial_line + self.unread.read()).split("\n")
        for record in map(json.loads, lines):
            self.counts[record["kind"]] += bool(record.get("holds", True))
            if record["kind"] != "operation":
                self.records.append(record)
        return self.counts

    def stalled_worker(self):
        """One that has stopped while holding a lock: before, in or after its transaction."""
        slot = self.dice.randrange(WORKERS)
        worker = self.workers[slot]

        def stopped():
            worker.send_signal(signal.SIGUSR2)
            return os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WNOHANG)

        eventually(stopped, 60)
        return slot

    def kill_holder(self):
        slot = self.stalled_worker()
        self.stop(slot)
        self.start(slot)

    def pause_holder(self):
        slot = self.stalled_worker()
        time.sleep(PAST_TIMEOUT)
        self.workers[slot].send_signal(signal.SIGCONT)

    def lose_reply(self):
        before, worker = self.read()["reply lost"], self.workers[self.dice.randrange(WORKERS)]
        eventually(lambda: self.read()["reply lost"] > before or worker.send_signal(signal.SIGUSR1))

    def wrong_clock(self):
        slot = self.dice.randrange(WORKERS)
        self.stop(slot)
        self.start(slot, self.dice.choice([-3600, 3600]))

    def crash_database(self):
        connection.close()
        self.database.crash()
        self.database.start()

    def drop_connections(self):
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
                )
                return
            cursor.execute(
                "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID()"
            )
            for (thread,) in cursor.fetchall():
                with suppress(django.db.OperationalError):  # it has just gone
                    cursor.execute(f"KILL {thread}")

    def restart_redis_empty(self):
        for node in self.redis.nodes:
            node.crash()
        for node in self.redis.nodes:
            node.start()
        eventually(self.redis.replicated, 60)

    def fail_over_redis(self):
        self.redis.fail_over()

    def inject(self):
        kinds = [self.kill_holder, self.pause_holder, self.lose_reply] * 2
        kinds += [self.wrong_clock, self.crash_database, self.drop_connections]
        kinds += [self.restart_redis_empty, self.fail_over_redis]
        if self.options.sabotage:
            kinds = [self.pause_holder]
        deadline, done, deck = time.monotonic() + 60 * self.options.minutes, Counter(), []
        wanted, operations = self.options.faults, self.options.operations
        while done.total() < wanted or self.read()["operation"] < operations:
            assert time.monotonic() < deadline, "The run reached its time limit."
            if self.read()["operation"] < operations * done.total() / wanted:
                time.sleep(0.1)  # spreads the faults over the run
                continue
            deck = deck or self.dice.sample(kinds, len(kinds))
            fault = deck.pop()
            fault()
            record = {"kind": "fault", "name": fault.__name__, "at": time.monotonic()}
            self.await_progress()
            self.records.append(record | {"next": time.monotonic()})
            done[fault.__name__] += 1
        return done

    def await_progress(self):
        before = self.read().copy()
        with suppress(AssertionError):  # the checker reports it
            eventually(
                lambda: all(self.read()[k] > before[k] + 5 for k in ("completed", "decided"))
            )


def main():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "mariadb"], default="postgresql")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operations", type=int, default=200_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=40, help="give up after this long")
    parser.add_argument("--sabotage", choices=["version-guard", "fence", "decision-check"])
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    with ExitStack() as stack:
        database = stack.enter_context(servers.DATABASES[options.database]())
        redis = stack.enter_context(servers.SentinelSet())
        os.environ.update(
            redis.environment,
            DJANGO_SETTINGS_MODULE="tests.faults.settings",
            DATABASE_URL=database.url,
            SECRET_KEY=os.urandom(16).hex(),
            LOG_LEVEL="CRITICAL",
        )
        django.setup()
        run = Run(options, database, redis, stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(run.stop)
        return conduct(run)


def conduct(run):
    from django.contrib.auth.models import User

    from loanlocks import locks
    from reviewlocks import queues

    from . import checker, worker  # noqa: F401  (it registers the queue)

    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    began = time.monotonic()
    for slot in range(WORKERS):
        User.objects.create(pk=slot + 1, username=f"user{slot + 1}", is_superuser=True)
        run.start(slot)
    run.await_progress()
    faults = run.inject()
    run.stop()
    time.sleep(PAST_TIMEOUT)
    locks.sweep()
    counts = run.read()
    found = list(checker.violations(run.records, queues.get("faults").store.read()[1]))
    outcomes = checker.rows("SELECT outcome, COUNT(*) FROM loanlocks_loanlockhistory GROUP BY 1")
    slowest = max(r["next"] - r["at"] for r in run.records if r["kind"] == "fault")
    print(f"{run.options.database}, seed {run.options.seed}, {time.monotonic() - began:.0f} s")
    print(f"{counts['operation']:,} operations, {counts['decided']:,} decisions")
    print(f"holds: {dict(outcomes)}\n{faults.total()} faults: {dict(faults)}")
    print(f"slowest return to work: {slowest:.1f} s")
    for kind, count in Counter(kind for kind, _ in found).items():
        print(f"VIOLATION {kind}: {count}, such as {next(d for k, d in found if k == kind)}")
    print(f"{len(found)} violations")
    return bool(found)


sys.exit(main())
