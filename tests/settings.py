"""The site's settings on private servers. DATABASE_URL and REDIS_URL are never read."""

import os
import secrets

from . import servers

# Processes that a test starts inherit this environment, and so share its servers.
if "LOCKSITE_TEST_REDIS" not in os.environ:
    _redis = servers.AnyRedis(embedded=os.environ.get("TEST_REDIS") == "embedded").start()
    _database = servers.DATABASES[os.environ.get("TEST_DATABASE", "sqlite")]().start()
    for _name in ("CELERY_BROKER_URL", "REDIS_SENTINELS", "REDIS_CLUSTER", "DEBUG", "TIME_ZONE"):
        os.environ.pop(_name, None)
    os.environ.update(
        LOCKSITE_TEST_REDIS=_redis.description,
        DATABASE_URL=_database.url,
        REDIS_URL=_redis.url,
        SECRET_KEY=secrets.token_urlsafe(50),
        HTTPS="off",
        LOG_LEVEL="WARNING",
    )

from locksite.settings import *  # noqa: F403
from locksite.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.testapp"]
ROOT_URLCONF = "tests.testapp.urls"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES["default"]["CONN_MAX_AGE"] = 0
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that other threads and processes can open it.
    DATABASES["default"]["TEST"] = {"NAME": DATABASES["default"]["NAME"]}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
if servers.ISOLATION and DATABASES["default"]["ENGINE"].endswith("mysql"):
    DATABASES["default"].setdefault("OPTIONS", {})["isolation_level"] = servers.ISOLATION
if servers.ISOLATION == "repeatable read" and os.environ.get("TEST_DATABASE") == "postgresql":
    # This run also stands for hosts whose server binds and prepares their statements.
    DATABASES["default"]["OPTIONS"].update(server_side_binding=True, prepare_threshold=5)
if os.environ.get("TEST_DATABASE") == "pgbouncer":
    DATABASES["default"]["DISABLE_SERVER_SIDE_CURSORS"] = True
