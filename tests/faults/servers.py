"""The private servers that only the fault run needs."""

import json
import shutil
import sys

import psycopg

from tests.servers import PostgreSQL, Server, eventually, program


class Bank(Server):
    def __init__(self):
        super().__init__()
        self.command = [sys.executable, "-m", "tests.faults.bank", str(self.port)]

    def ledger(self):
        return [json.loads(line) for line in (self.directory / "ledger").read_text().splitlines()]


class Standby(PostgreSQL):
    """A copy of a PostgreSQL server. Once it has started, the primary's commits wait for it."""

    def __init__(self, primary):
        Server.__init__(self)
        self.primary = primary
        if self.user:
            shutil.chown(self.directory, self.user)
        self.run(program("pg_basebackup"), "-RNDdata", "--checkpoint=fast", f"-d{primary.url}")
        self.command = [
            f"-p{self.port}" if part == f"-p{primary.port}" else part for part in primary.command
        ]
        self.url = primary.url.replace(f":{primary.port}/", f":{self.port}/")

    def synchronize(self):
        with psycopg.connect(self.primary.url, autocommit=True) as primary:
            primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.execute("SELECT pg_reload_conf()")
            synchronous = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
            eventually(lambda: primary.execute(synchronous).fetchone(), 60)
            # It must also have the commits that did not wait for it.
            (end,) = primary.execute("SELECT pg_current_wal_lsn()").fetchone()
            caught_up = f"{synchronous} AND flush_lsn >= '{end}'"
            eventually(lambda: primary.execute(caught_up).fetchone(), 60)

    def promote(self):
        with psycopg.connect(self.url, autocommit=True) as standby:
            assert standby.execute("SELECT pg_promote()").fetchone() == (True,)
