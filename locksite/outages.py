"""Makes a database that has stopped answering an error within seconds.

Connection timeouts and TCP keepalives notice a server that has gone. They miss one that is frozen,
or behind a stuck proxy, and a limit on every query would also end those that are only slow. So
while a request or a task takes long, we ask whether the database still answers anybody.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.http import HttpRequest, HttpResponse

View = Callable[[HttpRequest], HttpResponse]

ASK_AFTER = 2  # seconds that the work may take before we ask, and between two questions
SILENT_AFTER = 4  # seconds; less than the settings' connect_timeout, which would end the question

_noted_sockets: WeakKeyDictionary[Any, tuple[int, object]] = WeakKeyDictionary()


@contextmanager
def watching_the_database() -> Iterator[None]:
    """If the database falls silent, the query that this thread is waiting for raises an error."""
    connection, finished = connections[DEFAULT_DB_ALIAS], threading.Event()

    def watch() -> None:
        while not finished.wait(ASK_AFTER):
            link = connection.connection
            if link is not None and _is_silent() and not finished.is_set():
                with suppress(Exception):  # the thread may have closed the link meanwhile
                    _cut(link)

    if connection.vendor != "sqlite":
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def watch_the_database(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        with watching_the_database():
            return get_response(request)

    return middleware


def prepare_mysql_link(connection: Any, **kwargs: Any) -> None:
    """Receives `connection_created`, and makes up for two things that MySQL's driver lacks.

    It does not name its socket to another thread during a query, and has no keepalive options.
    """
    if connection.vendor != "mysql":
        return
    link = connection.connection
    with _socket_at(link.fileno()) as end:
        _noted_sockets[link] = (link.fileno(), _addresses(end))
        if end.family == socket.AF_UNIX:
            return
        end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        timings = {"TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
        for name, value in (timings | {"TCP_USER_TIMEOUT": 10_000}).items():
            if hasattr(socket, name):  # macOS has only some
                end.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _is_silent() -> bool:
    """Whether a new connection gets no answer. A refusal, such as "too many", is an answer."""

    def connect() -> None:
        with suppress(Error):
            connections[DEFAULT_DB_ALIAS].ensure_connection()
        connections.close_all()

    question = threading.Thread(target=connect, daemon=True)
    question.start()
    question.join(SILENT_AFTER)
    return question.is_alive()


def _cut(link: Any) -> None:
    descriptor, addresses = _noted_sockets.get(link) or (link.fileno(), None)
    with _socket_at(descriptor) as end:
        if addresses in (None, _addresses(end)):  # a closed link's descriptor is soon used again
            end.shutdown(socket.SHUT_RDWR)


def _socket_at(descriptor: int) -> socket.socket:
    return socket.socket(fileno=os.dup(descriptor))


def _addresses(end: socket.socket) -> object:
    return end.getsockname(), end.getpeername()
