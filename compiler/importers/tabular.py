"""Reading a user's file of questions or pages: JSON Lines, a JSON list or CSV, as people save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, closest
from ..files import read_text

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_GAP = re.compile(r"[\s,\ufeff]*")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class InputRow:
    """One object or row. Its names are in lower case, and its numbers are text."""

    path: str
    line: int
    values: Mapping[str, Any]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {cause}.")

    def optional(self, name: str) -> str:
        """A value without the space around it. Empty if there is none."""
        value = self.values.get(name)
        if not isinstance(value, str | None):
            raise self.error(f"`{name}` must be text")
        if odd := _UNSTORABLE.search(value or ""):
            raise self.error(f"`{name}` holds U+{ord(odd[0]):04X}, which is not a character of text")
        return (value or "").strip()

    def required(self, name: str) -> str:
        if value := self.optional(name):
            return value
        if name in self.values:
            raise self.error(f"`{name}` is empty")
        near = closest(name, self.values)
        raise self.error(f"`{name}` is missing" + (f". If it is `{near}`, rename that" if near else ""))


def read_entries(path: str | Path, columns: Sequence[str]) -> Iterator[InputRow]:
    """A file's entries. Its content tells its form; a CSV's header is the first row with all `columns`."""
    text = read_text(path)
    if not text.strip():
        return iter(())
    if re.match(r"\s*(\{|\[\s*[{\]])", text) or Path(path).suffix.lower() in (".jsonl", ".json", ".ndjson"):
        return _objects(str(path), text)
    return _rows(str(path), text, columns)


def _name(written: str) -> str:
    return _INVISIBLE.sub("", written).strip().casefold()


def _named(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for written, value in pairs:
        name = _name(written)
        if name and values.setdefault(name, value) != value:
            raise ValueError(f"`{name}` is given twice")
    return values


def _objects(path: str, text: str) -> Iterator[InputRow]:
    # Objects decode as tuples of pairs, so that only the outermost is held to having each name once.
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)
    # Without its brackets a JSON list reads like JSON Lines, and each object still has its own line number.
    if listed := re.fullmatch(r"(\s*)\[(.*)\]\s*", text, re.DOTALL):
        text = f"{listed[1]} {listed[2]}"
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            found, end = decoder.raw_decode(text, start)
            if not isinstance(found, tuple):
                raise ValueError('it is not an object, such as {"name": "value"}')
            entry = InputRow(path, line, _named(found))
        except json.JSONDecodeError as error:
            where = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}"
            cause = f"{error.msg.removesuffix(' at')} at {where}"
            if text.startswith(("```", "#", "//"), error.pos):
                cause += ". Remove comments, and lines of ``` that came with pasted text"
            raise InputError(f"{path}:{line}: is not valid JSON: {cause}.") from None
        except RecursionError:
            raise InputError(f"{path}:{line}: is nested too deeply.") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}.") from None
        yield entry


def _rows(path: str, text: str, columns: Sequence[str]) -> Iterator[InputRow]:
    lines = io.StringIO(text).readlines()
    skipped, delimiter = _find_header(path, lines, columns)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        line = skipped + reader.line_num + 1
        try:
            cells = next(reader, None)
            if cells is None:
                return
            names = list(map(_name, cells))
            header = header or names
            # Files that were concatenated repeat their header.
            if names == header or not "".join(cells).strip():
                continue
            width = max(place for place, name in enumerate(header, 1) if name)
            if "".join(cells[width:]).strip():
                raise ValueError(f"has more cells than the header. Put quotes around text with {delimiter!r}")
            entry = InputRow(path, line, _named(list(zip(header, cells, strict=False))))
        except csv.Error as error:
            hint = 'Close every quote, and write one inside a cell as ""'
            raise InputError(f"{path}:{line}: is not valid CSV: {error}. {hint}.") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}.") from None
        yield entry


def _find_header(path: str, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str]:
    """How many lines are above the header, such as a title or `sep=;`, and the delimiter."""
    stated = re.fullmatch(r'"?sep=([^"\n ])"?\W*', lines[0], re.IGNORECASE)
    nearest, lacking = 0, list(columns)
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in stated[1] if stated else _DELIMITERS:
            names = {_name(cell.strip().strip('"')) for cell in line.split(delimiter)}
            missing = [column for column in columns if column not in names]
            if len(missing) < len(lacking):
                nearest, lacking = index, missing
            if not missing:
                return index, delimiter
    raise InputError(
        f"{path}:{nearest + 1}: the header has no column {', '.join(f'`{name}`' for name in lacking)}. "
        f"Give JSON Lines, or CSV whose first row names {', '.join(columns)}."
    )
