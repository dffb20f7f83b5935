from locksite.settings import *  # noqa: F403
from locksite.settings import INSTALLED_APPS, LOANLOCKS_TRADES

INSTALLED_APPS = [*INSTALLED_APPS, "benchmarks", "db_mutex", "lockmgr"]
LOANLOCKS_TRADES = LOANLOCKS_TRADES | {
    "PAYOUT": LOANLOCKS_TRADES["DISBURSE"] | {"reconcile": "benchmarks.long_jobs.post"},
    "ALIVE": {"keep_alive": 3},
}
