from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from loanlocks import locks


class Command(BaseCommand):
    help = "Delete old lock history. Completed `once` trades stay, so that they cannot run again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--days", type=int, required=True, help="keep the holds that ended in the last DAYS"
        )

    def handle(self, *args: Any, days: int, **options: Any) -> None:
        if not 0 <= days <= 36500:
            raise CommandError("--days must be between 0 and 36500.")
        deleted = locks.prune_history(timedelta(days=days))
        self.stdout.write(f"Deleted {deleted} history row(s).")
