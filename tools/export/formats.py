"""Writing rows as CSV, JSON Lines or Parquet, without holding them all."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ...compiler import InputError
from ...eventlog.encoding import encode

Row = dict[str, Any]
"""A column that it lacks is unknown."""

Columns = Mapping[str, type]
"""`str`, `int`, `float`, `bool`, or `object` for what nests. That is JSON text in CSV and Parquet."""

Writer = Callable[[Path, Columns, Iterable[Row]], None]

_ROWS_A_GROUP = 4096


def writer_for(path: str | os.PathLike[str]) -> Writer:
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: its extension names no format. Use one of {', '.join(_WRITERS)}.")
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise InputError(f"{path}: Parquet needs pyarrow. Install it with: pip install 'driftlab[parquet]'")
    return _WRITERS[suffix]


def _json_lines(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    with path.open("wb") as file:
        file.writelines(encode({name: row.get(name) for name in columns}) + b"\n" for row in rows)


def _csv(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    write_csv(path, list(columns), _flat(columns, rows))


def _parquet(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    kinds = {int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema((name, kinds.get(kind, pyarrow.large_string())) for name, kind in columns.items())
    flat = _flat(columns, rows)
    with ParquetWriter(path, schema) as writer:
        while group := list(islice(flat, _ROWS_A_GROUP)):
            writer.write_table(pyarrow.table(list(map(list, zip(*group, strict=True))), schema=schema))


def _flat(columns: Columns, rows: Iterable[Row]) -> Iterator[list[Any]]:
    for row in rows:
        cells = ((row.get(name), kind) for name, kind in columns.items())
        yield [encode(cell).decode() if kind is object and cell is not None else cell for cell, kind in cells]


_WRITERS: dict[str, Writer] = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}


Cell = str | int | float | None

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Numbers stay numbers, None is an empty cell, and text that starts like a formula gets a `'` before it.

    The file is UTF-8 with a byte-order mark, without which Excel takes it for a legacy code page.
    """
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        write_rows(file, columns, rows)


def write_rows(
    file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Cell]], end: str = "\r\n"
) -> None:
    """The same into an open file, with `end` after each row."""
    # All text is quoted, since where `;` is the separator a bare one would begin a new cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=end)
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
