"""Writing CSV that a spreadsheet opens as it was meant: in any script, and with no text run as a formula."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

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
