"""Both apps as the README sets them up, beside Django's own RedisCache and under django-unfold."""

import os

from common import *  # noqa: F403
from common import INSTALLED_APPS, redis, sqlite

INSTALLED_APPS = ["unfold", *INSTALLED_APPS, "everyday", "loanlocks", "reviewlocks"]
ROOT_URLCONF = "everyday.urls"
DATABASES = {"default": sqlite()}
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": os.environ["REDIS_URL"].rpartition("/")[0] + "/9",
    },
    "reviewlocks": redis(),
}
REVIEWLOCKS_CACHE = "reviewlocks"
LOANLOCKS_TRADES = {"PAY": {"hold_on_failure": True}, "REPAY": {}}
