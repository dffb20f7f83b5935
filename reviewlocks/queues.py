"""The public names. A host declares its queues in an app's `review.py`."""

from .claims import Claim, Holder
from .decisions import Decision
from .model_queue import ModelQueue
from .registry import all_queues, get, register, unregister

__all__ = [
    "Claim",
    "Decision",
    "Holder",
    "ModelQueue",
    "all_queues",
    "get",
    "register",
    "unregister",
]
