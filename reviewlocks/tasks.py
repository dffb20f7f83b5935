from celery import shared_task

from . import drafts


@shared_task(name="reviewlocks.tasks.delete_expired_drafts", ignore_result=True)
def delete_expired_drafts() -> None:
    """Optional: starting any new draft deletes them too."""
    drafts.delete_expired()
