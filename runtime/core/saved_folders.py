"""Folders that last from task to task: a program's `DRIFTLAB_MEMORY`, and that of a `StoreMethod`.

The log is their only home. A folder is saved there after a task, and a task is given the latest snapshot that
an earlier task of the plan left. So resume, fork, merge and a cluster's workers need nothing but the log.
"""

from __future__ import annotations

import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from anyio import to_thread

from ...eventlog.encoding import digest, encode
from ...eventlog.events import Data, Event, Saved
from ...eventlog.store import snapshots
from ...eventlog.store.request_delta import difference
from ..errors import PluginError

MAX_BYTES = 256_000_000
MAX_ENTRIES = 20_000


class FolderContents(NamedTuple):
    """A snapshot's parts, and the texts of those of its chunks that the log may lack."""

    parts: list[str]
    texts: dict[str, bytes]


class SnapshotIndex:
    """Which snapshot each owner's folder had after each task of an episode."""

    def __init__(self, tasks: Sequence[str], events: Iterable[Event[Data]]) -> None:
        self._positions = {task: position for position, task in enumerate(tasks)}
        self.by_owner: dict[str, dict[int, str]] = defaultdict(dict)
        for event in events:
            if isinstance(event.data, Saved):
                self.add(event.task, event.data)

    def add(self, task: str, saved: Saved) -> None:
        self.by_owner[saved.owner][self._positions[task]] = saved.snapshot

    def before(self, owner: str, task: str) -> str | None:
        saved = self.by_owner[owner]
        earlier = reversed(range(self._positions[task]))
        return next((saved[position] for position in earlier if position in saved), None)

    def has_any_since(self, owner: str, task: str) -> bool:
        return max(self.by_owner[owner], default=-1) >= self._positions[task]


class SavedFolders:
    """The snapshots of one episode while it is played.

    Args:
        index: Those that the log has.
        texts: All that it takes to restore those of them that an unfinished task is given.
        append: Logs an event of a task at a place, along with some texts.
        masked: Gives a file's bytes without any key.
    """

    def __init__(
        self,
        index: SnapshotIndex,
        texts: Mapping[str, bytes],
        append: Callable[[str, str, Saved, Mapping[str, bytes]], None],
        masked: Callable[[bytes], bytes],
    ) -> None:
        self.index = index
        self._texts = dict(texts)
        self._append, self._masked = append, masked
        self._latest: tuple[str | None, list[str]] = (None, [])
        self._chunk_keys: dict[str, str] = {}
        """By the hash of a chunk, that of its text. It saves compressing what has not changed."""

    async def restore(self, snapshot: str | None, folder: Path) -> None:
        """Fill an empty folder."""
        await to_thread.run_sync(_write_folder, folder, self._parts(snapshot), self._texts)

    def is_empty(self, snapshot: str | None) -> bool:
        return not self._parts(snapshot)

    async def read(self, folder: Path, known_as: Path | None = None) -> FolderContents:
        """`known_as` is its path in a sandbox. Raises `PluginError` if it is too large, or unreadable."""
        try:
            return await to_thread.run_sync(self._read, folder, known_as)
        except OSError as error:
            raise PluginError(f"the memory folder cannot be saved: {error}") from None

    def save(self, owner: str, task: str, place: str, contents: FolderContents) -> str:
        """Returns the snapshot. It does not wait, so that is committed with whatever its caller logs next."""
        snapshot = self.index.before(owner, task)
        texts, old_parts = dict(contents.texts), self._parts(snapshot)
        if snapshot is None or contents.parts != old_parts:
            delta = encode(snapshots.SnapshotDelta(snapshot, difference(old_parts, contents.parts)))
            snapshot = digest(delta)
            texts[snapshot] = delta
        saved = Saved(owner, snapshot)
        self._append(task, place, saved, texts)
        self._texts |= texts
        self._latest = (snapshot, contents.parts)
        self.index.add(task, saved)
        return snapshot

    def _parts(self, snapshot: str | None) -> list[str]:
        if snapshot != self._latest[0]:
            self._latest = (snapshot, snapshots.parts_of(snapshot, self._texts.__getitem__))
        return self._latest[1]

    def _read(self, folder: Path, known_as: Path | None) -> FolderContents:
        contents = FolderContents([], {})
        for kind, path, target in _entries(folder, known_as or folder):
            name = quote_from_bytes(os.fsencode(path.relative_to(folder).as_posix()))
            contents.parts.append(f"{kind} {name}")
            data = target if kind in ("folder", "link") else self._masked(path.read_bytes())
            contents.parts.extend(self._address(chunk, contents.texts) for chunk in snapshots.chunks(data))
        return contents

    def _address(self, chunk: bytes, new_texts: dict[str, bytes]) -> str:
        """The hash of a chunk's text, which goes into `new_texts` unless the log has it."""
        chunk_hash = digest(chunk)
        if self._chunk_keys.get(chunk_hash) not in self._texts:
            text = snapshots.chunk_text(chunk)
            self._chunk_keys[chunk_hash] = key = digest(text)
            if key not in self._texts:
                new_texts[key] = text
        return self._chunk_keys[chunk_hash]


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="driftlab-memory-", ignore_cleanup_errors=True)


def _entries(folder: Path, known_as: Path) -> Iterator[tuple[str, Path, bytes]]:
    """The kind of each entry, after its parent, and any link's target. What leads outside is left out."""
    waiting = [folder] if folder.is_dir() and not folder.is_symlink() else []
    count = size = 0
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            status = path.lstat()
            count, size = count + 1, size + status.st_size
            if count > MAX_ENTRIES or size > MAX_BYTES:
                raise PluginError(
                    f"the memory folder may hold {MAX_ENTRIES:,} files and {MAX_BYTES:,} bytes, "
                    f"and with {path.relative_to(folder)} it holds more"
                )
            if stat.S_ISDIR(status.st_mode):
                waiting.append(path)
                yield "folder", path, b""
            elif stat.S_ISREG(status.st_mode):
                yield "executable" if status.st_mode & stat.S_IXUSR else "file", path, b""
            elif stat.S_ISLNK(status.st_mode):
                parent = known_as / path.parent.relative_to(folder)
                target = os.path.normpath(parent / path.readlink())
                if Path(target).is_relative_to(known_as):
                    yield "link", path, os.fsencode(os.path.relpath(target, parent))


def _write_folder(folder: Path, parts: Sequence[str], texts: Mapping[str, bytes]) -> None:
    chunks: dict[str, list[str]] = {}
    current: list[str] = []
    for part in parts:
        if snapshots.is_heading(part):
            current = chunks[part] = []
        else:
            current.append(part)

    root = folder.resolve()
    for heading, keys in chunks.items():
        kind, _, name = heading.partition(" ")
        path = Path(os.path.realpath(root / os.fsdecode(unquote_to_bytes(name))))
        data = b"".join(snapshots.chunk_of(texts[key]) for key in keys)
        target = os.fsdecode(data) if kind == "link" else ""
        # A log may come from anyone. A link that only climbs first, as ours do, ends where it seems to.
        is_plain = not target or target == os.path.normpath(target)
        if root not in path.parents or not is_plain or not _leads_within(root, path.parent / target):
            raise PluginError(f"the log's snapshot names {name!r}, which is outside the memory folder")
        if kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to(target)
        else:
            with path.open("xb") as file:
                file.write(data)
            if kind == "executable":
                path.chmod(0o700)


def _leads_within(root: Path, path: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(root)
