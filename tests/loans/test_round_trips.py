import pytest
from django.db import connection

from tests.relay import Relay
from tests.testapp.models import Counter

from .helpers import read_committed, take

MOST = {"PostgreSQL": 5, "MariaDB": 8, "MySQL": 11}


@pytest.mark.row_locks
@read_committed("the figures are for the default level")
@pytest.mark.parametrize("locked_before", [False, True])
def test_a_payout_takes_few_round_trips(settings, monkeypatch, locked_before):
    def pay_out(loan_id):
        with take(loan_id, "MEND") as lock, lock.complete():
            Counter.objects.create()

    settings.LOANLOCKS_TRADES["MEND"]["keep_alive"] = 30
    if locked_before:
        take("L1").release()
    with Relay(connection.settings_dict["PORT"]) as relay, monkeypatch.context() as patch:
        connection.close()
        patch.setitem(connection.settings_dict, "PORT", relay.port)
        pay_out("opens the connection")
        before = relay.round_trips
        pay_out("L1")
        made = relay.round_trips - before
        connection.close()
    assert 0 < made <= MOST[connection.display_name]
