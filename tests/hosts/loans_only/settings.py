"""loanlocks alone, with no Redis, routed to a ledger database that has a stale replica."""

from common import *  # noqa: F403
from common import INSTALLED_APPS, sqlite

INSTALLED_APPS = [*INSTALLED_APPS, "loanlocks"]
ROOT_URLCONF = "loans_only.urls"
DATABASES = {name: sqlite() for name in ("default", "ledger", "replica")}
SILENCED_SYSTEM_CHECKS = ["loanlocks.W005"]


class Router:
    def db_for_write(self, model, **hints):
        return "ledger" if model._meta.app_label == "loanlocks" else None

    def db_for_read(self, model, **hints):
        stale = model._meta.app_label == "loanlocks" or model.__name__ == "Group"
        return "replica" if stale else None


DATABASE_ROUTERS = ["loanlocks.routers.PrimaryWhileLocked", Router()]
