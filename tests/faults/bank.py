"""A bank in a process of its own. It honours idempotency keys, and is otherwise troublesome.

It speaks one line of JSON each way, and writes each payment to a ledger that the checker reads.
"""

import heapq
import json
import random
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

PATIENCE = 0.8  # seconds that a caller waits: longer than keep_alive, shorter than some stalls
LONGEST_DELAY = 1.5  # of a stall or a callback
DECLINES = 0.02
# Of each thousand requests.
TROUBLES = {"stalls, then pays": 2, "pays, then stalls": 2, "loses its reply": 10, "calls back": 50}


class BankTimeout(Exception):
    pass


def ask(port, **request):
    try:
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as link:
            link.sendall(json.dumps(request).encode() + b"\n")
            with link.makefile() as answer:
                return json.loads(answer.readline())
    except (OSError, ValueError) as error:
        raise BankTimeout from error


class Bank(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port, ledger):
        super().__init__(("127.0.0.1", port), Call)
        self.ledger = ledger
        self.mutex = threading.Lock()
        self.results = {}  # by key, for good: a key that was declined stays declined
        self.callbacks = []  # a heap, by when each is due
        self.troubled = True

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # callers give up, and are killed
            super().handle_error(request, client_address)

    def write(self, kind, **facts):
        with self.mutex:
            print(json.dumps({"kind": kind, **facts}), file=self.ledger, flush=True)

    def pay(self, loan, key, **reference):
        """Returns the answer, or None to hang up. A callback repeats the caller's `reference`."""
        weights = [*TROUBLES.values(), 1000 - sum(TROUBLES.values())]
        (trouble,) = random.choices([*TROUBLES, None], weights) if self.troubled else [None]
        if trouble:
            self.write("trouble", name=trouble)
        if trouble == "stalls, then pays":
            time.sleep(random.uniform(0.3, LONGEST_DELAY))
        result = self.decide(loan, key)
        if trouble == "pays, then stalls":
            time.sleep(random.uniform(0.3, LONGEST_DELAY))
        if trouble == "calls back":
            self.call_back_twice({"loan": loan, "result": result, **reference})
            return "accepted"
        return None if trouble == "loses its reply" else result

    def decide(self, loan, key):
        with self.mutex:
            is_new = key not in self.results
            result = self.results.setdefault(
                key, "declined" if random.random() < DECLINES else "paid"
            )
        self.write(result if is_new else "repeat", loan=loan, key=key)
        return result

    def call_back_twice(self, message):
        with self.mutex:
            for _ in range(2):
                delay = random.choice([0, random.uniform(0, LONGEST_DELAY)])
                heapq.heappush(self.callbacks, (time.monotonic() + delay, json.dumps(message)))
        time.sleep(random.choice([0, 0.03]))  # so that a callback may overtake the answer

    def next_callback(self):
        """Workers collect the callbacks, as they would from a queue behind a web hook."""
        with self.mutex:
            if self.callbacks and self.callbacks[0][0] <= time.monotonic():
                return json.loads(heapq.heappop(self.callbacks)[1])
        return {}

    def calm_down(self):
        self.troubled = False
        return "calm"


class Call(socketserver.StreamRequestHandler):
    def handle(self):
        if line := self.rfile.readline():
            request = json.loads(line)
            answer = getattr(self.server, request.pop("to"))(**request)
            if answer is not None:
                self.wfile.write(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    with Path("ledger").open("w") as ledger:
        Bank(int(sys.argv[1]), ledger).serve_forever()
