from typing import Any

from django.core.management import BaseCommand

from loanlocks import locks


class Command(BaseCommand):
    help = "End the loan locks that have timed out, but for those kept for staff."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"Ended {locks.sweep()} timed-out hold(s).")
