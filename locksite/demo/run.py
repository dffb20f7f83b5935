"""`locksite demo`: the whole site on this computer, with sample data."""

import argparse
import fcntl
import json
import os
import secrets
import shlex
import socket
import sys
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import django
from django.core.management import call_command
from django.db import connections
from honcho.manager import Manager

from . import private_redis


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="locksite demo", description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    port = parser.parse_args(argv).port
    _require_port(port)
    data = Path(os.environ.get("LOCKSITE_DATA_DIR") or "~/.locksite").expanduser().resolve()
    with _claim(data):
        commands = _commands(port, data)
        redis = "the one in REDIS_URL"
        if not os.environ.get("REDIS_URL"):
            redis, os.environ["REDIS_URL"], commands["redis"] = private_redis.best(data)
        _configure(data)
        accounts = _prepare(data)
        lines = [f"  {name:<8}{password}" for name, password in accounts.items()]
        print(
            f"\nLocksite is starting at http://127.0.0.1:{port}/",
            *(["\nSign in as the administrator or as a reviewer:", *lines] if lines else []),
            f"\nData:  {data}\nRedis: {redis}\nPress Ctrl-C to stop.\n",
            sep="\n",
            flush=True,
        )
        manager = Manager()
        for name, command in commands.items():
            manager.add_process(name, "exec " + shlex.join(command))
        manager.loop()
    return 0 if manager.returncode in (130, 143) else 1  # stopped by Ctrl-C or SIGTERM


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
    os.environ.update(DJANGO_SETTINGS_MODULE="locksite.settings", HTTPS="off", PYTHONUNBUFFERED="1")
    # In a checkout, the other processes must find the packages from any directory.
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def _prepare(data: Path) -> dict[str, str]:
    """Migrate, fill an empty database, and return the demo's accounts."""
    django.setup()
    from . import sample

    call_command("migrate", verbosity=0)
    accounts = data / "accounts.json"
    if sample.is_needed():
        passwords = {name: secrets.token_urlsafe(9) for name in sample.ACCOUNTS}
        _write_secret(accounts, json.dumps(passwords))
        sample.create(passwords)
    connections.close_all()
    return json.loads(accounts.read_text()) if accounts.exists() else {}


def _commands(port: int, data: Path) -> dict[str, list[str]]:
    celery = [sys.executable, "-m", "celery", "--app=locksite.celery", "--quiet"]
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    web = [f"--bind=127.0.0.1:{port}", "--threads=8", "--graceful-timeout=2", "--no-control-socket"]
    return {
        "web": [sys.executable, "-m", "gunicorn", "locksite.wsgi", "--log-level=warning", *web],
        "worker": [*celery, "worker", "--pool=solo", *alone],
        "beat": [*celery, "beat", f"--schedule={data / 'beat-schedule'}"],
    }
