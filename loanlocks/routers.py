from typing import Any

from django.db import router
from django.db.models import Model

from . import scope


class PrimaryWhileLocked:
    """Inside a lock's `with`, reads go where writes go. List it first in DATABASE_ROUTERS.

    A replica may not yet have what the loan's last holder wrote.
    """

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        return router.db_for_write(model, **hints) if scope.blocks() else None
