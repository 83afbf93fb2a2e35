"""Between an editor's positions and the compiler's.

An editor counts lines from 0, and columns in code units of the encoding that was agreed on, usually UTF-16.
The compiler counts characters, in a text that has no byte-order mark, has `\\n` line ends, and is in
Unicode's composed form. The two have the same lines, so only columns need to be converted.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left, bisect_right

from lsprotocol import types
from pygls.workspace import PositionCodec

from ...compiler.files import normalized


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
