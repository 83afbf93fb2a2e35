"""Reading one column of a file as cells of a kind.

`1,234` and `03/04/2026` each have two readings. So a cell's text is read under every *convention* that it
fits, and the column as a whole settles which is meant: `25/03/2026` shows that `03/04/2026` is in April.
Where nothing settles it, the author is asked for a `format`. Nothing is guessed.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any, TypeVar

from dateutil import parser as dateutil

from ..errors import InputError, suggest
from ..language.dates import in_utc
from .field_types import MAX_NUMBER
from .json_cells import WrongCell, read_cell
from .rows import cents
from .schema import Cell, Kind, Scalar
from .tabular import JSON, UNSTORABLE, InputRow, column_key, plain
from .workbook import PlainNumber, UnsavedFormula

POINT, COMMA = "1,234.56", "1.234,56"
NUMBER_FORMATS = (POINT, COMMA)
DATE_FORMATS = ("DD/MM/YYYY", "MM/DD/YYYY", "YYYY/MM/DD")

MAX_LABELS = 1_000
T = TypeVar("T")


def _digits_pattern(mark: str, separator: str) -> re.Pattern[str]:
    # The middle groups have two digits in India.
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{separator} '’])(?:\d{{2,3}}(?P=gap))*\d{{3}}"
    return re.compile(rf"(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?(?P<power>[eE][-+]?\d\d?)?")


_DIGITS = {POINT: _digits_pattern(".", ","), COMMA: _digits_pattern(",", ".")}
_AROUND_DIGITS = re.compile(r"(\D*?)((?:(?<![^\W\d])[.,])?\d(?:.*\d)?)(\D*)")
_CURRENCY_WORD = re.compile(r"[A-Z]{3}|(?:kr|Kr|Fr|Rs)\.?|zł|Kč|Ft|lei|円|元")
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?(?:(?:,? +|T)(\d.*))?")


def split_number(text: str) -> tuple[int, str, str] | None:
    """A number's sign, its digits with their separators, and its currency or `%`."""
    found = _AROUND_DIGITS.fullmatch(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    if found is None or not found[2].replace("’", "").isascii():
        return None
    around = f"{found[1]} {found[3]}"
    signs, unit = re.sub(r"[^-+()]", "", around), re.sub(r"[-+()]", "", around).strip()
    has_symbol = len(unit) <= 3 and any(unicodedata.category(character) == "Sc" for character in unit)
    is_known_unit = unit in ("", "%") or has_symbol or _CURRENCY_WORD.fullmatch(unit)
    is_code = unit.isascii() and unit.isalpha() and found[1] in (unit, f"{unit}-") and found[2].isdigit()
    if is_code or signs not in ("", "+", "-", "()") or not is_known_unit or " " in unit:
        return None
    return -1 if signs in ("-", "()") else 1, found[2], unit


def number_readings(text: str) -> dict[str, Decimal]:
    """A number's value under each of the `NUMBER_FORMATS` that it fits."""
    if isinstance(text, PlainNumber):
        with suppress(InvalidOperation):  # JSON can have an exponent that no `Decimal` holds.
            return dict.fromkeys(NUMBER_FORMATS, Decimal(text.removesuffix("%")))
    sign, digits, _ = split_number(text) or (0, "", "")
    readings = {}
    for convention, pattern in _DIGITS.items():
        if digits and (found := pattern.fullmatch(digits)):
            whole = re.sub(r"\D", "", found["whole"])
            readings[convention] = sign * Decimal(f"0{whole}.{found['fraction'] or 0}{found['power'] or ''}")
    return readings


def date_readings(text: str) -> dict[str, datetime]:
    """A date's value, with any time and zone, under each of the `DATE_FORMATS` that it fits."""
    text = " ".join(text.split())
    if re.match(r"\d{4}-\d\d-\d\d|(19|20)\d{6}(T|$)", text):
        with suppress(ValueError):
            return dict.fromkeys(DATE_FORMATS, datetime.fromisoformat(text))
    numeric = _NUMERIC_DATE.fullmatch(text)
    if numeric is None:
        # Only a month's name settles the order. Without one, dateutil would guess.
        has_month = any(_CALENDAR.month(word) for word in re.findall(r"[A-Za-z]+", text))
        moment = _parsed(text) if has_month else None
        return dict.fromkeys(DATE_FORMATS, moment) if moment else {}
    first, _, second, third, clock = numeric.groups()
    orders = ((third, second, first), (third, first, second), (first, second, third))
    readings = {}
    for convention, (year, month, day) in zip(DATE_FORMATS, orders, strict=True):
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            with suppress(ValueError):
                calendar_day = date(_CALENDAR.convertyear(int(year)), int(month), int(day))
                if moment := _parsed(f"{calendar_day} {clock or '00:00'}"):
                    readings[convention] = moment
    if len(first) == 4 and readings:
        return dict.fromkeys(DATE_FORMATS, readings[DATE_FORMATS[2]])
    return readings


class _Calendar(dateutil.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As POSIX has it. dateutil's own rule depends on the present year, and a stream must not."""
        if year >= 100:
            return year
        return year + (1900 if year >= 69 else 2000)


_CALENDAR = _Calendar()


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError("several zones have the same abbreviation")
    return seconds


def _parsed(text: str) -> datetime | None:
    """None unless the text gives the year, the month and the day."""
    text = re.sub(r"(?:GMT|UTC)(?=[-+])", "", text)  # dateutil would take `UTC+2` to be behind UTC.
    try:
        one, other = (
            dateutil.parse(text, _CALENDAR, default=default, tzinfos=_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return one if one == other else None
    except (ValueError, OverflowError):
        return None


# What spreadsheets write for a flag in their users' languages, and those languages' yes and no.
_FLAG_WORDS = """
    true/false yes/no y/n t/f 1/0 wahr/falsch ja/nein vrai/faux oui/non verdadero/falso sí/no si/no vero/falso
    sì/no verdadeiro/falso sim/não waar/onwaar ja/nee sant/falskt sand/falsk ja/nej sann/usann ja/nei
    tosi/epätosi kyllä/ei prawda/fałsz tak/nie pravda/nepravda ano/ne igaz/hamis igen/nem doğru/yanlış
    evet/hayır истина/ложь да/нет 是/否 はい/いいえ 예/아니요
"""
_FLAGS = {word: not side for pair in _FLAG_WORDS.split() for side, word in enumerate(pair.split("/"))}
_TOTAL = re.compile(
    r"(?i)(grand |sub-?|zwischen)?(total[se]?|totaal|sum|summ?[ae]|somme|gesamt\w*|итого|[合总]计|合計):?"
)
_NO_VALUE = ("n/a", "#n/a", "na", "nan", "null", "none", "-", "–", "—")
"""What stands for an empty cell in a column of numbers, dates or flags."""
_UNBREAKABLE_SPACE = re.compile("[\u00a0\u2007\u202f]")
_FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)|#{4,}")


class BadCell(InputError):
    """The message names the file, the row, the column and the cause."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(f"{message}. {hint}")
        self.message, self.hint = message, hint


@dataclass(frozen=True)
class FileColumn:
    """`key` is the column's name in the `rows`, and `title` what messages call it."""

    rows: Sequence[InputRow]
    key: str
    title: str
    format: str = ""
    rounded: bool = False

    def error(self, row: InputRow, cause: str, hint: str) -> BadCell:
        return BadCell(f"{row.path}:{row.line}: in the column `{self.title}`, {cause}", hint)

    def labels(self) -> tuple[str, ...]:
        """The words of a `choice` that lists none."""
        first_rows = self._first_rows(self._items(row, Kind("text", optional=True)) for row in self.rows)
        if variant := self.variant(first_rows.items(), _caseless):
            raise variant
        for row in islice(first_rows.values(), MAX_LABELS, None):
            raise self.error(row, f"there are over {MAX_LABELS:,} labels", "Make the field `text`.")
        if not first_rows:
            raise self.error(self.rows[0], "every cell is empty", "List the labels: `choice(a, b)`.")
        return tuple(sorted(map(str, first_rows)))

    def variant(self, labels: Iterable[tuple[str, InputRow]], fold: Callable[[str], str]) -> BadCell | None:
        """The first label that is spelt otherwise than an earlier one, but folds to the same."""
        spelt: dict[str, tuple[str, InputRow]] = {}
        for label, row in labels:
            other, first = spelt.setdefault(fold(label), (label, row))
            if other != label:
                hint = "Spell them alike, or list the labels in `choice(…)`, which reads them in any case."
                return self.error(
                    row, f"{_quoted(label)} is nearly {_quoted(other)} of line {first.line}", hint
                )
        return None

    def cells(self, kind: Kind) -> list[Cell]:
        """A cell for each row. An id is given as the file writes it. Raises `BadCell`."""
        if is_nested(kind):
            return [self._nested(row, kind) for row in self.rows]
        items = [self._items(row, kind) for row in self.rows]
        values = self._values(kind.item or kind, self._first_rows(items))
        if kind.item:
            return [tuple(values[text] for text in texts) for texts in items]
        return [values[texts[0]] if texts else None for texts in items]

    def _nested(self, row: InputRow, kind: Kind) -> Cell:
        given = plain(declared_parts(kind, row.values.get(self.key)))
        if UNSTORABLE.search(json.dumps(given, ensure_ascii=False)):
            raise self.error(row, "some part is not text", "Remove the escaped character.")
        try:
            return read_cell(
                kind, [] if kind.item and given is None else given, self.title, rounded=self.rounded
            )
        except WrongCell as error:
            raise self.error(row, str(error), "Correct the cell or the field's type.") from None

    def _first_rows(self, items: Iterable[list[str]]) -> dict[str, InputRow]:
        """Each distinct text, which is then read only once, with the first row that has it."""
        found: dict[str, InputRow] = {}
        for row, texts in zip(self.rows, items, strict=True):
            for text in texts:
                found.setdefault(text, row)
        return found

    def _items(self, row: InputRow, kind: Kind) -> list[str]:
        """The texts in a cell: none if it is empty, and several only for a list."""
        given = row.values.get(self.key)
        if isinstance(given, UnsavedFormula):
            raise self.error(row, given.cause, f"{given.HINT}.")
        if kind.item and isinstance(given, str):
            given = _listed(given)
        parts = given if kind.item and isinstance(given, list) else [given]
        texts = [text for part in parts if (text := self._text(row, part, kind.item or kind))]
        if not texts and not kind.optional and not kind.item:
            raise self.error(row, "the cell is empty", "Fill it in, or give the field `optional = true`.")
        return texts

    def _text(self, row: InputRow, given: Any, kind: Kind) -> str:
        if given is None or isinstance(given, PlainNumber):
            return given or ""
        if isinstance(given, bool | float):
            given = str(given).lower()
        if not isinstance(given, str):
            raise self.error(
                row, "there are several values", "Give one, or make the field a `list(…)` or `record(…)`."
            )
        text = _tidied(given)
        if text.startswith('="') and text.endswith('"'):  # How exports keep Excel from dropping zeros.
            text = text[2:-1]
        if kind.optional and kind.name not in ("text", "choice", "row") and text.casefold() in _NO_VALUE:
            return ""
        if _FORMULA_ERROR.fullmatch(text):
            raise self.error(row, f"{_quoted(text)} is a spreadsheet's error", "Put the value there.")
        if UNSTORABLE.search(text):
            raise self.error(row, f"{_quoted(text)} is not text", "Remove the escaped character.")
        return text

    def _values(self, kind: Kind, texts: Mapping[str, InputRow]) -> Mapping[str, Scalar]:
        match kind.name:
            case "integer" | "decimal":
                return self._numbers(kind, texts)
            case "date" | "datetime":
                return self._dates(kind, texts)
            case "flag":
                return self._words(_FLAGS, texts)
            case "choice":
                return self._words({label: label for label in kind.members}, texts)
        return {text: str(text) for text in texts}

    def _words(self, meanings: Mapping[str, Scalar], texts: Mapping[str, InputRow]) -> dict[str, Scalar]:
        values = {}
        for text, row in texts.items():
            alike = [text] if text in meanings else [w for w in meanings if folded(w) == folded(text)]
            if len(alike) != 1:
                raise self.error(
                    row, f"{_quoted(text)} is not a value of this field", suggest(text, meanings)
                )
            values[text] = meanings[alike[0]]
        return values

    def _numbers(self, kind: Kind, texts: Mapping[str, InputRow]) -> dict[str, Scalar]:
        def read(text: str) -> Mapping[str, Decimal]:
            readings = number_readings(text)
            whole = {
                name: number for name, number in readings.items() if number == number.to_integral_value()
            }
            return whole if kind.name == "integer" and whole and not self.format else readings

        stated = number_format(self.format)
        numbers = self._settle(texts, read, stated, "a number", "Write digits, such as `1234.50`.")
        self._check_units(texts)
        return {text: self._number(kind, numbers[text], text, row) for text, row in texts.items()}

    def _check_units(self, texts: Mapping[str, InputRow]) -> None:
        first = ""
        for text, row in texts.items():
            _, _, unit = split_number(text) or (0, "", "")
            first = first or unit
            if unit == "%" and "%" not in self.format:
                hint = 'To read `15%` as 15, give the field `format = "%"`.'
                raise self.error(row, f"{_quoted(text)} could be a share of 1 or of 100", hint)
            if unit and unit != first:
                hint = "Convert the amounts, or put the currency in a column of its own."
                raise self.error(row, f"{_quoted(text)} is in {unit}, and earlier rows are in {first}", hint)

    def _number(self, kind: Kind, number: Decimal, text: str, row: InputRow) -> Scalar:
        low, high = kind.bounds or (-MAX_NUMBER, MAX_NUMBER)
        if not low <= number <= high:
            hint = "Correct the cell or the field's range. A long code is `text`."
            raise self.error(row, f"{_quoted(text)} is not in {low:,}..{high:,}", hint)
        # A binary fraction that was written out, such as 0.30000000000000004, is not a third place.
        number = round(number, 9)
        if kind.name == "integer":
            if number != int(number):
                raise self.error(row, f"{_quoted(text)} is not a whole number", "Make the field `decimal`.")
            return int(number)
        if number != cents(number) and not self.rounded:
            hint = "Decimals are exact to the cent. Give the field `rounded = true`, or use a finer unit."
            raise self.error(row, f"{_quoted(text)} has more than two decimal places", hint)
        return str(cents(number))

    def _dates(self, kind: Kind, texts: Mapping[str, InputRow]) -> dict[str, Scalar]:
        stated = date_format(self.format)

        def read(text: str) -> Mapping[str, datetime]:
            if stated and "%" in self.format:
                with suppress(ValueError, re.error):
                    return {stated: datetime.strptime(text, self.format)}
            return date_readings(text)

        hint = "Write it like `2024-05-15`. In a spreadsheet, format the column as dates."
        moments = self._settle(texts, read, stated, "a date", hint)
        values: dict[str, Scalar] = {}
        for text, moment in moments.items():
            first = next(iter(moments))
            if kind.name == "date":
                if moment.time() != time():
                    raise self.error(texts[text], f"{_quoted(text)} has a time", "Make the field `datetime`.")
                values[text] = str(moment.date())
            elif bool(moment.tzinfo) != bool(moments[first].tzinfo):
                cause = f"only one of {_quoted(text)} and {_quoted(first)} has a time zone"
                raise self.error(texts[text], cause, "Give every time its offset, or none.")
            elif moment.tzinfo and moment.year in (datetime.min.year, datetime.max.year):
                values[text] = str(in_utc(moment.replace(tzinfo=None)))  # "Never", which UTC could overflow.
            else:
                values[text] = str(in_utc(moment))
        return values

    def _settle(
        self,
        texts: Mapping[str, InputRow],
        read: Callable[[str], Mapping[str, T]],
        stated: str | None,
        what: str,
        hint: str,
    ) -> dict[str, T]:
        """The value of each text under the one convention that all of them fit, or under the `stated` one."""
        readings = {text: read(text) for text in texts}
        possible = [stated] if stated else None
        settled_by = f'`format = "{self.format}"`'
        for text, found in readings.items():
            if not found:
                raise self.error(texts[text], f"{_quoted(text)} is not {what}", hint)
            left = [convention for convention in possible or found if convention in found]
            if not left:
                cause = f"{_quoted(text)} is not written like {settled_by}"
                raise self.error(texts[text], cause, "Write the whole column in one way.")
            if left != possible:
                possible, settled_by = left, f"{_quoted(text)} of line {texts[text].line}"
        first, *others = possible or [""]
        for other in others:
            for text, found in readings.items():
                if found[first] != found[other]:
                    one, another = (_plain(found[convention]) for convention in (first, other))
                    hint = f'Say which: give the field `format = "{first}"` or `format = "{other}"`.'
                    raise AmbiguousCell(
                        self.error(texts[text], f"{_quoted(text)} can be {one} or {another}", hint),
                        (first, other),
                    )
        return {text: found[first] for text, found in readings.items()}


class AmbiguousCell(BadCell):
    """A column can be read under either of two `formats`."""

    def __init__(self, error: BadCell, formats: tuple[str, str]) -> None:
        super().__init__(error.message, error.hint)
        self.formats = formats


def number_format(written: str) -> str | None:
    """The convention that an example such as `1.234,56` shows: its last separator is the decimal mark."""
    marks = re.findall("[.,]", written)
    if not marks or re.fullmatch(r"[^.,]*[.,][\d#]{3}\D*", written):
        return None
    return POINT if marks[-1] == "." else COMMA


def date_format(written: str) -> str | None:
    """The convention that a pattern such as `DD.MM.YY`, `%d/%m/%Y` or `day first` shows."""
    by_letter = {convention[0]: convention for convention in DATE_FORMATS} | {"B": "MM/DD/YYYY"}
    return by_letter.get(written.lstrip("%-")[:1].upper())


def is_nested(kind: Kind) -> bool:
    return (kind.item or kind).name in ("record", "map")


def declared_parts(kind: Kind, given: Any) -> Any:
    """Nested data, or a cell with its JSON, without the keys that a kind lacks. Those match as columns do."""
    if isinstance(given, str) and (kind.item or is_nested(kind)):
        with suppress(ValueError, RecursionError):
            given = JSON.decode(given.strip() or "null")
    if isinstance(given, list) and kind.item:
        return [declared_parts(kind.item, item) for item in given]
    if isinstance(given, tuple) and kind.value:
        return tuple((key, declared_parts(kind.value, part)) for key, part in given)
    if isinstance(given, tuple) and kind.fields:
        parts = {column_key(key): part for key, part in given}
        return tuple((name, declared_parts(part, parts.get(column_key(name)))) for name, part in kind.fields)
    return _tidied(given) if type(given) is str else given


def _tidied(text: str) -> str:
    return _UNBREAKABLE_SPACE.sub(" ", unicodedata.normalize("NFC", text)).strip().strip("\u200b\ufeff")


def totals_row(rows: Sequence[InputRow], columns: Iterable[Sequence[Cell]]) -> str:
    """Names a row that sums up others, if one seems to. `columns` has the cells of those with numbers."""
    titles = [next(filter(None, row.values.values()), "") for row in rows]
    found = [
        n for n, title in enumerate(titles) if isinstance(title, str) and _TOTAL.fullmatch(title.strip())
    ]
    for *above, last in columns:
        amounts = [Decimal(str(cell)) for cell in above if cell]
        if len(amounts) > 2 and sum(amounts) == Decimal(str(last or 0)) != 0:
            found.append(len(above))
    return (
        f"{rows[0].path}:{rows[found[0]].line}: this row looks like a total of others, but is read as a case"
        if found
        else ""
    )


def _listed(text: str) -> list[Any]:
    """A list in one cell of text: JSON, or items between semicolons."""
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_int=PlainNumber, parse_float=PlainNumber)
    return text.split(";")


def folded(label: str) -> str:
    """What the spellings of one label have in common, with a full stop or in full-width letters too."""
    return _caseless(unicodedata.normalize("NFKC", label)).removesuffix(".")


def _caseless(label: str) -> str:
    return re.sub(r"[\s_]+", " ", label.casefold())


def _plain(value: object) -> str:
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value).removesuffix(" 00:00:00")


def _quoted(text: str) -> str:
    """A cell as a message shows it, with nothing that a terminal would act on."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:60])
    return f"`{shown}…`" if len(text) > 60 else f"`{shown}`"
