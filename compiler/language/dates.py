"""Dates and times as values. Cells and terms store them as ISO 8601 text.

A time has no zone. One that is written with an offset is converted to UTC.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from . import ir, syntax
from .diagnostics import spec_error
from .types import DATE, DATETIME

TYPES = {"date": DATE, "datetime": DATETIME}
EXAMPLES = {"date": "2024-05-15", "datetime": "2024-05-15 14:30"}

_YEAR = r"(?:19|20)\d\d"
_UNQUOTED = re.compile(rf"({_YEAR})([-/])(\d\d?)\2(\d\d?)|\d\d?([-/])\d\d?\5{_YEAR}")


def parse_datetime(text: str) -> datetime:
    """The time that some ISO 8601 text stands for, to the second. Raises `ValueError`."""
    return in_utc(datetime.fromisoformat(text))


def in_utc(moment: datetime) -> datetime:
    if moment.tzinfo:
        moment = moment.astimezone(UTC)
    return moment.replace(tzinfo=None, microsecond=0)


PARSERS = {"date": date.fromisoformat, "datetime": parse_datetime}


def _elapsed(start: date, end: date, unit: timedelta) -> Decimal:
    """A date counts as the midnight at which it begins."""
    first, last = (d if isinstance(d, datetime) else datetime.combine(d, time()) for d in (start, end))
    return Decimal(int((last - first).total_seconds())) / int(unit.total_seconds())


def days(start: date, end: date) -> int | Decimal:
    """Whole between two dates, and with a fraction where either has a time."""
    elapsed = _elapsed(start, end, timedelta(days=1))
    has_time = isinstance(start, datetime) or isinstance(end, datetime)
    return elapsed if has_time else int(elapsed)


def hours(start: date, end: date) -> Decimal:
    return _elapsed(start, end, timedelta(hours=1))


def term_of(value: date) -> ir.Term:
    """The term that stands for a date or a time."""
    return ir.Apply("datetime" if isinstance(value, datetime) else "date", (ir.Const(str(value)),))


def read(kind: str, text: str) -> date | None:
    """The `date` or the `datetime`, whichever `kind` names, that some ISO 8601 text stands for, if any."""
    try:
        return PARSERS[kind](text)
    except (ValueError, OverflowError):
        return None


def read_literal(kind: str, node: syntax.Expr) -> date:
    """The text in `date("…")` or `datetime("…")`."""
    match node:
        case syntax.String(parts=[str(text)]) if value := read(kind, text):
            return value
    hint = f'Write it in quotes, year first: `"{EXAMPLES[kind]}"`.'
    raise spec_error("bad-date", node.span, f"`{node.span.text[:60]}` is not {TYPES[kind]}", hint)


def refuse_unquoted(node: syntax.Binary) -> None:
    """As arithmetic, `2024-05-15` would quietly be 2004."""
    found = _UNQUOTED.fullmatch(node.span.text)
    if found is None:
        return
    year, _, month, day, _ = found.groups()
    example = f"{year}-{month:0>2}-{day:0>2}" if year else EXAMPLES["date"]
    hint = f'Write a date as `date("{example}")`. For arithmetic, put spaces around the operators.'
    raise spec_error("bad-date", node.span, f"`{node.span.text}` would be read as arithmetic", hint)
