"""A private Redis for the demo and the tests: the real one if it is on PATH, else fakeredis."""

import os
import secrets
import shutil
import socket
import sys
from pathlib import Path
from typing import NamedTuple


class PrivateRedis(NamedTuple):
    description: str
    url: str
    command: list[str]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def embedded() -> PrivateRedis:
    port = free_port()
    return PrivateRedis(
        "the embedded Redis (fakeredis), as no redis-server is installed",
        f"redis://127.0.0.1:{port}/0",
        [sys.executable, "-m", __name__, str(port)],
    )


def best(directory: Path) -> PrivateRedis:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        return embedded()
    port, password = free_port(), secrets.token_hex(16)
    config = directory / "redis.conf"
    config.touch(0o600)
    config.write_text(
        f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\nloglevel warning\n'
    )
    return PrivateRedis(
        f"a private {os.path.basename(program)}",
        f"redis://:{password}@127.0.0.1:{port}/0",
        [program, str(config), "--dir", str(directory)],
    )


def serve(port: int) -> None:
    from fakeredis import TcpFakeServer

    TcpFakeServer.request_queue_size = 128
    server = TcpFakeServer(("127.0.0.1", port))
    # Accepted sockets inherit this. Without it each reply waits 40 ms.
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
