"""The one writer of a log. It only appends, and every commit is on disk before it returns."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import IO

from ..encoding import encode
from ..errors import LogError, explained
from . import schema, variants
from .batch import Batch
from .lock import WriterLock, file_identity
from .reader import BUSY_SECONDS, Log

_MARK_OPENING = "REPLACE INTO meta SELECT 'writer_opened_at', coalesce(max(id), 0) FROM events"
"""Tells the runs that this writer plays from those that an earlier one left by crashing."""


class Writer(Log):
    """A log that is open for writing. With `create`, a missing one is made.

    Until its first commit succeeds, closing it leaves all as it was found, so a refused command changes
    nothing.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self._create = create
        self._has_written = False
        self._reserve: IO[bytes] | None = None
        super().__init__(path)
        self._file = self.path.resolve()
        self._identity = file_identity(self._file)

    def _connect(self) -> sqlite3.Connection:
        if not os.path.isfile(self.path) and (not self._create or os.path.exists(self.path)):
            return super()._connect()  # says what is wrong with the path
        with ExitStack() as undo:
            for folder in filterfalse(os.path.isdir, reversed(self.path.parents)):
                try:
                    folder.mkdir(exist_ok=True)
                except OSError as error:
                    raise LogError(f"{self.path}: its folder cannot be made: {error.strerror}.") from None
                undo.callback(self._unless_written, folder.rmdir)
            undo.callback(WriterLock(self.path).release)
            if not os.path.exists(self.path):
                for suffix in ("", "-wal", "-shm"):
                    undo.callback(self._unless_written, Path(f"{self.path.resolve()}{suffix}").unlink)
            elif not self.path.stat().st_size:
                undo.callback(self._unless_written, partial(os.truncate, self.path, 0))
            connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            undo.callback(connection.close)
            if not schema.version(connection, self.path):
                connection.execute("PRAGMA journal_mode = WAL")
                schema.migrate(connection, self.path)
            connection.execute("PRAGMA synchronous = FULL")
            self._close = undo.pop_all().close
        return connection

    def _unless_written(self, undo: Callable[[], None]) -> None:
        if not self._has_written:
            with suppress(OSError):
                undo()

    def close(self) -> None:
        """Raises `LogError` if the file was moved or deleted meanwhile, and says where its contents are."""
        try:
            if self.is_displaced:
                self._identity = None
                raise LogError(f"{self.path}: was moved or deleted while it was written. {self._recover()}")
        finally:
            self.release_space()
            self._close()

    @property
    def is_displaced(self) -> bool:
        """Whether the path no longer leads to the file that is being written."""
        return self._identity is not None and file_identity(self._file) != self._identity

    def _checkpoint(self) -> None:
        """The -wal file does not follow a log that is moved, so its commits must go into the log itself."""
        with suppress(sqlite3.Error):
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _recover(self) -> str:
        """Save a copy, since nothing tells a moved file from a deleted one. Returns what to tell the user."""
        self._checkpoint()
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            handle, copy = tempfile.mkstemp(".db", f"{self._file.stem}-recovered-", self._file.parent)
            os.close(handle)
            with closing(sqlite3.connect(copy)) as target:
                self._connection.backup(target)
            if not self._file.exists():
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._file}{suffix}").unlink(missing_ok=True)
        except (OSError, sqlite3.Error) as error:
            return f"If it was renamed, resume it under its new name. No copy could be saved: {error}."
        return f"All of it is saved in {copy}. Resume that, or the log itself if it was only renamed."

    def reserve_space(self, size: int) -> None:
        """Hold bytes of the log's disk, in a file with no name. Raises `LogError` if they are lacking."""
        try:
            with ExitStack() as undo:
                reserve = undo.enter_context(tempfile.TemporaryFile(dir=self._file.parent))
                reserve.write(os.urandom(size))  # a disk that compresses would need no room for zeros
                reserve.flush()
                undo.pop_all()
        except OSError as error:
            problem = f"the disk has no room for the replies ({error.strerror})"
            raise LogError(f"{self.path}: {problem}. Free some space, then go on.") from None
        self._reserve = reserve

    def release_space(self) -> bool:
        """Leave the reserved bytes to the commits that follow. False if there were none."""
        if self._reserve is None:
            return False
        self._reserve.close()
        self._reserve = None
        self._connection.execute("PRAGMA wal_autocheckpoint = 0")  # a checkpoint would use them up
        return True

    def commit(self, batches: Iterable[Batch]) -> None:
        """Append batches in one transaction. They may be produced as they are written."""
        with explained(self.path):
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                if not self._has_written:
                    schema.migrate(self._connection, self.path)
                    self._connection.execute(_MARK_OPENING)
                for batch in batches:
                    self._insert(batch)
                self._connection.execute("COMMIT")
            except BaseException:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")
                raise
            if not self._has_written:
                self._has_written = True
                self._connection.execute("PRAGMA journal_mode = WAL")  # a copy of a log may have lost it
        if self.is_displaced:
            self._checkpoint()

    def _insert(self, batch: Batch) -> None:
        variants.insert(self._connection, batch.texts, batch.parts)
        insert = self._connection.executemany
        insert("INSERT OR IGNORE INTO requests VALUES (?, ?, CAST(? AS TEXT))", batch.requests)
        insert("INSERT INTO inherited VALUES (?, ?, ?, ?)", batch.inherited)
        rows = (
            (e.run, e.episode, e.repeat, e.task, e.place, e.type, e.data.version, e.time, encode(e.data))
            for e in batch.events
        )
        insert("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT))", rows)
