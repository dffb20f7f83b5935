from typing import Any

from django.core.management import BaseCommand

from loanlocks import locks


class Command(BaseCommand):
    help = "End the loan locks that have timed out, and reconcile those that are kept."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"Ended {locks.sweep()} timed-out hold(s).")
