from locksite.settings import *  # noqa: F403
from locksite.settings import DATABASES
from tests.servers import ISOLATION

if ISOLATION and DATABASES["default"]["ENGINE"].endswith("mysql"):
    DATABASES["default"]["OPTIONS"]["isolation_level"] = ISOLATION

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "loanlocks",
    "reviewlocks",
    "tests.faults",
]
AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend"]
LOANLOCKS_TIMEOUT = 0.5
LOANLOCKS_TRADES = {
    "DISBURSE": {
        "hold_on_failure": True,
        "once": "loan",
        "timeout": 1,
        "keep_alive": 0.5,
        "reconcile": "tests.faults.payouts.pay_out",
    },
    "REFUND": {"hold_on_failure": True, "once": True},
    "REPAY": {},
    "INTEREST": {"once": True},
}
