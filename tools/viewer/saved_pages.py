"""Keeping the pages that read whole runs on disk, so that the viewer's next start need not read them again.

A page is a function of its URL, the logs and the code. So it is saved with the state of each log, and of
the file of every template and every module that the process had loaded: driftlab's, a protocol package's and
the libraries'. It is served again only while all those files are in the same state, which `file_state.py`
defines. Nothing is saved for a log that is being written.

A saved page is never needed. One that is stale, damaged or unreadable is made anew, and a folder that cannot
be written is done without.
"""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ...eventlog import registry
from ...eventlog.encoding import digest
from .cache import FileState, settled_state
from .log_index import Snapshot

_PAGES = ("/", "/episodes")
"""Other pages would copy transcripts out of a log, or depend on further files, such as the prompts."""

_MOST_PAGES = 128
_TEMPLATES = Path(__file__).with_name("templates")
_LOADED_AT = time.time()


class _SavedPage(msgspec.Struct):
    logs: list[FileState | None]
    code: list[tuple[bytes, FileState | None]]
    """By path."""
    html: bytes


class SavedPages:
    """The pages in a folder. Each file is the SHA-256 of its name and its contents, and then a page."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, snapshot: Snapshot, path: str, query: str) -> str | None:
        file = self._file(snapshot, path, query)
        if file is None:
            return None
        try:
            stored = file.read_bytes()
            checksum, body = stored[:32], stored[32:]
            if checksum != _checksum(file, body):
                return None
            saved = msgspec.msgpack.decode(body, type=_SavedPage)
        except (OSError, msgspec.DecodeError):
            return None
        is_current = saved.logs == snapshot.states and all(
            _code_state(source) == state for source, state in saved.code
        )
        return saved.html.decode() if is_current else None

    def save(self, snapshot: Snapshot, path: str, query: str, html: str) -> None:
        file = self._file(snapshot, path, query)
        if file is None:
            return
        code = [(source, _code_state(source)) for source in _code_files()]
        if any(state is None for _, state in code):  # what was loaded may not be what is there now
            return
        body = msgspec.msgpack.encode(_SavedPage(snapshot.states, code, html.encode(errors="replace")))
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".page", delete=False) as scratch:
                scratch.write(_checksum(file, body) + body)
            Path(scratch.name).replace(file)
            for oldest in sorted(self._folder.glob("*.page"), key=os.path.getmtime)[:-_MOST_PAGES]:
                oldest.unlink()

    def _file(self, snapshot: Snapshot, path: str, query: str) -> Path | None:
        """None for a page that is not to be kept. The name covers all that picks the logs and the code."""
        if path not in _PAGES or not snapshot.is_at_rest:
            return None
        logs = [(str(log), os.path.realpath(log)) for log in snapshot.paths]
        protocols = registry.targets(registry.PROTOCOL_GROUP)
        key = (path, query, logs, sys.executable, sys.path, __file__, protocols)
        return self._folder / f"{digest(ascii(key).encode())}.page"


def _checksum(file: Path, body: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + body).digest()


def _code_files() -> list[bytes]:
    modules = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    files = [Path(file) for file in modules if isinstance(file, str)]
    return [os.fsencode(file) for file in (*files, *_TEMPLATES.iterdir()) if file.is_absolute()]


def _code_state(source: bytes) -> FileState | None:
    return settled_state(Path(os.fsdecode(source)), _LOADED_AT)
