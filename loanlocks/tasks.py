from celery import shared_task

from . import locks


@shared_task(name="loanlocks.tasks.sweep", ignore_result=True)
def sweep() -> int:
    return locks.sweep()
