"""The sheets of an Excel workbook, as rows of text like those of a CSV file."""

from __future__ import annotations

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from ..errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000

_ASKS_TO_BE_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].')


class PlainNumber(str):
    """A number that its file stores as one, so that a point in it can only be a decimal point.

    A cell that is formatted as a percentage ends in `%`, as it would in a CSV export.
    """

    __slots__ = ()


class UnsavedFormula(str):
    """A cell whose formula has no saved value. Its text names the cell, and reading it is an error."""

    __slots__ = ()

    HINT = "Recalculate the workbook in a spreadsheet program, and save it again"

    @property
    def cause(self) -> str:
        return f"the formula in the cell {self} has no saved value"


def read_sheets(path: str, content: bytes) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is not hidden. A formula gives the value that was saved with it."""
    import openpyxl  # slow to import, and few specs need it

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")
            # openpyxl cannot tell us this: it takes the flag to be set where the file leaves it out.
            is_uncalculated = bool(_ASKS_TO_BE_CALCULATED.search(archive.read("xl/workbook.xml")))
        # openpyxl warns of each feature that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            # openpyxl gives a cell's value or its formula, and never both.
            formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: _rows(sheet, formulas[sheet.title], is_uncalculated) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in the zip, XML or cell layer, in any way.
        hint = "Save it as .xlsx with no password, or as CSV"
        raise InputError(f"{path}: cannot be read as a workbook: {error}. {hint}.") from None


def _rows(sheet: Any, formulas: Any, is_uncalculated: bool) -> list[list[str]]:
    rows, valueless = [], set()
    for row in _cells(sheet):
        rows.append(list(map(_text, row)))
        valueless.update(cell.coordinate for cell in row if _lacks_value(cell))
        if is_uncalculated:  # XlsxWriter saves 0 in place of each result.
            valueless.update(cell.coordinate for cell in row if cell.value == 0)
    if valueless:  # Most sheets are spared this second reading.
        for cell in itertools.chain.from_iterable(_cells(formulas)):
            if cell.data_type == "f" and cell.coordinate in valueless:
                rows[cell.row - 1][cell.column - 1] = UnsavedFormula(f"{sheet.title}!{cell.coordinate}")
    return rows


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return sheet.iter_rows()


def _lacks_value(cell: Any) -> bool:
    """Whether the file has a cell, but no value for it. A formula that gave empty text has the type `str`."""
    return cell.value is None and hasattr(cell, "coordinate") and cell.data_type != "str"


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def _number(value: float, number_format: str) -> PlainNumber:
    # A spreadsheet keeps 15 digits. Any further ones come from binary fractions.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if "%" in _LITERAL_IN_FORMAT.sub("", number_format):
        return PlainNumber(f"{number.scaleb(2):f}%")
    has_leading_zeros = re.fullmatch("0+", number_format)
    return PlainNumber(f"{number:f}".zfill(len(number_format) if has_leading_zeros else 0))
