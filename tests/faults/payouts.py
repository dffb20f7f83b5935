"""Payouts by the guide's recipe. Nothing but the lock and its key stops a second payment."""

import os
import uuid

from loanlocks import locks

from . import bank
from .models import Posting
from .moments import delicate_moment, dice, note


def ask_bank(to, **request):
    return bank.ask(int(os.environ["BANK_PORT"]), to=to, **request)


def next_loan():
    """The workers share one count of requests. Most loans are asked for once or twice in a row."""
    with open(os.environ["REQUEST_COUNT"], "ab", buffering=0) as count:
        count.write(b".")
        number = count.tell() * 3 // 4
    if dice.random() < 0.1:  # a customer who asks again later
        number = max(0, number - dice.randrange(200))
    return f"P{number}"


def disburse():
    request_id = dice.choice([None, uuid.uuid4().hex])
    with locks.acquire(next_loan(), trade_code="DISBURSE", serial_no=request_id) as lock:
        pay_out(lock)


def pay_out(lock):
    delicate_moment("before the bank")
    reference = {"serial": lock.serial_no, "version": lock.version}
    answer = ask_bank("pay", loan=lock.loan_id, key=lock.idempotency_key, **reference)
    delicate_moment("after the bank")
    if answer == "accepted":
        lock.hand_off()
    else:
        settle(lock, answer)


def take_callback():
    if message := ask_bank("next_callback"):
        reference = {"serial_no": message["serial"], "version": message["version"]}
        with locks.resume(message["loan"], by="the bank", **reference) as lock:
            delicate_moment("in a callback")
            settle(lock, message["result"])


def settle(lock, result):
    if result == "declined":
        lock.release(failed=True)
        return
    with lock.complete():
        Posting.objects.create(loan=lock.loan_id)
        delicate_moment("in complete()")
    note("paid out", loan=lock.loan_id)
