"""Telling from a file's metadata that its bytes are the same as before, as Git does for its index.

The system sets a file's change time on every write, and no program can set it back. A copy or a replacement
also has another inode. The one gap is a second write within the same tick of the file system's clock, so a
state counts only if the file was older than the longest such tick when it was read.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SETTLING_SECONDS = 2.0
"""The tick of FAT, the coarsest file system in use."""


class FileState(NamedTuple):
    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def settled_state(path: Path, read_from: float) -> FileState | None:
    """None if the file is missing, or if it may have changed since the Unix time `read_from`."""
    try:
        stat = path.stat()
    except OSError:
        return None
    if max(stat.st_mtime, stat.st_ctime) > read_from - SETTLING_SECONDS:
        return None
    return FileState(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def log_state(log: Path, read_from: float) -> FileState | None:
    """Like `settled_state`, but also None while any of the log's commits are in its -wal file."""
    with suppress(OSError):
        if Path(f"{log.resolve()}-wal").stat().st_size:
            return None
    # Only now, since commits that have just left the -wal file have changed the log itself.
    return settled_state(log, read_from)
