from locksite.settings import *  # noqa: F403
from locksite.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "benchmarks", "db_mutex", "lockmgr"]
