"""The sheets of an Excel workbook, as rows of text like those of a CSV file."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import IO, Any

from ..errors import InputError
from ..files import normalized

_MOST_BYTES = 10_000_000_000
_ASKS_TO_BE_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].')
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
_FOR_OPENPYXL = {
    # "Strict Open XML" has other namespaces.
    b"purl.oclc.org/ooxml/spreadsheetml/main": b"schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"purl.oclc.org/ooxml/officeDocument/": b"schemas.openxmlformats.org/officeDocument/2006/",
    # It deletes `x005F_` from shared text, which spoils both the escape of `_` and any other text with that.
    b"_x005F_": b"_x005f_",
    b"x005F_": b"x005_x0046__",
}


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


class _Archive(zipfile.ZipFile):
    """A workbook's parts, and a rough account of the memory that reading them takes.

    A few bytes can unpack to millions of cells, or have them all share one long text.
    """

    def __init__(self, path: str, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self._path, self._left = path, min(20_000_000 + 1_000 * len(content), _MOST_BYTES)

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(
                f"{self._path}: expands beyond the limit for a workbook of its size. Save it as CSV."
            )

    def open(self, name: Any, *_: Any, **__: Any) -> IO[bytes]:
        self.spend(5 * self.getinfo(name).file_size)
        with super().open(name) as part:
            xml = part.read()
        for written, known in _FOR_OPENPYXL.items():
            xml = xml.replace(written, known)
        return io.BytesIO(xml)


class Sheet:
    """Only the cells that have a value, since a sheet can have billions of others."""

    def __init__(self, sheet: Any, archive: _Archive, is_uncalculated: bool) -> None:
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

        class Parser(WorkSheetParser):
            """openpyxl's public rows are padded to any size, and tell neither of merges nor of formulas."""

            def parse_cell(self, element: Any) -> Any:
                cell = ReadOnlyCell(sheet, **super().parse_cell(element))
                # Empty text has the type `str`. XlsxWriter saves 0 in place of each result.
                lacks_value = (cell.value is None and cell.data_type != "str") or (
                    is_uncalculated and cell.value == 0
                )
                if lacks_value and element.find(FORMULA_TAG) is not None:
                    return cell.column, UnsavedFormula(f"{sheet.title}!{cell.coordinate}")
                text = _text(cell)
                archive.spend(len(text))
                return cell.column, text

        book, self._archive = sheet.parent, archive
        formats = (book.epoch, book._date_formats, book._timedelta_formats)
        parser: Any = Parser(sheet._get_source(), sheet._shared_strings, True, *formats)
        rows = ((line, {column: text for column, text in cells if text}) for line, cells in parser.parse())
        self._rows = {line: cells for line, cells in rows if cells}
        self._merged = [each.bounds for each in parser.merged_cells.mergeCell] if parser.merged_cells else []

    def rows(self, header: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """The rows with their lines. Below a `header`, a merged cell's value is in each that it covers."""
        lines = sorted(line for line in self._rows if line >= (header or 0))
        columns = sorted({column for line in lines for column in self._rows[line]})
        for left, top, right, bottom in self._merged:
            if header and top > header and (text := self._rows.get(top, {}).get(left)):
                covered = columns[bisect_left(columns, left) : bisect_right(columns, right)]
                for line in lines[bisect_left(lines, top) : bisect_right(lines, bottom)]:
                    self._archive.spend((8 + len(text)) * len(covered))
                    self._rows[line].update(dict.fromkeys(covered, text))
        for line in lines:
            cells = self._rows[line]
            width = bisect_right(columns, max(cells))
            self._archive.spend(8 * width)
            yield line, [cells.get(column, "") for column in columns[:width]]


def read_sheets(path: str, content: bytes) -> dict[str, Sheet]:
    """Each sheet that is not hidden. A formula gives the value that was saved with it."""
    from openpyxl.reader.excel import ExcelReader  # slow to import, and few specs need it

    try:
        reader = ExcelReader(io.BytesIO(content), read_only=True, keep_links=False)
        reader.archive = archive = _Archive(path, content)
        # openpyxl cannot tell us this: it takes the flag to be set where the file leaves it out.
        is_uncalculated = bool(_ASKS_TO_BE_CALCULATED.search(archive.read("xl/workbook.xml")))
        # openpyxl warns of each feature that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            reader.read()
            visible = (sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: Sheet(sheet, archive, is_uncalculated) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in the zip, XML or cell layer, in any way.
        hint = "Save it as .xlsx with no password, or as CSV"
        raise InputError(f"{path}: cannot be read as a workbook: {error}. {hint}.") from None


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
    return normalized(_ESCAPES.sub(_unescaped, str(value)))


def _unescaped(run: re.Match[str]) -> str:
    """`_x000D_` stands for a unit of UTF-16, so one character can take two."""
    return bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "surrogatepass")


def _number(value: float, number_format: str) -> PlainNumber:
    # A spreadsheet keeps 15 digits. Any further ones come from binary fractions.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if "%" in _LITERAL_IN_FORMAT.sub("", number_format):
        return PlainNumber(f"{number.scaleb(2):f}%")
    has_leading_zeros = re.fullmatch("0+", number_format)
    return PlainNumber(f"{number:f}".zfill(len(number_format) if has_leading_zeros else 0))
