"""The sheets of an Excel workbook, as rows of text like those of a CSV file."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from ..errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000


class PlainNumber(str):
    """A number that its file stores as one, so that a point in it can only be a decimal point."""

    __slots__ = ()


def read_sheets(path: str, content: bytes) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is not hidden. A formula gives the value that was saved with it."""
    import openpyxl  # slow to import, and few specs need it

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")
        # It warns of each feature that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in the zip, XML or cell layer, in any way.
        hint = "Save it as .xlsx with no password, or as CSV"
        raise InputError(f"{path}: cannot be read as a workbook: {error}. {hint}.") from None


def _rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return [list(map(_text, row)) for row in sheet.iter_rows()]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # A spreadsheet keeps 15 digits. Any further ones come from binary fractions.
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        has_leading_zeros = re.fullmatch("0+", cell.number_format or "")
        return PlainNumber(f"{number:f}".zfill(len(cell.number_format) if has_leading_zeros else 0))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
