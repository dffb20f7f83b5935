"""Runs each suite in a process of its own, on new private servers with durable commits."""

import argparse
import os
import secrets
import subprocess
import sys

from tests import servers

SUITES = {
    "payouts": ["postgresql", "mariadb"],
    "loans": ["sqlite", "postgresql", "mariadb"],
    "reviews": ["postgresql"],
    "growth": ["postgresql"],
    "interest": ["postgresql"],
    "load": ["postgresql"],
}
PREPARE = (
    "import django; django.setup(); from django.core.management import call_command;"
    "call_command('migrate', run_syncdb=True, verbosity=0, skip_checks=True);"
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES)
    parser.add_argument("--database", action="append", choices=servers.DATABASES)
    options = parser.parse_args()
    for suite in options.suite or SUITES:
        for kind in options.database or SUITES[suite]:
            print(f"\n## {suite}, on {kind}", flush=True)
            with servers.DATABASES[kind](durable=True) as database, servers.Redis() as redis:
                env = os.environ | {
                    "DJANGO_SETTINGS_MODULE": "benchmarks.settings",
                    "DATABASE_URL": database.url,
                    "REDIS_URL": redis.url,
                    "CELERY_BROKER_URL": "memory://",
                    "SECRET_KEY": secrets.token_urlsafe(50),
                    "HTTPS": "off",
                    "LOG_LEVEL": "CRITICAL",
                }
                code = f"{PREPARE} from benchmarks.{suite} import main; main()"
                subprocess.run([sys.executable, "-c", code], env=env, check=True)


main()
