"""reviewlocks alone: no Celery, admin, messages, context processors or base template."""

from common import *  # noqa: F403
from common import INSTALLED_APPS, MIDDLEWARE, redis, sqlite

INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.endswith(("admin", "messages"))]
INSTALLED_APPS += ["reviews_only", "reviewlocks"]
MIDDLEWARE = MIDDLEWARE[:-1]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
ROOT_URLCONF = "reviews_only.urls"
DATABASES = {"default": sqlite()}
CACHES = {"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}, "locks": redis()}
REVIEWLOCKS_CACHE = "locks"
