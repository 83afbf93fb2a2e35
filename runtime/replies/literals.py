"""Reading data as models write it: JSON, Python's literals, or Gemma's notation.

They differ only in quotes, in the words for true, false and null, and in whether keys are quoted, so one
parser reads them all. It completes nothing: a value that is cut off raises `ValueError`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_MAX_DEPTH = 32
_SPACE = re.compile(r"\s*")
_QUOTED = re.compile(r"""(["'])((?:(?!\1)[^\\]|\\.)*+)\1""", re.DOTALL)
_VERBATIM = re.compile(r'(<\|"\|>|<escape>|"""|\'\'\')(.*?)\1', re.DOTALL)
_WORD = re.compile(r"[\w.+-]+")
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_AS_IN_JSON = {"\\'": "'", '"': '\\"'}


def by_key(pairs: Sequence[tuple[str, T]]) -> dict[str, T]:
    """Raises `ValueError` if a key has two values, since either may be meant."""
    values = dict(pairs)
    if len(values) < len(pairs) and any(values[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return values


def literal(text: str) -> Any:
    """The one value that a whole text is."""
    parser = LiteralParser(text)
    value = parser.value()
    if text[parser.position :].strip():
        raise ValueError("more follows the value")
    return value


class LiteralParser:
    """Reads from `position` on, and leaves it just after what was read."""

    def __init__(self, text: str, position: int = 0) -> None:
        self._text = text
        self.position = position
        self.is_json = False
        """Whether the last value was an object in plain JSON."""

    def value(self, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("it nests too deeply")
        if self.skip("{"):
            if depth == 0:
                with suppress(ValueError, RecursionError):  # most are JSON, which is read much sooner
                    found, self.position = _JSON.raw_decode(self._text, self.position - 1)
                    self.is_json = True
                    return found
            self.is_json = False
            return self._pairs(":", "}", depth)
        if self.skip("["):
            return [self.value(depth + 1) for _ in self._items("]")]
        string = self._string()
        return _constant(self._word()) if string is None else string

    def keyword_arguments(self) -> Any:
        """The rest of a call whose opening bracket has been read: keywords, or one object."""
        if not self.skip("{"):
            return self._pairs("=", ")", 0)
        arguments = self._pairs(":", "}", 0)
        self._expect(")")
        return arguments

    def skip(self, mark: str) -> bool:
        """Pass over white space, and over `mark` if that comes next."""
        self._match(_SPACE)
        found = self._text.startswith(mark, self.position)
        if found:
            self.position += len(mark)
        return found

    def _pairs(self, separator: str, closing: str, depth: int) -> dict[str, Any]:
        pairs = []
        for _ in self._items(closing):
            key = self._string()
            if key is None:
                key = self._word()
            self._expect(separator)
            pairs.append((key, self.value(depth + 1)))
        return by_key(pairs)

    def _items(self, closing: str) -> Iterator[None]:
        """Yields at the start of each item of a list with commas."""
        while not self.skip(closing):
            yield
            if not self.skip(","):
                self._expect(closing)
                return

    def _string(self) -> str | None:
        if verbatim := self._match(_VERBATIM):
            return verbatim[2]
        if quoted := self._match(_QUOTED):
            escaped = re.sub(r'\\.|"', lambda found: _AS_IN_JSON.get(found[0], found[0]), quoted[2])
            return json.loads(f'"{escaped}"', strict=False)
        return None

    def _word(self) -> str:
        word = self._match(_WORD)
        if word is None:
            raise ValueError("a value is missing")
        return word[0]

    def _expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise ValueError(f"`{mark}` is missing")

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self.position)
        if found:
            self.position = found.end()
        return found


def _constant(word: str) -> bool | int | float | None:
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    number = _NUMBER.fullmatch(word)
    if number is None:
        raise ValueError(f"`{word}` is no value")
    return float(word) if any(number.groups()) else int(word)


_JSON = json.JSONDecoder(object_pairs_hook=by_key, parse_constant=_constant, strict=False)
