from locksite.settings import *  # noqa: F403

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
    "DISBURSE": {"hold_on_failure": True, "once": True},
    "REPAY": {},
    "INTEREST": {"once": True},
}
