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

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.http import HttpRequest, HttpResponse

View = Callable[[HttpRequest], HttpResponse]

ASK_AFTER = 2  # seconds that the work may take before we ask, and between two questions
SILENT_AFTER = 4  # seconds; less than the settings' connect_timeout, which would end the question


@contextmanager
def watching_the_database() -> Iterator[None]:
    """If the database falls silent, the query that this thread is waiting for raises an error."""
    connection, finished = connections[DEFAULT_DB_ALIAS], threading.Event()

    def watch() -> None:
        while not finished.wait(ASK_AFTER):
            link = connection.connection
            if link is not None and _is_silent() and not finished.is_set():
                # The driver raises its own error if the thread has closed the link meanwhile.
                with suppress(Exception), _socket_of(link) as end:
                    end.shutdown(socket.SHUT_RDWR)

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


def send_keepalives(connection: Any, **kwargs: Any) -> None:
    """Receives `connection_created`. MySQL's driver, unlike PostgreSQL's, has no such options."""
    if connection.vendor != "mysql":
        return
    with _socket_of(connection.connection) as end:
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


def _socket_of(link: Any) -> socket.socket:
    return socket.socket(fileno=os.dup(link.fileno()))
