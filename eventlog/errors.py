"""The error for a log that cannot be opened, read or written."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LogError(Exception):
    """The message names the log, the cause and the way on."""


class EmptyLog(LogError):
    """The file could become a log, but no run has started in it."""


class RunSkipped(UserWarning):
    """One of a log's runs was left out. The message says why."""


class RunUnreadable(RunSkipped):
    """It was wanted, but its protocol cannot be loaded."""


_CAUSES = {
    "SQLITE_FULL": "the disk is full. What was committed is safe: free some space, then go on",
    "SQLITE_IOERR": "the disk failed or is full. What was committed is safe: free or repair it, then go on",
    "SQLITE_READONLY": "it or its folder is read-only. Copy it to a folder that you can write to",
    "SQLITE_CANTOPEN": "it cannot be opened. Check that its folder exists and that you may write there",
    "SQLITE_NOTADB": "it is not a driftlab log, nor any SQLite file",
    "SQLITE_CORRUPT": "it is damaged or cut short. If it is a copy, copy it again, with its -wal file if any",
    "SQLITE_BUSY": "another program is holding it locked. Close that program, then go on",
}


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors inside the block into a `LogError` that a person can act on."""
    try:
        yield
    except sqlite3.Error as error:
        raise explanation(path, error) from error


def explanation(path: Path, error: sqlite3.Error) -> LogError:
    kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    return LogError(f"{path}: {_CAUSES.get(kind, error)}.")
