import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "locksite.settings")

app = Celery("locksite")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()  # for the web server's other threads
