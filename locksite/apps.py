from django.apps import AppConfig


class LocksiteConfig(AppConfig):
    name = "locksite"

    def ready(self) -> None:
        # Here and not in __init__: importing the package must not replace a host's Celery app.
        from . import celery  # noqa: F401
