"""Keeping what was worked out from a log until the log moves on."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_REST = 4
"""While a run is running, what took a second to work out serves for this many seconds."""


class _Kept(NamedTuple):
    version: Hashable
    value: Any
    rests_until: float


class Cache:
    """Holds the `size` values that were used last."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()

    def get(self, key: Hashable, version: Hashable, build: Callable[[], T], *, moving: bool) -> T:
        """A `moving` value may be a little behind, so that watching a long run does not slow it down."""
        kept, began = self._kept.get(key), time.monotonic()
        if kept is None or (kept.version != version and not (moving and began < kept.rests_until)):
            value, now = build(), time.monotonic()
            kept = self._kept[key] = _Kept(version, value, now + _REST * (now - began))
        self._kept.move_to_end(key)
        if len(self._kept) > self._size:
            self._kept.popitem(last=False)
        return kept.value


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
