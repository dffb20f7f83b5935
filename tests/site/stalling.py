"""Loaded into a worker: stops at the moments when the tests kill it."""

import os
import signal
from pathlib import Path

from locksite.lending import bank, interest

pay, charges = bank.pay, interest.charges


def stall():
    Path(os.environ["STALLED"]).touch()
    signal.pause()


def pay_then_stall(*args, **kwargs):
    pay(*args, **kwargs)
    stall()


def stall_midway(loan, day):
    if str(loan.pk) == os.environ.get("STALL_AT"):
        stall()
    return charges(loan, day)


bank.pay, interest.charges = pay_then_stall, stall_midway
