"""The part of a data file that a spec reads, which is all that a log or a dataset keeps of it.

An extract has a list of cells for each column that was read, as JSON data. Under the empty name, which no
column has, are the rows' lines in the real file, so that errors still name those.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..language.syntax import File
from .tabular import InputRow, InputTable, read_table
from .workbook import PlainNumber

_ABSENT: dict[str, Any] = {}


def read_file(file: File, columns: Sequence[str]) -> InputTable:
    """The rows of the real file or, in a stored spec, of its extract. See `read_table`."""
    if file.content is not None:
        return read_table(file.path, file.content, columns, file.sheet)
    kept = {name: cells for name, cells in file.extract.items() if name}
    rows = (
        InputRow(
            file.path,
            line,
            {name: _unpacked(cells[n]) for name, cells in kept.items() if cells[n] != _ABSENT},
        )
        for n, line in enumerate(file.extract.get("", ()))
    )
    return InputTable(rows, list(kept))


def keep(file: File, rows: Sequence[InputRow], *columns: str) -> None:
    """Add the rows' lines, and some of their columns, to a file's extract."""
    file.extract[""] = [row.line for row in rows]
    for column in columns:
        file.extract[column] = [_packed(row.values.get(column, _ABSENT)) for row in rows]


def _packed(value: Any) -> Any:
    if isinstance(value, PlainNumber):
        return {"number": value}
    if isinstance(value, tuple):
        return {"object": list(map(_packed, map(list, value)))}
    return list(map(_packed, value)) if isinstance(value, list) else value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return PlainNumber(value["number"]) if "number" in value else tuple(_unpacked(value["object"]))
    return list(map(_unpacked, value)) if isinstance(value, list) else value
