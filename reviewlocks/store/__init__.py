"""The only code that talks to Redis."""

from .client import ClusterConnectionFactory, eviction_policy
from .records import ADMIN, Outcome, Record, Store, Survey, ping

__all__ = [
    "ADMIN",
    "ClusterConnectionFactory",
    "Outcome",
    "Record",
    "Store",
    "Survey",
    "eviction_policy",
    "ping",
]
