import os
import re
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from locksite.demo.private_redis import free_port
from tests.servers import eventually, listening


def clean_environment(**more):
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | more


@contextmanager
def running_demo(command, directory, stop=signal.SIGTERM, **env):
    port, log = free_port(), directory / "terminal.txt"
    env = clean_environment(LOCKSITE_DATA_DIR=str(directory / "my data"), **env)
    with log.open("w") as output:
        demo = subprocess.Popen(
            [*command, "demo", f"--port={port}"],
            env=env,
            cwd=directory,
            stdout=output,
            stderr=output,
        )
    try:
        eventually(lambda: listening(port) or demo.poll() is not None, 120)
        assert demo.poll() is None, log.read_text()
        passwords = dict(re.findall(r"^  (\w+) +(\S+)", log.read_text(), re.MULTILINE))
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}", port=port, passwords=passwords, log=log
        )
    finally:
        demo.send_signal(stop)
        demo.wait(60)
    assert demo.returncode == 0, log.read_text()


def sign_in(http, password, username, path="/accounts/login/"):
    http.get(path)
    return post(http, path, username=username, password=password)


def post(http, path, **form):
    return http.post(path, data={"csrfmiddlewaretoken": http.cookies["csrftoken"], **form})
