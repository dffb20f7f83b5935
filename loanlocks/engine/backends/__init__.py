"""Every difference between the databases, behind one interface: `base.Backend`."""

from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

from .base import TABLE, Backend, Busy
from .mysql import MariaDB, MySQL
from .postgresql import PostgreSQL
from .sqlite import SQLite

__all__ = ["TABLE", "Backend", "Busy", "of"]


def of(connection: BaseDatabaseWrapper | Any) -> Backend:
    """The connection's backend, which lives as long as the connection does."""
    try:
        return connection.loanlocks_backend  # type: ignore[union-attr]
    except AttributeError:
        kind = {"postgresql": PostgreSQL, "mysql": MySQL, "sqlite": SQLite}[connection.vendor]
        backend = (MariaDB if getattr(connection, "mysql_is_mariadb", False) else kind)(connection)
        connection.loanlocks_backend = backend  # type: ignore[union-attr]
        return backend
