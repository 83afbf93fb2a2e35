"""Keeping what was worked out from a log until the log moves on: values in memory, and some pages on disk.

A page is a function of its URL, the logs and the code. So its file is named after the URL and the state of
each log, and holds the state of every template and module that the process had loaded. It is served again
only while all those are the same. One that is stale, damaged or unreadable is made anew.
"""

from __future__ import annotations

import os
import sys
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...eventlog import registry
from ...eventlog.encoding import digest

T = TypeVar("T")

_REST = 4
"""While a run is running, what took a second to work out serves for this many seconds."""

_SAVED_PAGES = ("/", "/episodes")
"""Other pages would copy transcripts out of a log, or depend on further files, such as the prompts."""

_MOST_PAGES = 128
_LOADED_AT = time.time()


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

FileState = tuple[int, ...]


def settled_state(path: Path, read_from: float) -> FileState | None:
    """None if the file is missing, or if it may have changed since the Unix time `read_from`."""
    try:
        stat = path.stat()
    except OSError:
        return None
    if max(stat.st_mtime, stat.st_ctime) > read_from - SETTLING_SECONDS:
        return None
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def log_state(log: Path) -> FileState | None:
    """Like `settled_state`, but also None while any of the log's commits are in its -wal file."""
    with suppress(OSError):
        if Path(f"{log.resolve()}-wal").stat().st_size:
            return None
    # Only now, since commits that have just left the -wal file have changed the log itself.
    return settled_state(log, time.time())


def page_file(folder: Path, logs: Sequence[Path], path: str, query: str) -> Path | None:
    """None for a page that is not to be kept. The name covers all that picks the logs and the code."""
    states = list(map(log_state, logs))
    if path not in _SAVED_PAGES or not all(states):
        return None
    code = (sys.executable, sys.path, __file__, registry.targets(registry.PROTOCOL_GROUP))
    return folder / f"{digest(ascii((path, query, logs, states, code)).encode())}.page"


def load_page(file: Path) -> str | None:
    with suppress(OSError, zlib.error, msgspec.DecodeError):  # zlib's checksum also catches a torn write
        stored = zlib.decompress(file.read_bytes())
        code, html = msgspec.msgpack.decode(stored, type=tuple[dict[bytes, FileState], bytes])
        if all(settled_state(Path(os.fsdecode(each)), _LOADED_AT) == code[each] for each in code):
            return html.decode()
    return None


def save_page(file: Path, html: str) -> None:
    modules = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    sources = [Path(each) for each in modules if isinstance(each, str) and Path(each).is_absolute()]
    sources += Path(__file__).with_name("templates").iterdir()
    code = {os.fsencode(source): settled_state(source, _LOADED_AT) for source in sources}
    if all(code.values()):  # or what was loaded may not be what is there now
        with suppress(OSError):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(0o600)
            file.write_bytes(zlib.compress(msgspec.msgpack.encode((code, html.encode(errors="replace")))))
            for oldest in sorted(file.parent.glob("*.page"), key=os.path.getmtime)[:-_MOST_PAGES]:
                oldest.unlink()
