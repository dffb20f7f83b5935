from django.apps import AppConfig, apps
from django.contrib.admin.apps import AdminConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


class LocksiteConfig(AppConfig):
    name = "locksite"

    def ready(self) -> None:
        # Here and not in __init__: importing the package must not replace a host's Celery app.
        from . import celery, groups, outages  # noqa: F401

        connection_created.connect(outages.prepare_mysql_link)
        # Auth is installed after our apps, so their permissions exist when its turn comes.
        post_migrate.connect(groups.create_missing, sender=apps.get_app_config("auth"))


class LocksFirstAdminConfig(AdminConfig):
    default_site = "locksite.admin_site.LocksFirstAdminSite"
