"""Which files make up a user's program or plug-in: those named, and the neighbours that they import.

The text is searched, not parsed, so that one rule serves every language. A cell is refused if one of these
files changes, and a program's sandbox shows them.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

INTERPRETER = re.compile(r"python[\d.]*|node|bun|deno|ruby|uv|(ba|z)?sh")
"""Like a library, it may be updated, and may differ between the machines of one run."""

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")
_IMPORTED = re.compile(r"\b(?:import|from|require|require_relative|source)\b[ (]*([^\n;]*)")
_NAME = re.compile(r"[\w-]+")
_RELATIVE = re.compile(r"\.\./[\w./-]+")
_FILE = re.compile(rf"([\w-]+)(?:{'|'.join(map(re.escape, _CODE))})\b")


def own_code(named: Iterable[Path], import_roots: Iterable[Path] = ()) -> list[Path]:
    found = dict.fromkeys(path for path in named if path.is_absolute() and os.path.isfile(path))
    waiting = [(path, path.parent) for path in found if is_script(path)]
    while waiting:
        path, root = waiting.pop()
        text = path.read_text("utf-8", "replace")
        imports = " ".join(_IMPORTED.findall(text))
        names = {*_FILE.findall(text), *_NAME.findall(imports)}
        places = list(product({root, path.parent, *import_roots}, sorted(names)))
        above = (Path(os.path.normpath(path.parent / name[:200])) for name in _RELATIVE.findall(imports))
        for folder, name in (*places, *((each.parent, each.stem) for each in above if each.stem)):
            for neighbour in modules_called(folder, name[:200]):
                if neighbour not in found:
                    found[neighbour] = None
                    waiting.append((neighbour, root))
    return sorted(found)


def is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in _CODE or file.read(2) == b"#!"


def modules_called(folder: Path, name: str) -> Iterator[Path]:
    """The module, or the package's code, that a name means in a folder."""
    yield from (path for suffix in _CODE if (path := folder / f"{name}{suffix}").is_file())
    if name not in ("driftlab", "node_modules") and not (folder / name / "pyvenv.cfg").exists():
        yield from (path for path in (folder / name).rglob("*") if path.suffix in _CODE and path.is_file())


def file_digests(paths: Iterable[Path]) -> dict[str, str]:
    """By each file's name, so that a folder may move. Files of one name are hashed together."""
    hashes = defaultdict(hashlib.sha256)
    for path in paths:
        with path.open("rb") as file:
            hashes[path.name].update(hashlib.file_digest(file, "sha256").digest())
    return {name: found.hexdigest()[:32] for name, found in sorted(hashes.items())}
