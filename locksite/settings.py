"""Everything that differs between deployments comes from the environment."""

import ssl
from pathlib import Path
from typing import Any

import environ
from celery.schedules import crontab
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext_lazy as _

env = environ.Env()
PACKAGE = Path(__file__).resolve().parent

SECRET_KEY = env.str("SECRET_KEY")
if not SECRET_KEY:
    raise ImproperlyConfigured("Set the SECRET_KEY environment variable")
DEBUG = env.bool("DEBUG", False)
DEMO = env.bool("LOCKSITE_DEMO", False)  # set by `locksite demo`: the home page says what to try
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=["127.0.0.1", "localhost"])
CSRF_TRUSTED_ORIGINS = env.list("CSRF_TRUSTED_ORIGINS", default=[])

INSTALLED_APPS = [
    "locksite.apps.LocksiteConfig",
    "locksite.exams",
    "locksite.lending",
    "loanlocks",
    "reviewlocks",
    "locksite.apps.LocksFirstAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "rest_framework",
    "rest_framework.authtoken",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "locksite.security.content_security_policy",
    "locksite.outages.watch_the_database",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "locksite.urls"
WSGI_APPLICATION = "locksite.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A checkout's. The wheel has them inside the package, where APP_DIRS finds them.
        "DIRS": [] if (PACKAGE / "templates").is_dir() else [PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

DATABASES = {"default": env.db("DATABASE_URL")}
DATABASES["default"].setdefault("CONN_MAX_AGE", 60)
DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
# The URL's own options win over these. outages.py covers what they cannot.
_OPTIONS_BY_ENGINE: dict[str, dict[str, Any]] = {
    "django.db.backends.postgresql": {
        "connect_timeout": 5,
        "keepalives_idle": 4,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 10_000,  # milliseconds
    },
    "django.db.backends.mysql": {"connect_timeout": 5},
    "django.db.backends.sqlite3": {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL",
    },
}
DATABASES["default"]["OPTIONS"] = {
    **_OPTIONS_BY_ENGINE.get(DATABASES["default"]["ENGINE"], {}),
    **DATABASES["default"].get("OPTIONS", {}),
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = env.str("REDIS_URL")
CACHES: dict[str, Any] = {
    "default": {
        "BACKEND": "django_redis.cache.RedisCache",
        "LOCATION": REDIS_URL,
        "KEY_PREFIX": env.str("REDIS_KEY_PREFIX", "locksite"),
        "OPTIONS": {},
    }
}
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {
    "global_keyprefix": f"{CACHES['default']['KEY_PREFIX']}:",
    "socket_connect_timeout": 2,
    "socket_timeout": 5,
    "socket_keepalive": True,
}
if env.bool("REDIS_CLUSTER", False):
    CACHES["default"]["OPTIONS"] = {
        "CONNECTION_FACTORY": "reviewlocks.store.ClusterConnectionFactory"
    }
elif sentinels := env.list("REDIS_SENTINELS", default=[]):
    CACHES["default"]["OPTIONS"] = {
        "CLIENT_CLASS": "django_redis.client.SentinelClient",
        "CONNECTION_FACTORY": "django_redis.pool.SentinelConnectionFactory",
        "SENTINELS": [(host, int(port)) for host, port in (s.rsplit(":", 1) for s in sentinels)],
    }
    CELERY_BROKER_TRANSPORT_OPTIONS["master_name"] = env.url("REDIS_URL").hostname

# Celery cannot use a Cluster's or a Sentinel set's REDIS_URL, so those need a broker named.
CELERY_BROKER_URL = (
    env.str("CELERY_BROKER_URL")
    if CACHES["default"]["OPTIONS"]
    else env.str("CELERY_BROKER_URL", REDIS_URL)
)
if CELERY_BROKER_URL.startswith("rediss://"):  # Celery would otherwise accept any certificate
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1}  # a person may be waiting for the page
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_ACKS_LATE = True  # the trades are safe to deliver twice
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
_SWEEP_EVERY = env.float("LOANLOCKS_SWEEP_EVERY", 30)
CELERY_BEAT_SCHEDULE = {
    "sweep-loan-locks": {"task": "loanlocks.tasks.sweep", "schedule": _SWEEP_EVERY},
    "reconcile-earlier-payouts": {
        "task": "locksite.lending.tasks.reconcile_earlier_payouts",
        "schedule": _SWEEP_EVERY,
    },
    # Again each hour until morning, for the loans that were held.
    "nightly-interest": {
        "task": "locksite.lending.tasks.nightly_interest",
        "schedule": crontab(minute=0, hour="1-4"),
    },
    "delete-expired-drafts": {"task": "reviewlocks.tasks.delete_expired_drafts", "schedule": 3600},
}

LOANLOCKS_TIMEOUT = env.int("LOANLOCKS_TIMEOUT", 1800)
LOANLOCKS_TRADES = {
    "DISBURSE": {
        "label": _("Disbursement"),
        "hold_on_failure": True,
        "once": "loan",
        "keep_alive": 30,
        "reconcile": "locksite.lending.trades.pay_out",
    },
    "REPAY": {"label": _("Repayment"), "once": True},
    "WRITE_OFF": {"label": _("Write-off")},
    "REVERSE": {"label": _("Reversal"), "once": True},
    "TRANSFER": {"label": _("Transfer")},
    "INTEREST": {"label": _("Nightly interest"), "timeout": 600, "once": True},
}

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "home"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
# By name and address together: an office behind one address is not shut out by one person.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "locksite.security.client_address"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25  # hours
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"

HTTPS = env.bool("HTTPS", True)
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = HTTPS
SECURE_HSTS_SECONDS = env.int("SECURE_HSTS_SECONDS", 365 * 24 * 3600 if HTTPS else 0)
# These two bind other sites on the domain, and are hard to take back, so they must be asked for.
SECURE_HSTS_INCLUDE_SUBDOMAINS = env.bool("SECURE_HSTS_INCLUDE_SUBDOMAINS", False)
SECURE_HSTS_PRELOAD = env.bool("SECURE_HSTS_PRELOAD", False)
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
SECURE_REDIRECT_EXEMPT = [r"^health/$"]
PROXY_COUNT = env.int("PROXY_COUNT", 1) if env.bool("BEHIND_PROXY", False) else 0
if PROXY_COUNT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

LANGUAGE_CODE = env.str("LANGUAGE_CODE", "en")
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
TIME_ZONE = CELERY_TIMEZONE = env.str("TIME_ZONE", "UTC")

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # served from the installed packages, with no collectstatic step

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "rest_framework.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Locksite",
    "VERSION": "0.1.0",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        name: {"level": env.str("LOG_LEVEL", "INFO")}
        for name in ("loanlocks", "reviewlocks", "locksite")
    },
}
