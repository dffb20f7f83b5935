"""A whole payout of a new loan, with a bank that answers at once and one INSERT as the posting."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.db import connection, transaction

from loanlocks import locks
from tests.relay import Relay

from . import classic
from .models import Account, Entry, PaidKey
from .timing import OURS, compare, rate

Payout = Callable[[int], None]

BY_HAND, ROW_LOCK = "by hand (our baseline)", "select_for_update"
ACCOUNTS = 100_000
new_loans = itertools.count()


def bank(idempotency_key: str) -> None:
    pass


def ours(loan_id: int) -> None:
    with locks.acquire(loan_id, trade_code="DISBURSE") as lock:
        bank(lock.idempotency_key)
        with lock.complete():
            Entry.objects.create(loan_id=loan_id)


def by_hand(loan_id: int) -> None:
    serial, key = uuid.uuid4().hex, f"DISBURSE-{loan_id}"
    assert classic.lock(str(loan_id), serial)
    assert not PaidKey.objects.filter(key=key).exists()
    bank(key)
    with transaction.atomic():
        assert classic.unlock(str(loan_id), serial)
        PaidKey.objects.create(key=key)
        Entry.objects.create(loan_id=loan_id)


def row_lock(loan_id: int) -> None:
    with transaction.atomic():
        Account.objects.select_for_update().get(pk=loan_id % ACCOUNTS + 1)
        bank(f"DISBURSE-{loan_id}")
        Entry.objects.create(loan_id=loan_id)


@contextmanager
def dbos_workflow() -> Iterator[Payout]:
    from dbos import DBOS, SetWorkflowID

    url = "postgresql://{USER}@{HOST}:{PORT}/{NAME}".format(**connection.settings_dict)
    DBOS(config={"name": "payouts", "system_database_url": url, "log_level": "ERROR"})
    pay = DBOS.step()(bank)

    @DBOS.step()
    def post(loan_id: int) -> None:
        Entry.objects.create(loan_id=loan_id)

    @DBOS.workflow()
    def workflow(loan_id: int) -> None:
        pay(f"DISBURSE-{loan_id}")
        post(loan_id)

    def pay_out(loan_id: int) -> None:
        with SetWorkflowID(f"DISBURSE-{loan_id}"):
            workflow(loan_id)

    DBOS.launch()
    try:
        yield pay_out
    finally:
        DBOS.destroy()


@contextmanager
def through_a_relay(delay: float) -> Iterator[Relay]:
    port = connection.settings_dict["PORT"]
    with Relay(port, delay) as relay:
        connection.close()
        connection.settings_dict["PORT"] = relay.port
        yield relay
        connection.close()
        connection.settings_dict["PORT"] = port


def measures(payouts: dict[str, Payout]) -> dict[str, Callable[[], float]]:
    def measure(pay_out: Payout) -> float:
        return rate(lambda: pay_out(next(new_loans)))

    return {name: partial(measure, pay_out) for name, pay_out in payouts.items()}


def main() -> None:
    Account.objects.bulk_create((Account() for _ in range(ACCOUNTS)), batch_size=5000)
    payouts: dict[str, Payout] = {OURS: ours, BY_HAND: by_hand, ROW_LOCK: row_lock}
    on_postgresql = connection.vendor == "postgresql"
    compare("A payout", measures(payouts), "2x by hand" if on_postgresql else "1.5x by hand")

    with through_a_relay(0.001) as relay:
        target = "1.5x by hand" if on_postgresql else "1x by hand"
        compare("With 1 ms added to each round trip", measures(payouts), target)
        print("\nRound trips")
        for name, pay_out in payouts.items():
            before = relay.round_trips
            pay_out(next(new_loans))
            print(f"  {name:<34}{relay.round_trips - before:>10}")

    if on_postgresql:
        with dbos_workflow() as workflow:
            compare("Beside a durable workflow", measures({OURS: ours, "DBOS": workflow}), "3.5x")
        connection.close()
        connection.settings_dict["OPTIONS"].update(server_side_binding=True, prepare_threshold=5)
        compare("With prepared statements, for all", measures(payouts), "none")
