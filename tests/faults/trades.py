"""Other trades, on a few loans that every worker wants, and staff who force their locks."""

import time

from django.db import transaction

from loanlocks import locks
from loanlocks.models import LoanInvoiceLock

from .bank import BankTimeout
from .models import Entry
from .moments import delicate_moment, dice, note

LOANS = [f"L{number}" for number in range(12)]


def trade(code, many=False):
    # Serials repeat for a while, as redelivered tasks' do, and new loans keep arriving.
    tick = int(time.monotonic() * 5)
    serial = f"{code}-{tick}-{dice.randrange(3)}"
    ids = dice.sample([*LOANS, f"N{tick}"], 4 if many else 1)
    began, terms = time.monotonic(), {"trade_code": code, "serial_no": serial}
    if many:
        handle = locks.acquire_many(ids, skip_held=dice.random() < 0.7, **terms)
    else:
        handle = locks.acquire(ids[0], wait=dice.choice([0, 0.02]), **terms)
    held = list(handle) if many else [handle]
    holds = [(lock.loan_id, lock.version) for lock in held]
    note("granted", began=began, serial=serial, holds=holds)
    with handle:
        if dice.random() < 0.01:
            raise BankTimeout
        if dice.random() < 0.2:
            handle.renew()
        post(held, handle)
        note("posted", holds=holds)
        delicate_moment("after the guard")
    note("completed", holds=holds)


def post(held, handle):
    """Read, then write what was read plus one: only the lock stops a lost update."""
    numbers = {}
    for lock in held:
        last = Entry.objects.filter(loan=lock.loan_id).order_by("-pk").first()
        numbers[lock.loan_id] = last.number + 1 if last else 1
    delicate_moment("before the guard")
    with handle.guard():
        delicate_moment("in the guard")
        rows = dict(
            LoanInvoiceLock.objects.filter(pk__in=numbers).values_list("pk", "lock_version")
        )
        Entry.objects.bulk_create(
            Entry(
                loan=lock.loan_id,
                trade=lock.trade_code,
                serial=lock.serial_no,
                version=lock.version,
                version_in_row=rows[lock.loan_id],
                number=numbers[lock.loan_id],
            )
            for lock in held
        )
        # Otherwise leaving the `with` ends it, which a REFUND answers with OutcomeMissing.
        if dice.random() < (0.98 if handle.trade_code == "REFUND" else 0.7):
            handle.release()


def force():
    """Staff free a hold, whether or not its holder is alive, and say truly if it posted."""
    rows = LoanInvoiceLock.objects.exclude(lock_trade_code="DISBURSE")
    held = rows.needing_attention() if dice.random() < 0.8 else rows.held()
    for loan in held.order_by("?").values_list("pk", flat=True)[:1]:
        with transaction.atomic():
            for row in rows.select_for_update(skip_locked=True).filter(pk=loan):
                posted = Entry.objects.filter(loan=loan, version=row.lock_version).exists()
                locks.force_release(
                    loan, version=row.lock_version, by="staff", reason="test", completed=posted
                )
