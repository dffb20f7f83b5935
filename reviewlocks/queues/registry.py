"""The queues that hosts have registered."""

import re
from collections.abc import Callable
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from ..exceptions import UnknownQueue
from . import definition
from .queue import Queue

Q = TypeVar("Q", bound=type[Queue])

by_name: dict[str, Queue] = definition.by_name
# Models that ReviewLockAdminMixin locks, by label. They have no pages under /review/.
admin_queues: dict[str, Queue] = {}


def register(name: str) -> Callable[[Q], Q]:
    """Class decorator. The name is the queue's part of its URLs."""
    if not isinstance(name, str) or not re.fullmatch(r"[-\w]{1,64}", name, re.ASCII):
        raise ImproperlyConfigured(
            'Write @queues.register("name"), with up to 64 letters, digits, "-" or "_".'
        )
    if name in by_name or name == "board":
        raise ImproperlyConfigured(f"The queue name {name!r} is taken.")

    def add(queue_class: Q) -> Q:
        by_name[name] = queue_class(name)
        return queue_class

    return add


def unregister(name: str) -> None:
    del by_name[get(name).name]


def get(name: str) -> Queue:
    """Raises UnknownQueue."""
    if name not in by_name:
        raise UnknownQueue(f"No queue is registered as {name!r}.")
    return by_name[name]


def all_queues() -> list[Queue]:
    return list(by_name.values())


def one_per_model() -> list[Queue]:
    """Enough queues to reach every lock, since the queues on a model share its locks."""
    every = (*admin_queues.values(), *reversed(by_name.values()))
    return list({queue.store.label: queue for queue in every}.values())
