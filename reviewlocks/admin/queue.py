from typing import Any

from django.db import router
from django.db.models import QuerySet

from .. import events, people
from ..exceptions import LockStoreUnavailable
from ..queues import ModelQueue, keys
from ..store import ADMIN


class AdminQueue(ModelQueue):
    """The admin's way to a model's locks. The ModelAdmin checks the permissions."""

    max_held = None

    def __init__(self, model: Any, timeout: float) -> None:
        self.model, self.timeout = model, timeout
        super().__init__(ADMIN)

    def allows(self, user: Any) -> bool:
        return True

    def get_queryset(self, user: Any) -> QuerySet:
        return self.model._base_manager.all()

    def lock_rows(self, rows: QuerySet) -> list[str]:
        """Take the row locks that a reviewer's decision takes, and return the rows' keys."""
        every = self.get_queryset(None).using(router.db_for_write(self.model))
        chosen = every.filter(pk__in=rows.using(every.db).order_by().values("pk"))
        locked = chosen.order_by("pk").select_for_update().values_list("pk", flat=True)
        return [str(keys.to_key(self.model._meta.pk, pk)) for pk in locked]

    def free_after_saving(self, key: str, user: Any) -> None:
        """Only the admin's own claim: one that it borrowed from the user's queue stays."""
        try:
            for record in self.store.read([key])[1]:
                if record.queue == ADMIN:
                    self.store.release(key, people.key(user), record.token)
        except LockStoreUnavailable:
            events.logger.warning("report=%r: not released after saving", key)
