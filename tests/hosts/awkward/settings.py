"""Both apps, with every setting that gets in a library's way."""

from common import *  # noqa: F403
from common import INSTALLED_APPS, MIDDLEWARE, redis, sqlite

INSTALLED_APPS = [*INSTALLED_APPS, "awkward", "loanlocks", "reviewlocks", "rest_framework"]
MIDDLEWARE = [*MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
ROOT_URLCONF = "awkward.urls"
DATABASES = {"default": sqlite(ATOMIC_REQUESTS=True)}
CACHES = {"default": redis() | {"OPTIONS": {"CONNECTION_POOL_KWARGS": {"decode_responses": True}}}}
USE_TZ, TIME_ZONE = False, "Asia/Shanghai"
USE_THOUSAND_SEPARATOR, LANGUAGE_CODE = True, "de"
CSRF_USE_SESSIONS = True
AUTH_USER_MODEL = "awkward.Person"
# Its user model has no migrations, so nothing that refers to it can.
MIGRATION_MODULES = {"admin": None, "auth": None, "reviewlocks": None}
LOGIN_URL = "office:login"
STATIC_ROOT = "collected"
STORAGES = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
}
REST_FRAMEWORK = {"DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"]}
LOANLOCKS_TRADES = {"PAY": {"hold_on_failure": True}}
