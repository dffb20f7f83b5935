"""`locksite demo`: the whole site on this computer, with sample data."""

import argparse
import fcntl
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import django
from django.core.management import call_command
from django.db import connections
from honcho.manager import Manager
from honcho.printer import Printer
from redis import Redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from . import private_redis


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="locksite demo", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    port = parser.parse_args(argv).port
    _require_port(port)
    data = Path(os.environ.get("LOCKSITE_DATA_DIR") or "~/.locksite").expanduser().resolve()
    # The terminal is for the address and the accounts. All else goes to the log.
    with _claim(data), (data / "demo.log").open("w") as log, redirect_stderr(log):
        commands = _commands(port, data)
        redis = "the one in REDIS_URL"
        if not os.environ.get("REDIS_URL"):
            redis, os.environ["REDIS_URL"], commands["redis"] = private_redis.best(data)
        _configure(data)
        with _running(commands.get("redis"), log):
            accounts = _prepare(data)
        print(
            f"Locksite is starting at http://127.0.0.1:{port}/",
            *(["\nSign in as:", *accounts] if accounts else []),
            f"\nData:  {data}\nLog:   {log.name}\nRedis: {redis}\nPress Ctrl-C to stop.",
            sep="\n",
            flush=True,
        )
        manager = Manager(Printer(log))
        for name, command in commands.items():
            manager.add_process(name, "exec " + shlex.join(command))
        manager.loop()
    if manager.returncode not in (130, 143):  # stopped by Ctrl-C or SIGTERM
        last_lines = (data / "demo.log").read_text().splitlines()[-30:]
        sys.exit("\n".join(["A part of the demo has stopped. Its log ends:", *last_lines]))
    return 0


def _require_port(port: int) -> None:
    if not 0 < port < 65536:
        sys.exit("--port must be between 1 and 65535.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        sys.exit(f"Cannot use port {port}: {reason}. Choose another with --port.")


def _claim(data: Path) -> TextIO:
    """Two demos on one database would each have their own Redis, and so their own locks."""
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = (data / "demo.lock").open("w")
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(f"A demo is already running in {data}. Stop it, or set LOCKSITE_DATA_DIR.")
    except OSError as error:
        sys.exit(f"Cannot keep data in {data}: {error.strerror}. Set LOCKSITE_DATA_DIR.")
    return marker


def _write_secret(path: Path, text: str) -> None:
    path.touch(0o600)
    path.write_text(text)


def _configure(data: Path) -> None:
    secret = data / "secret-key"
    if not secret.exists():
        _write_secret(secret, secrets.token_urlsafe(50))
    os.environ.setdefault("SECRET_KEY", secret.read_text())
    os.environ.setdefault("DATABASE_URL", f"sqlite:///{quote(str(data))}/db.sqlite3")
    os.environ.setdefault("LOANLOCKS_SWEEP_EVERY", "10")  # soon enough to watch a payout settle
    os.environ["LOCKSITE_DEMO"] = "on"
    os.environ.update(DJANGO_SETTINGS_MODULE="locksite.settings", HTTPS="off", PYTHONUNBUFFERED="1")
    # In a checkout, the other processes must find the packages from any directory.
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@contextmanager
def _running(redis: list[str] | None, log: TextIO) -> Iterator[None]:
    """The private Redis, if there is one, for as long as the sample data needs it."""
    with ExitStack() as stack:
        if redis:
            server = stack.enter_context(subprocess.Popen(redis, stdout=log, stderr=log))
            stack.callback(server.terminate)
            client = Redis.from_url(os.environ["REDIS_URL"], retry=Retry(ConstantBackoff(0.1), 300))
            stack.enter_context(client).ping()
        yield


def _prepare(data: Path) -> list[str]:
    """Migrate, fill an empty database, and return a line for each of the demo's accounts."""
    django.setup()
    from django.contrib.auth.models import User

    from . import sample

    call_command("migrate", verbosity=0)
    file, is_new = data / "accounts.json", sample.is_needed()
    if not is_new and not file.exists():  # the database is somebody's own
        connections.close_all()
        return []
    passwords = {} if is_new else json.loads(file.read_text())
    taken = {*passwords, *User.objects.values_list("username", flat=True)}
    missing = {name: secrets.token_urlsafe(9) for name in sample.ACCOUNTS if name not in taken}
    passwords |= missing
    _write_secret(file, json.dumps(passwords))
    (sample.create if is_new else sample.create_accounts)(missing)
    lines = []
    for user in User.objects.filter(username__in=passwords).order_by("pk"):
        name = user.username
        works = name in missing or user.check_password(passwords[name])
        password = passwords[name] if works else "(changed)"
        lines.append(f"  {name:<8}{password:<15}{sample.ACCOUNTS[name].role}")
    connections.close_all()
    return lines


def _commands(port: int, data: Path) -> dict[str, list[str]]:
    celery = [sys.executable, "-m", "celery", "--app=locksite.celery", "--quiet"]
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    web = [f"--bind=127.0.0.1:{port}", "--threads=8", "--graceful-timeout=2", "--no-control-socket"]
    return {
        "web": [sys.executable, "-m", "gunicorn", "locksite.wsgi", "--log-level=warning", *web],
        "worker": [*celery, "worker", "--pool=solo", *alone],
        "beat": [*celery, "beat", f"--schedule={data / 'beat-schedule'}"],
    }
