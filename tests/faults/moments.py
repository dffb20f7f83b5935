"""A worker's side of the run: it writes down what it is told, and stops itself when asked to."""

import json
import os
import random
import signal
import time

STOP, LOSE_A_REPLY = signal.SIGUSR2, signal.SIGUSR1

dice = random.Random()
pending = set()  # the signals that have come, and have not yet been acted on
aimed_at = set()  # if there are any, the only moments to stop at


def note(kind, **facts):
    record = {"kind": kind, "at": time.monotonic(), "pid": os.getpid(), **facts}
    os.write(1, (json.dumps(record) + "\n").encode())


def strikes(fault):
    if fault in pending and dice.random() < 0.15:
        pending.discard(fault)
        return True
    return False


def delicate_moment(name):
    if (not aimed_at or name in aimed_at) and strikes(STOP):
        note("stopped", moment=name)
        os.kill(os.getpid(), signal.SIGSTOP)
