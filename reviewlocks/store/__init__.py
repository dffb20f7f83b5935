"""The only code that talks to Redis."""

from .client import ClusterConnectionFactory, eviction_policy, ping
from .records import Record, Store, Survey

__all__ = ["ClusterConnectionFactory", "Record", "Store", "Survey", "eviction_policy", "ping"]
