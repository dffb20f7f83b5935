"""SQLite has one writer at a time, so a transaction that writes has pinned every row."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .base import TABLE, Backend

_FORMAT = "'%%Y-%%m-%%d %%H:%%M:%%f000'"


class SQLite(Backend):
    now = f"STRFTIME({_FORMAT}, 'now')"
    later = f"STRFTIME({_FORMAT}, {{}}, ({{}} / 1e6) || ' seconds')"
    among_ids = "{} IN (SELECT value FROM JSON_EACH({}))"
    id_table = "JSON_EACH(%(ids)s)"
    enforces_types = False

    def pack(self, ids: Sequence[str]) -> dict[str, Any]:
        return {"ids": json.dumps(ids)}

    def migration_problems(self, their_columns: Sequence[str]) -> Iterator[tuple[str, str]]:
        # Django adds a column by copying the table, with only what it knows of.
        keys = self.query(f"PRAGMA foreign_key_list({TABLE})")
        if lost := [*their_columns, *(f"foreign key to {key[2]}" for key in keys)]:
            yield (
                f"On SQLite it would lose its {', '.join(lost)}.",
                f"ALTER TABLE {TABLE} RENAME TO old_locks; -- then migrate, and copy the rows back",
            )
