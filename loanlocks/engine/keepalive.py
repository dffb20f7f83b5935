"""One background thread per process, which tells the database that this process is alive."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf

from django.db import Error, connections

from ..signals import logger
from . import amend, backends, statements
from .backends import Backend

# How many signs of life a hold gives in one `keep_alive`, so that one may go missing.
BEATS = 3


@dataclass(slots=True)
class _Grant:
    using: str
    ids: set[str]
    interval: float
    due: float


class _Keeper:
    def __init__(self) -> None:
        self.forget_all()

    def forget_all(self) -> None:
        self.changed = threading.Condition()
        self.grants: dict[int, _Grant] = {}
        self.wakes_at = inf
        self.thread: threading.Thread | None = None

    def start(
        self, using: str, grant_id: int, ids: Iterable[str], keep_alive: int, granted_at: float
    ) -> None:
        """Keep these holds alive until they are stopped, end or time out."""
        interval = keep_alive / 10**6 / BEATS
        grant = _Grant(using, set(ids), interval, granted_at + interval)
        with self.changed:
            self.grants[grant_id] = grant
            if self.thread is None:
                self.thread = threading.Thread(target=self._run, name="loanlocks", daemon=True)
                self.thread.start()
            if grant.due < self.wakes_at:
                self.wakes_at = grant.due
                self.changed.notify()

    def stop(self, grant_id: int, ids: Iterable[str]) -> None:
        with self.changed:
            if grant := self.grants.get(grant_id):
                grant.ids.difference_update(ids)
                if not grant.ids:
                    del self.grants[grant_id]

    def _run(self) -> None:
        while True:
            for using, due in self._wait().items():
                try:
                    db = backends.of(connections[using])
                    db.run(partial(self._beat, db, due))
                except Exception as error:  # the thread must outlive an outage
                    logger.warning("Could not keep holds alive (%s)", type(error).__name__)
                finally:
                    with suppress(Error):  # a connection is not worth keeping between beats
                        connections.close_all()

    def _wait(self) -> dict[str, dict[int, set[str]]]:
        """Sleep until a grant is due. Returns the loans to renew, by database and grant."""
        due: dict[str, dict[int, set[str]]] = defaultdict(dict)
        with self.changed:
            while (left := self.wakes_at - time.monotonic()) > 0:
                self.changed.wait(min(left, 3600))
            now = time.monotonic()
            for grant_id, grant in self.grants.items():
                if grant.due <= now + grant.interval / 2:  # one statement does for many
                    due[grant.using][grant_id] = set(grant.ids)
                    grant.due = now + grant.interval
            self.wakes_at = min((grant.due for grant in self.grants.values()), default=inf)
        return due

    def _beat(self, db: Backend, due: dict[int, set[str]]) -> None:
        wanted = sorted(set().union(*due.values()))
        living = set(statements.meeting.rows(db, wanted, statements.kept_alive))
        for grant_id, ids in due.items():
            self.stop(grant_id, [key for key in ids if (key, grant_id) not in living])
        ours = [key for key, grant_id in living if grant_id in due]
        amend.update(db, ours, statements.kept_alive, statements.alive)


keeper = _Keeper()
# A child has neither the thread nor, as far as anybody may assume, its parent's locks.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=keeper.forget_all)
