"""The editor's open documents, and places in them.

An editor counts lines from 0, and columns in code units of the encoding that was agreed on, usually UTF-16.
The compiler counts characters, in a text that has no byte-order mark, has `\\n` line ends, and is in
Unicode's composed form. The two have the same lines, so only columns need to be converted.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left, bisect_right
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec, Workspace

from ...compiler.errors import InputError
from ...compiler.files import normalized, read_text
from ...compiler.language.diagnostics import Span
from ...compiler.language.loader import MAX_SPEC_BYTES, real_path


class OpenDocuments:
    """A copy, so that a check in another thread sees no edit that comes after its start."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = Path(workspace.root_path or ".")
        self._codec = workspace.position_codec
        documents = {self.path(each.uri): each for each in workspace.text_documents.values()}
        self.texts = {path: document.source for path, document in documents.items()}
        self.versions = {path: document.version for path, document in documents.items()}
        self._uris = {path: document.uri for path, document in documents.items()}

    def path(self, uri: str) -> Path:
        """A document that was never saved counts as in the workspace's folder, so it can `use` files."""
        return real_path(to_fs_path(uri) or self._folder / quote(uri, safe=""))

    def uri(self, path: str | Path) -> str:
        """An open document keeps the editor's own spelling."""
        path = real_path(path)
        return self._uris.get(path) or path.as_uri()

    def location(self, span: Span) -> types.Location:
        path = span.file.name
        return types.Location(self.uri(path), self.positions(path).range(span.start, span.end))

    def positions(self, path: str | Path) -> PositionMap:
        text = self.texts.get(real_path(path))
        if text is None:
            try:
                text = read_text(path, max_bytes=MAX_SPEC_BYTES)
            except InputError:  # It was removed just now.
                text = ""
        return PositionMap(text, self._codec)


class PositionMap:
    """`raw` is the text as the editor has it, and `text` as the compiler does."""

    def __init__(self, raw: str, codec: PositionCodec) -> None:
        # pygls would also end a line at a form feed or U+2028, which no editor does.
        self._raw_lines = re.split(r"\r\n|\r|\n", raw)
        self._codec = codec
        self.text = unicodedata.normalize("NFC", normalized(raw))
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def offset(self, position: types.Position) -> int:
        """A position beyond the end of its line, or of the text, counts as that end."""
        if position.line >= len(self._starts):
            return len(self.text)
        raw = self._raw_lines[position.line]
        cuts = range(len(raw) + 1)
        cut = bisect_left(cuts, position.character, key=lambda cut: self._codec.client_num_units(raw[:cut]))
        return min(self._starts[position.line] + self._length(position.line, cut), len(self.text))

    def position(self, line: int, column: int) -> types.Position:
        """Both count from 0."""
        line = min(line, len(self._raw_lines) - 1)
        raw = self._raw_lines[line]
        cut = bisect_right(range(len(raw) + 1), column, key=lambda cut: self._length(line, cut)) - 1
        return types.Position(line, self._codec.client_num_units(raw[:cut]))

    def range(self, start: int, end: int) -> types.Range:
        """Of two offsets in `text`."""
        return types.Range(self._position_at(start), self._position_at(end))

    def _position_at(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        return self.position(line, offset - self._starts[line])

    def _length(self, line: int, cut: int) -> int:
        """How many characters the compiler makes of the start of a line."""
        start = self._raw_lines[line][:cut]
        return len(unicodedata.normalize("NFC", normalized(start) if line == 0 else start))
