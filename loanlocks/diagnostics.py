"""What a hold records for the person on call: where it runs, and what went wrong."""

import os
import re
import socket

from celery import current_task

MAX_ERROR = 1000
MAX_ORIGIN = 255

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@")
# HTTP clients often name a URL by its path alone, so any word with a query in it counts.
_QUERY = re.compile(r"(?<=\S)\?[^\s\"<>]*[^\s\"'<>),]")


def origin(api_user: str = "") -> str:
    if api_user:
        return "HTTP API"
    place = f"{socket.gethostname()}, process {os.getpid()}"
    if current_task:
        place += f", task {current_task.name}[{current_task.request.id}]"
    return place[:MAX_ORIGIN]


def describe(error: BaseException) -> str:
    """The error as it is stored and shown: its URLs have no credentials and no query."""
    try:
        message = str(error)
    except Exception:  # a broken __str__ must not stop the failure from being recorded
        message = ""
    message = _QUERY.sub("", _CREDENTIALS.sub("", message[: 10 * MAX_ERROR])).strip()
    text = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return UNSTORABLE.sub("?", text)[:MAX_ERROR]
