from celery import shared_task

from . import locks


@shared_task(name="loanlocks.tasks.sweep", ignore_result=True)
def sweep() -> int:
    # One task for each hold, so that a slow bank call delays no other.
    return locks.sweep(dispatch=reconcile.delay)


@shared_task(name="loanlocks.tasks.reconcile", ignore_result=True)
def reconcile(loan_id: str) -> None:
    locks.reconcile_if_due(loan_id)
