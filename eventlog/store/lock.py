"""The operating system's lock that gives a log one writer.

It is an exclusive transaction on an empty SQLite file beside the log. That works alike on every platform,
also between threads of one process, and ends with the process however that ends.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..errors import LogError

_PATIENCE_SECONDS = 1.0  # enough to outlast a reader's `is_held`


def _lock_file(log: Path) -> Path:
    return Path(f"{log.resolve()}-lock")


def file_identity(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


class WriterLock:
    def __init__(self, log: Path) -> None:
        self._path = _lock_file(log)
        while True:
            self._connection = sqlite3.connect(self._path, timeout=_PATIENCE_SECONDS, check_same_thread=False)
            opened = file_identity(self._path)
            try:
                self._connection.execute("PRAGMA journal_mode = OFF")
                self._connection.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                self._connection.close()
                if error.sqlite_errorname == "SQLITE_BUSY":
                    message = "another driftlab is writing to it. Wait for that one, or use another log"
                    raise LogError(f"{log}: {message}.") from None
                if file_identity(self._path) == opened:
                    raise
            # The writer before us may have removed the file while we waited for it.
            if file_identity(self._path) == opened is not None:
                return
            self._connection.close()

    def release(self) -> None:
        """Removing the file comes first where that is allowed, so that nobody locks a doomed one."""
        try:
            self._path.unlink(missing_ok=True)
        except OSError:
            self._connection.close()
            with suppress(OSError):
                self._path.unlink()
        self._connection.close()


def is_held(log: Path) -> bool:
    """Whether a writer has the log now."""
    try:
        with closing(sqlite3.connect(f"{_lock_file(log).as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
            probe.execute("SELECT 1 FROM sqlite_master")
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False
