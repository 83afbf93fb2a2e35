"""The log's tables, as a list of migrations. SQLite's `user_version` counts those that were applied."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import LogError

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"drft")

_HISTORY = """
SELECT id, run, run AS origin, episode, repeat, task, place, type, version, time, data FROM events
UNION ALL
SELECT e.id, i.run, e.run, i.episode, i.repeat, e.task, e.place, e.type, e.version, e.time, e.data
FROM inherited AS i JOIN events AS e ON e.id = i.event
"""


def _create(db: Database) -> None:
    def table(name: str, pk: str | tuple[str, ...], *, nullable: str = "", **columns: type) -> None:
        required = [column for column in columns if column != nullable]
        db.table(name).create(dict(columns), pk=pk, not_null=required, if_not_exists=True)

    where = {"run": str, "episode": str, "repeat": int}
    table("events", "id", id=int, **where, task=str, place=str, type=str, version=int, time=float, data=str)
    table("texts", "hash", hash=str, body=str)
    table("requests", "hash", hash=str, parent=str, parts=str, nullable="parent")
    table("inherited", (*where, "event"), **where, event=int)
    table("meta", "key", key=str, value=int)
    db.table("events").create_index([*where, "type"], if_not_exists=True)
    db.create_view("history", _HISTORY, ignore=True)


def _add_variants(db: Database) -> None:
    """No stored row changes. Their rows are small, so these tables need no row ids beside their keys."""
    columns = {"variants": "pieces", "long_values": "text"}
    for name, column in columns.items():
        layout = f"(hash TEXT PRIMARY KEY, {column} TEXT NOT NULL) WITHOUT ROWID"
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} {layout}")


# A crash can cut a migration short, so each must be safe to apply twice. Those after the first run inside a
# writer's first transaction, and must not commit it.
MIGRATIONS: list[Callable[[Database], None]] = [_create, _add_variants]


def version(connection: sqlite3.Connection, path: Path) -> int:
    """How many migrations the file has had. Refuses a foreign file, and one from a newer driftlab."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (applied,) = connection.execute("PRAGMA user_version").fetchone()
    has_tables = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
    if application != APPLICATION_ID and (application or applied or has_tables):
        raise LogError(f"{path}: is a SQLite file, but not a driftlab log. It was left untouched.")
    if applied > len(MIGRATIONS):
        raise LogError(
            f"{path}: is from a newer driftlab: it has format {applied}, and this one reads up to "
            f"{len(MIGRATIONS)}. Upgrade driftlab."
        )
    return applied


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Apply the migrations that the file has not had."""
    applied = version(connection, path)
    for number, migration in enumerate(MIGRATIONS[applied:], applied + 1):
        from sqlite_utils import Database  # slow to import, and most commands find nothing to do

        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        migration(Database(connection, execute_plugins=False))
        connection.execute(f"PRAGMA user_version = {number}")
