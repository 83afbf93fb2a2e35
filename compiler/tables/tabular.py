"""What `file(…)` and the importers read: CSV, JSON Lines, a JSON list or a workbook, as people save them.

It finds the header and gives each row as text by column. `columns.py` reads typed values from that.
"""

from __future__ import annotations

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..errors import InputError, closest, suggest
from ..files import read_data
from .workbook import PlainNumber, UnsavedFormula, read_sheets

MAX_FILE_ROWS = 1_000_000

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_GAP = re.compile(r"[\s,\ufeff]*")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d+)?")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

JSON = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=PlainNumber, parse_float=PlainNumber, parse_constant=str
)
"""Objects decode as tuples of pairs, so that only the outermost is held to having each name once."""

_Record = tuple[int, list[str]]
"""The line at which a row starts, and its cells."""


class MissingColumn(InputError):
    """No row near the top of a file names all the columns that are wanted."""


@dataclass(frozen=True, slots=True)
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
        if isinstance(value, UnsavedFormula):
            raise self.error(f"{value.cause}. {value.HINT}")
        if not isinstance(value, str | None):
            raise self.error(f"`{name}` must be text")
        if odd := UNSTORABLE.search(value or ""):
            raise self.error(f"`{name}` holds U+{ord(odd[0]):04X}, which is not a character of text")
        return (value or "").strip()

    def required(self, name: str) -> str:
        if value := self.optional(name):
            return value
        if name in self.values:
            raise self.error(f"`{name}` is empty")
        near = closest(name, self.values)
        raise self.error(f"`{name}` is missing" + (f". If it is `{near}`, rename that" if near else ""))


@dataclass(frozen=True)
class InputTable:
    """A file's rows, which can be gone through once."""

    rows: Iterator[InputRow]
    header: Sequence[str] = ()
    """The columns as the file spells them. Empty for JSON, where each object has its own."""


def read_entries(path: str | Path, columns: Sequence[str]) -> Iterator[InputRow]:
    """The rows of a file on disk. See `read_table`."""
    return read_table(str(path), read_data(path), columns).rows


def read_table(path: str, content: str | bytes, columns: Sequence[str], sheet: str = "") -> InputTable:
    """The rows of a file, whose content shows its format. Raises `InputError` at the first bad line.

    Args:
        path: What messages call the file.
        content: Its text, or the bytes of a workbook, as `read_data` gives them.
        columns: The header is the first row that has all of these or, without any, the first of full width.
        sheet: Which sheet of a workbook to read, where several have such a header.
    """
    if isinstance(content, bytes):
        return _workbook(path, content, columns, sheet)
    if not content.strip():
        return InputTable(iter(()))
    is_named_json = Path(path).suffix.lower() in (".jsonl", ".json", ".ndjson")
    if is_named_json or re.match(r"\s*(\{|\[\s*[{\]])", content):
        return InputTable(_limited(_objects(path, content)))
    return _delimited(path, content, columns)


def _limited(rows: Iterator[InputRow]) -> Iterator[InputRow]:
    yield from islice(rows, MAX_FILE_ROWS)
    if more := next(rows, None):
        raise InputError(f"{more.path}: has more than the limit of {MAX_FILE_ROWS:,} rows.")


@lru_cache(maxsize=4096)  # Each row has the same names.
def _name(written: str) -> str:
    return _INVISIBLE.sub("", written).strip().casefold()


def column_key(name: str) -> str:
    """What the spellings of one column's name have in common, such as `Cost centre` and `cost_centre`."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", _name(name))).strip()


def _row(path: str, line: int, pairs: Iterable[tuple[str, Any]]) -> InputRow:
    values: dict[str, Any] = {}
    for written, value in pairs:
        name = _name(written)
        if name and values.setdefault(name, value) != value:
            raise InputError(f"{path}:{line}: `{name}` is given twice.")
    return InputRow(path, line, values)


def plain(given: Any) -> Any:
    """A row's value as ordinary JSON data."""
    if isinstance(given, tuple):
        return {name: plain(value) for name, value in given}
    if isinstance(given, list):
        return [plain(item) for item in given]
    return json.loads(given) if isinstance(given, PlainNumber) and _JSON_NUMBER.fullmatch(given) else given


def _objects(path: str, text: str) -> Iterator[InputRow]:
    # Without its brackets a JSON list reads like JSON Lines, and each object still has its own line number.
    if listed := re.fullmatch(r"(\s*)\[(.*)\]\s*", text, re.DOTALL):
        text = f"{listed[1]} {listed[2]}"
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            found, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}"
            cause = f"{error.msg.removesuffix(' at')} at {where}"
            if text.startswith(("```", "#", "//"), error.pos):
                cause += ". Remove comments, and lines of ``` that came with pasted text"
            raise InputError(f"{path}:{line}: is not valid JSON: {cause}.") from None
        except RecursionError:
            raise InputError(f"{path}:{line}: is nested too deeply.") from None
        if not isinstance(found, tuple):
            raise InputError(f'{path}:{line}: it is not an object, such as {{"name": "value"}}.')
        yield _row(path, line, found)


def _delimited(path: str, text: str, columns: Sequence[str]) -> InputTable:
    lines = io.StringIO(text).readlines()
    stated = re.fullmatch(r'"?sep=([^"\n ])"?\W*', lines[0], re.IGNORECASE)
    top = range(1 if stated else 0, min(len(lines), _LINES_ABOVE_HEADER))
    delimiters = stated[1] if stated else _DELIMITERS
    readings = {delimiter: {n: _cells_at(lines, n, delimiter) for n in top} for delimiter in delimiters}
    (delimiter, skipped), *_ = _find_headers(path, readings, columns).items()
    return _table(
        path, _records(path, lines, skipped, delimiter), f"Put quotes around text with {delimiter!r}"
    )


def _cells_at(lines: Sequence[str], index: int, delimiter: str) -> list[str]:
    """The cells of the row that would start at a line. A quoted name can go on over a few more."""
    try:
        return next(csv.reader(lines[index : index + 10], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _records(path: str, lines: Sequence[str], skipped: int, delimiter: str) -> Iterator[_Record]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        hint = 'Close every quote, and write one inside a cell as ""'
        raise InputError(f"{path}:{line}: is not valid CSV: {error}. {hint}.") from None


def _workbook(path: str, content: bytes, columns: Sequence[str], sheet: str) -> InputTable:
    sheets = read_sheets(path, content)
    if sheet and sheet not in sheets:
        raise InputError(f"{path}: has no sheet `{sheet}`. {suggest(sheet, sheets)}")
    tops = {
        name: {line - 1: cells for line, cells in islice(sheets[name].rows(), _LINES_ABOVE_HEADER)}
        for name in ([sheet] if sheet else sheets)
    }
    (name, skipped), *others = _find_headers(path, tops, columns).items()
    if others:
        hint = f'Keep one, or name it in the spec: `file("…", sheet = "{name}")`'
        raise InputError(f"{path}: the sheets `{name}` and `{others[0][0]}` both have such rows. {hint}.")
    return _table(path, sheets[name].rows(skipped + 1), "Give every column a name")


def _find_headers(
    path: str, readings: Mapping[str, Mapping[int, list[str]]], columns: Sequence[str]
) -> dict[str, int]:
    """How many rows are above the header, for each delimiter or sheet that gives one, best first."""
    if not columns:
        return _widest_rows(path, readings)
    found: dict[str, int] = {}
    nearest, nearest_cells, lacking = 0, [], list(columns)
    for reading, rows in readings.items():
        for index, cells in rows.items():
            keys = set(map(column_key, cells))
            missing = [column for column in columns if column_key(column) not in keys]
            if not missing:
                found.setdefault(reading, index)
            elif len(missing) < len(lacking):
                nearest, nearest_cells, lacking = index, cells, missing
    if found:
        return dict(sorted(found.items(), key=itemgetter(1)))
    hint = f"Give JSON Lines, or CSV whose first row names {', '.join(columns)}."
    if near := closest(lacking[0], [cell for cell in nearest_cells if cell not in columns]):
        hint += f" It has a column `{near}`."
    names = ", ".join(f"`{name}`" for name in lacking)
    raise MissingColumn(f"{path}:{nearest + 1}: the header has no column {names}. {hint}")


def _widest_rows(path: str, readings: Mapping[str, Mapping[int, list[str]]]) -> dict[str, int]:
    """With no names to look for, the header is the first row that is as wide as any. Titles are narrower."""
    found, scores = {}, {}
    for reading, rows in readings.items():
        widths = {index: _width(cells) for index, cells in rows.items() if _width(cells)}
        if widths:
            found[reading] = max(widths, key=widths.__getitem__)
            # A wrong delimiter may split some rows, as a decimal comma does, but not the header with them.
            is_first = found[reading] == min(widths)
            scores[reading] = sum(width - 1 for width in widths.values()), is_first
    if not found:
        raise InputError(f"{path}: has no header.")
    best = max(scores.values())
    return {reading: index for reading, index in found.items() if scores[reading] == best}


def _width(cells: Sequence[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    return max((place for place, cell in enumerate(cells, 1) if _name(cell)), default=0)


def _table(path: str, records: Iterator[_Record], too_wide_hint: str) -> InputTable:
    """The rows below a header, which is the first of the `records`."""
    _, header = next(records)
    names, width = list(map(_name, header)), _width(header)

    def rows() -> Iterator[InputRow]:
        for line, cells in records:
            # Files that were concatenated repeat their header.
            is_header = all(name == _name(cell) for name, cell in zip(names, cells, strict=False))
            if (is_header and len(cells) >= width) or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise InputError(f"{path}:{line}: has more cells than the header. {too_wide_hint}.")
            yield _row(path, line, zip(header, cells, strict=False))

    return InputTable(_limited(rows()), [_INVISIBLE.sub("", cell).strip() for cell in header if _name(cell)])
