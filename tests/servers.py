"""Private servers on loopback, each in a temporary directory of its own."""

import atexit
import glob
import os
import platform
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis

from locksite.demo import private_redis
from locksite.demo.private_redis import free_port

ROOT = Path(__file__).resolve().parent.parent
IS_ROOT = os.geteuid() == 0
# Above READ COMMITTED, InnoDB also gets the options under which an error ends a whole transaction.
ISOLATION = os.environ.get("TEST_ISOLATION", "").replace("-", " ")


def eventually(condition, seconds=30, ignoring=()):
    """Poll until the condition is true, and return its value."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except ignoring:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() <= deadline, "The condition did not come true in time."
        time.sleep(0.03)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    places = [
        os.environ["PATH"],
        "/usr/sbin",
        *sorted(glob.glob("/usr/lib/postgresql/*/bin"))[::-1],
    ]
    found = shutil.which(name, path=os.pathsep.join(places))
    assert found, f"{name} is not installed."
    return found


class Server:
    user = None
    crash_signal = signal.SIGKILL

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="locksite-"))
        self.log = self.directory / "log"
        self.port = free_port()
        self.process = None
        self.owner = os.getpid()
        atexit.register(self.remove)

    def run(self, *command):
        subprocess.run(command, check=True, capture_output=True, user=self.user, cwd=self.directory)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, user=self.user, cwd=self.directory,
                env=os.environ | {"PYTHONPATH": str(ROOT)},
            )  # fmt: skip
        eventually(lambda: self.process.poll() is not None or self.ready(), 300)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def ready(self):
        return listening(self.port)

    def crash(self):
        if self.process:
            self.process.send_signal(self.crash_signal)
            self.process.wait()

    def remove(self):
        if os.getpid() == self.owner:
            self.crash()
            shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.remove()


class SQLite(Server):
    def __init__(self, durable=False):
        super().__init__()
        self.url = f"sqlite:///{self.directory}/locksite.sqlite3"

    def start(self):
        return self


class PostgreSQL(Server):
    user = "postgres" if IS_ROOT else None
    crash_signal = signal.SIGQUIT  # stops every backend at once, and forces recovery

    def __init__(self, durable=False):
        super().__init__()
        if self.user:
            shutil.chown(self.directory, self.user)
        self.run(program("initdb"), "-NDdata", "-Ulocksite", "-Atrust", "-EUTF8", "--no-locale")
        self.command = [program("postgres"), "-Ddata", "-h127.0.0.1", f"-p{self.port}", "-k", ""]
        self.command += [] if durable else ["-F"]
        self.command += [f"-cdefault_transaction_isolation={ISOLATION}"] if ISOLATION else []
        # Which transactions collide at SERIALIZABLE depends on their plans, so keep those fixed.
        self.command += ["-cautovacuum=off"] if ISOLATION == "serializable" else []
        self.url = f"postgres://locksite@127.0.0.1:{self.port}/postgres"

    def ready(self):
        command = [program("pg_isready"), "-h127.0.0.1", f"-p{self.port}", "-Ulocksite", "-q"]
        return subprocess.run([*command, "-dpostgres"]).returncode == 0


class PgBouncer(Server):
    """PostgreSQL behind a pooler that lends a session for one transaction at a time."""

    user = PostgreSQL.user

    def __init__(self, durable=False):
        super().__init__()
        self.behind = PostgreSQL(durable).start()
        config = self.directory / "pgbouncer.ini"
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.behind.port} user=locksite\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        if self.user:
            shutil.chown(self.directory, self.user)
        self.command = [program("pgbouncer"), str(config)]
        self.url = f"postgres://locksite@127.0.0.1:{self.port}/postgres"


class MariaDB(Server):
    def __init__(self, durable=False):
        super().__init__()
        options = ["--no-defaults", f"--datadir={self.directory}/data", *["--user=root"] * IS_ROOT]
        # A server that starts deletes the temporary tables that it finds, another server's too.
        options.append(f"--tmpdir={self.directory}")
        self.run(
            program("mariadb-install-db"), *options, "--auth-root-authentication-method=normal"
        )
        self.command = [
            program("mariadbd"),
            *options,
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            "--character-set-server=utf8mb4",
            "--innodb-buffer-pool-size=512M",
            # 2 survives a crash of the server, though not one of the machine.
            f"--innodb-flush-log-at-trx-commit={1 if durable else 2}",
        ]
        if ISOLATION:
            self.command += ["--innodb-rollback-on-timeout", "--innodb-snapshot-isolation"]
        (self.directory / "data" / "locksite").mkdir()
        self.url = f"mysql://root@127.0.0.1:{self.port}/locksite"


class MySQL(Server):
    """Oracle's, as `make` installs it. It is built for x86-64 alone, and emulated elsewhere."""

    home = ROOT / ".venv-mysql"

    def __init__(self, durable=False):
        super().__init__()
        mysqld = [str(self.home / "bin/mysqld"), "--no-defaults", *["--user=root"] * IS_ROOT]
        mysqld += ["--innodb-use-native-aio=0", "--performance-schema=0", "--skip-log-bin"]
        mysqld.append(f"--tmpdir={self.directory}")
        if platform.machine() != "x86_64":
            mysqld[:0] = [program("qemu-x86_64-static"), "-L", "/usr/x86_64-linux-gnu"]
        empty = self.home / "empty-data"  # kept, because making it is slow under emulation
        if not empty.exists():
            self.run(*mysqld, "--initialize-insecure", f"--datadir={self.directory}/new")
            shutil.move(self.directory / "new", empty)
        shutil.copytree(empty, self.directory / "data")
        (self.directory / "init.sql").write_text("CREATE DATABASE IF NOT EXISTS locksite;\n")
        self.command = [
            *mysqld,
            f"--datadir={self.directory}/data",
            f"--init-file={self.directory}/init.sql",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            "--character-set-server=utf8mb4",
            "--mysqlx=0",
            "--tls-version=",
            f"--innodb-flush-log-at-trx-commit={1 if durable else 2}",
            *["--innodb-rollback-on-timeout"] * bool(ISOLATION),
        ]
        self.url = f"mysql://root@127.0.0.1:{self.port}/locksite"

    def ready(self):
        return f"port: {self.port}" in self.log.read_text() and super().ready()


DATABASES = {
    "sqlite": SQLite,
    "postgresql": PostgreSQL,
    "pgbouncer": PgBouncer,
    "mariadb": MariaDB,
    "mysql": MySQL,
}


class AnyRedis(Server):
    """What the demo would use."""

    def __init__(self, embedded=False):
        super().__init__()
        chosen = private_redis.embedded() if embedded else private_redis.best(self.directory)
        self.description, self.url, self.command = chosen
        self.port = redis.connection.parse_url(self.url)["port"]


class Redis(Server):
    def __init__(self, *lines, sentinel=False):
        super().__init__()
        config = self.directory / "redis.conf"
        config.write_text("\n".join(["bind 127.0.0.1", f"port {self.port}", *lines, ""]))
        mode = ["--sentinel"] if sentinel else ["--save", "", "--repl-diskless-sync-delay", "0"]
        self.command = [program("redis-server"), str(config), *mode]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, socket_timeout=5)


class Group:
    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self.servers:
            server.remove()


class SentinelSet(Group):
    """A primary, a replica and three sentinels."""

    def __init__(self):
        first = Redis().start()
        self.nodes = [first, Redis(f"replicaof 127.0.0.1 {first.port}").start()]
        eventually(self.replicated)
        config = (
            f"sentinel monitor locks 127.0.0.1 {first.port} 2",
            "sentinel down-after-milliseconds locks 500",
            "sentinel failover-timeout locks 1000",
        )
        self.sentinels = [Redis(*config, sentinel=True).start() for _ in range(3)]
        self.servers = self.nodes + self.sentinels
        eventually(self.settled)
        self.environment = {
            "REDIS_URL": "redis://locks/0",
            "REDIS_SENTINELS": ",".join(f"127.0.0.1:{s.port}" for s in self.sentinels),
            "CELERY_BROKER_URL": "memory://",
        }

    def replicated(self):
        try:
            return any(n.client.info().get("master_link_status") == "up" for n in self.nodes)
        except redis.ConnectionError:  # Sentinel drops a node's clients when it changes its role
            return False

    def settled(self):
        views = [sentinel.client.sentinel_master("locks") for sentinel in self.sentinels]
        return all(view["num-other-sentinels"] == 2 and view["num-slaves"] for view in views)

    def primary(self):
        port = int(self.sentinels[0].client.sentinel_master("locks")["port"])
        return next(node for node in self.nodes if node.port == port)

    def fail_over(self):
        """Kill the primary, wait for the replica's promotion, and bring the dead one back empty."""
        dead = self.primary()
        dead.crash()
        eventually(lambda: self.primary() is not dead, 60)
        dead.command += ["--replicaof", "127.0.0.1", str(self.primary().port)]
        dead.start()
        del dead.command[-3:]
        eventually(self.replicated, 60)


class Cluster(Group):
    def __init__(self):
        buses = [free_port() for _ in range(3)]
        self.servers = [
            Redis("cluster-enabled yes", f"cluster-port {bus}").start() for bus in buses
        ]
        for index, server in enumerate(self.servers):
            slots = range(index * 5462, min(16384, (index + 1) * 5462))
            server.client.execute_command("CLUSTER", "ADDSLOTS", *slots)
            server.client.execute_command(
                "CLUSTER", "MEET", "127.0.0.1", self.servers[0].port, buses[0]
            )
        eventually(
            lambda: all(s.client.cluster("info")["cluster_state"] == "ok" for s in self.servers)
        )
        self.environment = {
            "REDIS_URL": self.servers[0].url,
            "REDIS_CLUSTER": "on",
            "CELERY_BROKER_URL": "memory://",
        }
