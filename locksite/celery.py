import os
from typing import Any

from celery import Celery, Task

from .outages import watching_the_database

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "locksite.settings")


class WatchedTask(Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with watching_the_database():
            return super().__call__(*args, **kwargs)


app = Celery("locksite", task_cls=WatchedTask)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()  # for the web server's other threads
