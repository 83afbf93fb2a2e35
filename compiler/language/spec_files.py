"""The files of a spec as the loader sees them: on disk, or as an editor holds them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..files import normalized, read_text

MAX_SPEC_BYTES = 1_000_000

_Stamp = tuple[int, int, int] | None
"""Differs after any save, also one that renames a new file over the old. None if there is no file."""


class SpecFiles:
    """Reads for one load of a spec, and remembers every path that was looked at, even in vain.

    `unsaved` has the text of files that are open in an editor, by real path. They need not exist on disk.
    """

    def __init__(self, unsaved: Mapping[Path, str] | None = None) -> None:
        self._unsaved = unsaved or {}
        self._stamps: dict[Path, _Stamp] = {}

    def exists(self, path: Path) -> bool:
        self.note(path)
        return os.path.isfile(path) or real_path(path) in self._unsaved

    def read(self, path: Path) -> str:
        """A spec's text, in the form that spans count in. Raises `InputError` if it cannot be read."""
        self.note(path)
        unsaved = self._unsaved.get(real_path(path))
        if unsaved is None:
            text = read_text(path, max_bytes=MAX_SPEC_BYTES)
        elif len(unsaved.encode(errors="replace")) > MAX_SPEC_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_SPEC_BYTES:,} bytes.")
        else:
            text = normalized(unsaved)
        return unicodedata.normalize("NFC", text)

    def note(self, path: Path) -> None:
        """Remember a path that the spec depends on. Do so before it is read, so that no save is missed."""
        self._stamps.setdefault(path, _stamp(path))

    def include(self, path: Path) -> bool:
        """Whether the spec depends on the file at a real path."""
        return path in map(real_path, self._stamps)

    def have_changed(self) -> bool:
        """Whether any of the files was saved, made or removed since it was looked at."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def real_path(path: str | Path) -> Path:
    """What the paths of one file have in common, such as `../a/base.drift` and `base.drift`.

    A link to a file is not followed, since a spec uses the files beside the link.
    """
    path = Path(path)
    try:
        return Path(os.path.realpath(path.parent), path.name)
    except ValueError:  # No file can have this path.
        return path


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
