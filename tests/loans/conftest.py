import pytest


@pytest.fixture(autouse=True)
def trades(settings, transactional_db):
    settings.LOANLOCKS_TRADES = {
        "PLAIN": {},
        "SHORT": {"timeout": 60},
        "KEEP": {"hold_on_failure": True},
        "ONCE": {"once": True},
        "PAY": {"label": "Pay out", "hold_on_failure": True, "once": True},
        "FIRST": {"hold_on_failure": True, "once": "loan"},
        "ALIVE": {"keep_alive": 1},
        "MEND": {"hold_on_failure": True, "once": "loan", "reconcile": "tests.loans.helpers.mend"},
    }
