import pytest
from django.core.checks import run_checks
from django.db import connection


def ids():
    return [message.id for message in run_checks()]


@pytest.mark.parametrize(
    "trades",
    [
        ["PAY"],
        {"PAY": None},
        {"": {}},
        {"PAY": {"hold_on_fail": True}},
        {"PAY": {"once": "yes"}},
        {"PAY": {"timeout": 0}},
        {"PAY": {"label": 5}},
        {"PAY": {"once": "Loan"}},
        {"PAY": {"keep_alive": True}},
        {"PAY": {"keep_alive": 0.1}},
        {"PAY": {"hold_on_failure": True, "reconcile": "tests.nowhere.pay_out"}},
        {"PAY": {"hold_on_failure": True, "reconcile": print}},
        {"PAY": {"hold_on_failure": True, "reconcile": "asyncio.sleep"}},
        {"PAY": {"reconcile": "tests.loans.helpers.mend"}},
        {"PAY": {"reconcile_for": 60}},
    ],
)
def test_a_mistake_in_the_trades_is_an_error(settings, trades):
    assert ids() == []
    settings.LOANLOCKS_TRADES = trades
    assert ids() == ["loanlocks.E002"]


def test_a_bad_timeout_is_an_error(settings):
    settings.LOANLOCKS_TIMEOUT = "1800"
    assert ids() == ["loanlocks.E001"]


def test_sqlite_needs_immediate_transactions(monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {})
    expected = {"loanlocks.W003", "reviewlocks.W003"} if connection.vendor == "sqlite" else set()
    assert set(ids()) == expected
