import pytest


@pytest.fixture(autouse=True)
def trades(settings, transactional_db):
    settings.LOANLOCKS_TRADES = {
        "PLAIN": {},
        "SHORT": {"timeout": 60},
        "KEEP": {"hold_on_failure": True},
        "ONCE": {"once": True},
        "PAY": {"label": "Pay out", "hold_on_failure": True, "once": True},
    }
