"""The public names. A host declares its queues in an app's `review.py`."""

from ..values import Claim, Decision, Holder
from .model import ModelQueue
from .queue import Queue
from .registry import all_queues, get, register, unregister

__all__ = [
    "Claim",
    "Decision",
    "Holder",
    "ModelQueue",
    "Queue",
    "all_queues",
    "get",
    "register",
    "unregister",
]
