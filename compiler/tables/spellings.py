"""The ways in which a number or a date can be read from the text of a cell.

`1,234` and `03/04/2026` each have two readings. So each function here gives a value for every *convention*
under which the text makes sense, and `columns.py` picks the convention that suits the whole column.
"""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation

from dateutil import parser as dateutil

from .workbook import PlainNumber

POINT, COMMA = "1,234.56", "1.234,56"
NUMBER_FORMATS = (POINT, COMMA)
DATE_FORMATS = ("DD/MM/YYYY", "MM/DD/YYYY", "YYYY/MM/DD")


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
