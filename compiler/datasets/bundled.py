"""What the bundled specs declare.

Parsing them all takes seconds, so the answer is kept beside them, with a checksum of their text. After an
edit it is worked out each time, until `python3 tools/dev.py generate` writes it again.
"""

from __future__ import annotations

import zlib
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ...specs import FOLDER

INDEX = FOLDER / "index.json"


class Bundled(Struct, frozen=True, omit_defaults=True):
    """A dataset has `splits`, and a scenario has a `protocol` unless it is only a base."""

    name: str
    file: str
    protocol: str = ""
    splits: tuple[str, ...] = ()


class BundledIndex(Struct, frozen=True):
    checksum: int
    declared: list[Bundled]


def bundled_files() -> list[Path]:
    """The files that a spec can `use` by name alone, or by their path from the bundled folder."""
    paths = (path for path in FOLDER.rglob("*.drift") if path.parent.name != "starters")
    return sorted(paths, key=Path.as_posix)


def bundled() -> dict[str, Path]:
    """The file of each bundled scenario and dataset."""
    return {each.name: FOLDER / each.file for each in index().declared}


@cache
def index() -> BundledIndex:
    kept = msgspec.json.decode(INDEX.read_bytes(), type=BundledIndex)
    return kept if kept.checksum == _checksum() else worked_out()


def worked_out() -> BundledIndex:
    from ..spec import Spec  # slow to import

    declared = []
    for path in bundled_files():
        spec, file = Spec(path), path.relative_to(FOLDER).as_posix()
        for name in spec.names("scenario", own=True):
            declared.append(Bundled(name, file, "" if spec.is_base(name) else spec.protocol(name)))
        for name in spec.names("dataset", own=True):
            declared.append(Bundled(name, file, splits=tuple(str(each.split) for each in spec.recipes(name))))
    return BundledIndex(_checksum(), declared)


def _checksum() -> int:
    return zlib.crc32("".join(path.name + path.read_text("utf-8") for path in bundled_files()).encode())


def write_index() -> None:
    INDEX.write_bytes(msgspec.json.encode(worked_out()).replace(b'{"name"', b'\n{"name"') + b"\n")
