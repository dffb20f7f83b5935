"""The `locksite` command: `demo`, or any of Django's management commands."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # The demo makes the settings' environment, so it has to start before Django does.
    if sys.argv[1:2] == ["demo"]:
        from .demo.run import main as demo

        sys.exit(demo(sys.argv[2:]))
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "locksite.settings")
    if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print("Try the whole site with: locksite demo [--port N]")
    else:
        try:
            __import__(os.environ["DJANGO_SETTINGS_MODULE"])
        except ImproperlyConfigured as error:
            sys.exit(f"{error}. To try the site with no set-up, run: locksite demo")
    execute_from_command_line()
