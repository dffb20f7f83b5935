"""Other connections and processes, and ways to order them without sleeping."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from django.db import connection, connections
from redis import Redis

from .servers import ROOT, eventually


class Actor:
    """A thread with a database connection of its own, told what to do step by step."""

    def __init__(self):
        self.thread = ThreadPoolExecutor(1)
        self.open = ExitStack()

    def start(self, call, *args, **kwargs):
        return self.thread.submit(call, *args, **kwargs)

    def start_waiting(self, call, *args, **kwargs):
        """Start a call that tries again and again, and return once it has repeated a statement."""
        seen = []
        future = self.start(watched(call, seen), *args, **kwargs)
        eventually(lambda: future.done() or max(Counter(seen[:]).values(), default=0) > 2)
        future.statements = seen
        return future

    def do(self, call, *args, **kwargs):
        return self.start(call, *args, **kwargs).result(60)

    def enter(self, block):
        return self.do(self.open.enter_context, block)

    def commit(self):
        self.do(self.open.close)

    def roll_back(self):
        self.do(self.open.__exit__, RuntimeError, RuntimeError("rolled back"), None)

    def stop(self):
        self.roll_back()
        self.do(connections.close_all)
        self.thread.shutdown()


def together(call, arguments):
    """Call it for each argument, all at once. Returns each result or exception."""
    arguments = list(arguments)
    barrier = threading.Barrier(len(arguments))

    def run(argument):
        try:
            connection.ensure_connection()
            barrier.wait(60)
            return call(argument)
        except Exception as error:
            return error
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(run, arguments))


def watched(call, seen):
    """The call, which appends to `seen` after each statement that it runs."""

    def note(execute, sql, *arguments):
        result = execute(sql, *arguments)
        seen.append(sql)
        return result

    def run(*args, **kwargs):
        with connection.execute_wrapper(note):
            return call(*args, **kwargs)

    return run


def until_blocked(future):
    """Wait until the call is waiting for a row lock, or has finished without needing to."""
    query = {
        "postgresql": "SELECT COUNT(*) FROM pg_locks WHERE NOT granted",
        "mysql": "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'",
    }.get(connection.vendor)

    def blocked():
        with connection.cursor() as cursor:
            cursor.execute(query)
            return int(cursor.fetchone()[-1])

    eventually(lambda: future.done() or (blocked() if query else future.running()))


def cut_connection():
    """Break this thread's link to the database without telling Django, as a network would."""
    link = socket.socket(fileno=os.dup(connection.connection.fileno()))
    with link, suppress(OSError):  # the server may have gone already
        link.shutdown(socket.SHUT_RDWR)


def environment(**more):
    """For a process that shares the test's database and Redis."""
    url = os.environ["DATABASE_URL"]
    if connection.vendor != "sqlite":
        url = f"{url.rpartition('/')[0]}/{connection.settings_dict['NAME']}"
    ours = {
        "DATABASE_URL": url,
        "DJANGO_SETTINGS_MODULE": "tests.settings",
        "PYTHONPATH": str(ROOT),
    }
    return os.environ | ours | more


@contextmanager
def process(*arguments, env=None, **options):
    child = subprocess.Popen(
        [sys.executable, *arguments],
        env=env or environment(),
        text=True,
        start_new_session=True,
        **options,
    )
    try:
        yield child
    finally:
        kill(child)


def kill(child):
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def script(source):
    source = f"import django; django.setup()\n{source}"
    return process("-c", source, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@contextmanager
def worker(*options, **env):
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--concurrency=2"]
    command = ["-m", "celery", "--app=locksite.celery", "--quiet", "worker", *alone, *options]
    with process(*command, env=environment(**env)):
        yield
    if "fakeredis" in os.environ["LOCKSITE_TEST_REDIS"]:
        # It would hand the next task to the dead worker's one-second BRPOP, so outlast that.
        Redis.from_url(os.environ["REDIS_URL"]).brpop("nothing", 2)
