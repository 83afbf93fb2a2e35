"""What no program may see, even in a folder that it is shown: keys, and whatever gives answers away."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ...compiler.datasets.storage import MANIFEST, SCHEMA
from ...eventlog.store.schema import APPLICATION_ID

_PACKAGES = ("compiler", "eventlog", "prompts", "runtime", "specs", "tools")
_DATA_FILE = re.compile(r'\bfile\s*\(\s*"([^"]+)"')
_BESIDE_A_LOG = ("-wal", "-shm", "-lock")


def driftlab_itself(shown: Iterable[Path]) -> Iterator[Path]:
    """This driftlab's folders, and any other that is installed among what is shown."""
    yield from (Path(__file__).parents[2] / name for name in _PACKAGES)
    for path in shown:
        if path.name in ("site-packages", "dist-packages"):
            yield path / "driftlab"
        elif path.name.startswith("lib"):
            yield from path.glob("python*/*-packages/driftlab")


def hidden_in(path: Path) -> Iterator[Path]:
    """Each is known by its kind, so those of other runs are found too."""
    if path.is_file():
        yield from _hidden_with(path)
    for folder, folders, files in os.walk(path):
        if {"compiler", "eventlog"} <= set(folders):
            yield from (Path(folder, name) for name in _PACKAGES)
        if MANIFEST in files and SCHEMA in files:
            yield Path(folder)
        if ".git" in folders:  # it holds the specs too
            folders.remove(".git")
            yield Path(folder, ".git")
        for name in files:
            yield from _hidden_with(Path(folder, name))


def _hidden_with(file: Path) -> Iterator[Path]:
    if file.name == ".env" or file.name.startswith(".env."):
        yield file
    elif file.suffix == ".drift" and file.is_file():
        yield file
        yield from (file.parent / name for name in _DATA_FILE.findall(file.read_text("utf-8", "replace")))
    elif file.name.endswith("-lock") and file.name.removesuffix("-lock") and _is_empty(file):
        yield from _log_files(Path(str(file).removesuffix("-lock")))
    elif file.suffix in (".db", ".sqlite", ".sqlite3") and _is_log(file):
        yield from _log_files(file)


def _is_empty(file: Path) -> bool:
    return file.is_file() and not file.stat().st_size


def _is_log(file: Path) -> bool:
    """SQLite opens it. If we did, closing it would release the locks of this process's writer."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{file.as_uri()}?immutable=1&mode=ro", uri=True)) as connection,
    ):
        return connection.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
    return False


def _log_files(log: Path) -> list[Path]:
    return [Path(f"{log}{ending}") for ending in ("", *_BESIDE_A_LOG)]
