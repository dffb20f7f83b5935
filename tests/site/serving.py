"""The site's own processes, with its real settings, on the test's database and Redis."""

import subprocess
import sys
from contextlib import contextmanager

from locksite.demo.private_redis import free_port
from tests.actors import environment, process
from tests.servers import ROOT, eventually, listening


def site_environment(**more):
    """A variable that is given as None is left out."""
    env = environment(DJANGO_SETTINGS_MODULE="locksite.settings") | more
    return {name: value for name, value in env.items() if value is not None}


@contextmanager
def gunicorn(threads=4, **env):
    port = free_port()
    command = ["-m", "gunicorn", "locksite.wsgi", f"--bind=127.0.0.1:{port}"]
    command += [f"--threads={threads}", "--no-control-socket"]
    with process(*command, env=site_environment(**env)):
        eventually(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"


def manage(*arguments, **env):
    command = [sys.executable, ROOT / "manage.py", *arguments]
    return subprocess.run(command, env=site_environment(**env), capture_output=True, text=True)
