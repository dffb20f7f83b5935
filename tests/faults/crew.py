"""The worker processes, each behind a relay of its own, and what they have written down."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from tests.relay import Relay
from tests.servers import eventually

from .moments import STOP

SIZE = 5
PROGRESS = ("paid out", "completed", "decided")


class Crew(ExitStack):
    def __init__(self, database, directory, seed, sabotage):
        super().__init__()
        self.dice, self.sabotage = random.Random(seed), sabotage
        self.relays = [self.enter_context(Relay(database.port)) for _ in range(SIZE)]
        self.urls = [database.url.replace(f":{database.port}/", f":{r.port}/") for r in self.relays]
        self.output = self.enter_context((directory / "records").open("a"))
        self.unread, self.partial_line = self.enter_context((directory / "records").open()), ""
        self.workers, self.records, self.counts = {}, [], Counter()
        self.last_worked = {}  # when each process last finished an operation
        self.callback(self.stop)

    def start(self, slot, **options):
        arguments = (self.dice.getrandbits(32), slot + 1, self.sabotage)
        code = "import django; django.setup(); from tests.faults.worker import main; "
        self.workers[slot] = subprocess.Popen(
            [sys.executable, "-c", f"{code} main(*{arguments}, **{options})"],
            stdout=self.output,
            env=os.environ | {"DATABASE_URL": self.urls[slot]},
        )

    def stop(self, *slots):
        for slot in slots or self.workers:
            self.workers[slot].kill()
            self.workers[slot].wait()

    def read(self):
        """Returns how many records of each kind there are by now."""
        for slot, worker in self.workers.items():
            if worker.poll() not in (None, -signal.SIGKILL):
                sys.exit(f"Worker {slot} hung or crashed, with status {worker.returncode}.")
        *lines, self.partial_line = (self.partial_line + self.unread.read()).split("\n")
        for record in map(json.loads, lines):
            self.counts[record["kind"]] += bool(record.get("holds", True))
            if record["kind"] == "operation":
                self.last_worked[record["pid"]] = record["at"]
            else:
                self.records.append(record)
        return self.counts

    def signal_one(self, number):
        slot = self.dice.randrange(SIZE)
        self.workers[slot].send_signal(number)
        return slot

    def stop_one_at_a_delicate_moment(self):
        slot = self.signal_one(STOP)
        pid = self.workers[slot].pid
        eventually(lambda: self.read() and os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG), 60)
        return slot

    def let_go_on(self, slot):
        self.workers[slot].send_signal(signal.SIGCONT)

    def await_progress(self):
        """Until every worker is at work, and every kind of work is getting done."""
        before, since = self.read().copy(), time.monotonic()

        def is_back_at_work():
            now = self.read()
            return all(now[kind] > before[kind] + 5 for kind in PROGRESS) and all(
                self.last_worked.get(worker.pid, 0) > since for worker in self.workers.values()
            )

        eventually(is_back_at_work, 60)
