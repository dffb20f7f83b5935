"""A queue of reports that live in another service."""

from .queue import RemoteQueue

__all__ = ["RemoteQueue"]
