"""The one writer of a log. It only appends, and every commit is on disk before it returns."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from ..encoding import encode
from ..errors import LogError, explained
from . import schema
from .batch import Batch
from .lock import WriterLock
from .reader import BUSY_SECONDS, Log


class Writer(Log):
    """A log that is open for writing. With `create`, a missing one is made, and kept once it has a run."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self._is_new = create and not os.path.exists(path)
        super().__init__(path)

    def _connect(self) -> sqlite3.Connection:
        if not self._is_new and not os.path.isfile(self.path):
            return super()._connect()  # says what is wrong with the path
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LogError(f"{self.path}: its folder cannot be made: {error.strerror}.") from None
        with ExitStack() as undo:
            undo.callback(WriterLock(self.path).release)
            if self._is_new and not os.path.exists(self.path):
                undo.callback(self._remove_if_unused)
            connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            undo.callback(connection.close)
            applied = schema.version(connection, self.path)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            schema.migrate(connection, applied)
            # Tells the runs that this writer plays from those that an earlier one left by crashing.
            connection.execute(
                "REPLACE INTO meta SELECT 'writer_opened_at', coalesce(max(id), 0) FROM events"
            )
            self._close = undo.pop_all().close
        return connection

    def _remove_if_unused(self) -> None:
        if self._is_new:
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    self.path.with_name(self.path.name + suffix).unlink()

    def close(self) -> None:
        self._close()

    def commit(self, batches: Iterable[Batch]) -> None:
        """Append batches in one transaction. They may be produced as they are written."""
        with explained(self.path):
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                for batch in batches:
                    self._insert(batch)
                self._connection.execute("COMMIT")
            except BaseException:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")
                raise
        self._is_new = False

    def _insert(self, batch: Batch) -> None:
        insert = self._connection.executemany
        insert("INSERT OR IGNORE INTO texts VALUES (?, CAST(? AS TEXT))", batch.texts.items())
        insert("INSERT OR IGNORE INTO requests VALUES (?, ?, CAST(? AS TEXT))", batch.requests)
        insert("INSERT INTO inherited VALUES (?, ?, ?, ?)", batch.inherited)
        rows = (
            (e.run, e.episode, e.repeat, e.task, e.place, e.type, e.data.version, e.time, encode(e.data))
            for e in batch.events
        )
        insert("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT))", rows)
