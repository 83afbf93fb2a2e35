"""Reading what a model wrote for an argument or an answer, as a cell of the kind that is wanted."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import time
from decimal import Decimal
from typing import Any

from ....compiler.errors import suggest
from ....compiler.language import dates
from ....compiler.tables.rows import OwnIds, cents, map_parts
from ....compiler.tables.schema import Cell, Kind, Table
from ....eventlog.encoding import encode, made_safe
from ...replies.literals import literal
from ...replies.numbers import Unclear, bounded, read_number

_ID_DIGITS = re.compile(r"\d{7}(?!\d)")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_HEDGE = re.compile(
    r"(?i)\b(?:not|never|neither|except|than|(?:at|or) (?:least|most|more|less|fewer))\b|n['’]t\b|≠|!="
    r"|(?:\b(?:over|under|above|below|up to|half of|twice)|(?<![-=\w])[<>≤≥])\W{0,4}\d|\d\+(?!\d)"
)
"""What denies a value, or makes a bound of it."""
_MINUS = re.compile(r"(?i)\b(?:minus|negative)[\s*_]+(?=\W?\s?\d)|(?<![\w%])[‐‑‒–—](?=[^\w\s]?\d)")
_MAY_BE_MINUS = re.compile(r"[\s*]*+(?:[-‐‑‒–—−]\s|\([^a-z)]*\)\W*$|[^a-z]*\d[-−]$)")
"""A dash that may be a bullet, and the accountants' (40) and 40-."""
_MARKS = " \n*_`\"'“”‘’«».!"


class InvalidArgument(Exception):
    """A value cannot be used. The message is for the agent, and follows the name of what held it."""


class CellReader:
    """Accepts many ways to write a value, but never guesses which value is meant. It sees no cells.

    To be `literal` is the former rule `literal_cells`.
    """

    def __init__(self, tables: Iterable[Table], own_ids: OwnIds | None = None, literal: bool = False) -> None:
        self._literal = literal
        self._own_ids = own_ids or OwnIds((), ())
        self._prefixes = {table.name: table.prefix for table in tables}
        self._by_stem = {_folded(prefix): prefix for prefix in self._prefixes.values()}

    def read(self, kind: Kind, given: Any) -> Cell:
        """The cell for a value from a tool call. Raises `InvalidArgument`."""
        if given is None and kind.optional:
            return None
        if kind.item:
            return tuple(self._item(kind.item, item) for item in self._items(kind.item, given))
        if isinstance(given, list) and len(given) == 1:
            given = given[0]
        return self._item(kind, given)

    def unmarked(self, cell: Cell) -> Cell:
        """A text, or each of a list, without the quotes or Markdown around it."""
        if isinstance(cell, tuple):
            return tuple(map(self.unmarked, cell))
        return cell.strip(_MARKS) if isinstance(cell, str) and not self._literal else cell

    def _item(self, kind: Kind, given: Any) -> Cell:
        return self._record(kind, given) if kind.name in ("record", "map") else self._scalar(kind, given)

    def _record(self, kind: Kind, given: Any) -> dict[str, Cell]:
        if isinstance(given, str):
            with suppress(ValueError):
                given = made_safe(literal(given))
        if not isinstance(given, dict):
            raise InvalidArgument(f"must hold JSON objects, not {shown(given)}.")
        parts = dict(kind.fields) if kind.value is None else dict.fromkeys(given, kind.value)
        for name in given:
            if name not in parts:
                raise InvalidArgument(f"has no field {shown(name)}. {suggest(name[:60], parts)}")
        record = {}
        for name, part in parts.items():
            if given.get(name) is None and not part.optional:
                raise InvalidArgument(f"lacks {shown(name)} in {shown(given)}.")
            try:
                record[name] = self.read(part, given.get(name))
            except InvalidArgument as problem:
                raise InvalidArgument(f"has a field {shown(name)} that {problem}") from None
        return record

    def ids(self, text: str, table: str = "") -> list[str]:
        """The ids in a text, in any case and punctuation. Bare digits are taken to be from `table`."""
        found = self._own_ids.meant_by(text, table)
        if found or table in self._own_ids.tables:
            return found
        for digits in _ID_DIGITS.finditer(text):
            before = text[max(0, digits.start() - 40) : digits.start()]
            prefix = self._prefix(before, self._prefixes.get(table, ""))
            if prefix is not None:
                found.append(prefix + digits[0])
        return list(dict.fromkeys(found))

    def _prefix(self, before: str, usual: str) -> str | None:
        """The prefix that some text ends with, or else the usual one. None inside a longer number."""
        exact = [prefix for prefix in self._prefixes.values() if prefix and before.endswith(prefix)]
        if exact:
            return max(exact, key=len)
        if before[-1:].isdigit():
            return None
        word = (re.findall(r"[^\W_]+", before) or [""])[-1].casefold()
        return usual if word in ("", _folded(usual)) else self._by_stem.get(word, usual)

    def _items(self, item: Kind, given: Any) -> list[Any]:
        """The items of a list that came as a list, as JSON in a string, or as prose."""
        if isinstance(given, str) and given.lstrip().startswith(("[", "{") if item.fields else "["):
            with suppress(ValueError):
                given = made_safe(literal(given))
        if not isinstance(given, str):
            return given if isinstance(given, list) else [given]
        if _folded(given) in ("", "none") and "none" not in item.members:
            return []
        if item.table and item.table not in self._own_ids.tables and _ID_DIGITS.search(given):
            # Split after each id but the last, whatever separates them.
            return re.split(r"(?s)(?<=\d{7})(?!\d)(?=.*\d{7})", given)
        separators = r";|,(?!\d)|\n"  # A comma before a digit is part of a number.
        if item.table in self._own_ids.tables:
            separators = r"[;,\n]"
        if item.name != "text":
            separators += r"|\band\b"  # In free text, "and" may be part of an item.
        return re.split(separators, given.strip().strip("[]"))

    def _scalar(self, kind: Kind, given: Any) -> bool | int | str:
        if given is None or isinstance(given, list | dict):
            raise InvalidArgument(f"must be a single value, not {shown(given)}.")
        text = (given if isinstance(given, str) else encode(given).decode()).strip()
        match kind.name:
            case "integer" | "decimal":
                return self._number(kind, given)
            case "flag":
                if _folded(text) not in _FLAGS:
                    raise InvalidArgument(f"must be true or false, not {shown(given)}.")
                return _FLAGS[_folded(text)]
            case "choice":
                return _member(kind, text)
            case "date" | "datetime":
                return _date(kind.name, str(self.unmarked(text)))
            case "row":
                ids = self.ids(text, kind.table)
                if len(ids) > 1:
                    raise InvalidArgument(f"takes one id, and {shown(given)} holds {len(ids)}.")
                if ids and not self._literal and _HEDGE.search(text.replace(ids[0], "")):
                    raise InvalidArgument(f"takes just an id, not {shown(given)}.")
                return ids[0] if ids else text[:60]
        return text

    def _number(self, kind: Kind, given: str | float) -> int | str:
        try:
            is_number = isinstance(given, int | float) and not isinstance(given, bool)
            value = bounded(Decimal(str(given))) if is_number else read_number(self._plain(str(given)))
        except Unclear as why:
            example = "1234" if kind.name == "integer" else "1234.50"
            raise InvalidArgument(
                f"is {shown(given)}, which {why}. Write one number, like {example}."
            ) from None
        if kind.name == "integer" and value != int(value):
            raise InvalidArgument(f"must be a whole number, not {shown(given)}.")
        return int(value) if kind.name == "integer" else str(cents(value))

    def _plain(self, text: str) -> str:
        """The text of a number without ids, and with a hyphen for its sign."""
        for prefix in filter(None, self._prefixes.values()):
            text = re.sub(rf"{re.escape(prefix)}\d{{7}}", " ", text)
        if self._literal:
            return text
        if _HEDGE.search(text):
            raise Unclear("denies a number, or only bounds it")
        if _MAY_BE_MINUS.match(text):
            raise Unclear("may or may not be negative")
        return _MINUS.sub("-", text)


def check_bounds(kind: Kind, cell: Cell) -> None:
    """Check a number, or a list's length and its items, against the declared range."""
    if cell is None:
        return
    if isinstance(cell, dict):
        map_parts(kind, cell, check_bounds)
    if kind.item and isinstance(cell, tuple):
        for item in cell:
            check_bounds(kind.item, item)
    if kind.bounds and kind.name in ("integer", "decimal", "list"):
        low, high = kind.bounds
        size = Decimal(len(cell) if isinstance(cell, tuple) else str(cell))
        if not low <= size <= high:
            wanted = f"have {low:f} to {high:f} items" if kind.item else f"be from {low:f} to {high:f}"
            raise InvalidArgument(f"must {wanted}, not {size:f}.")


def shown(given: Any) -> str:
    """A value as a message quotes it."""
    text = encode(given).decode()
    return text if len(text) <= 60 else text[:60] + "..."


def _date(kind: str, text: str) -> str:
    try:
        moment = dates.parse_datetime(text.strip("\"'`. "))
    except (ValueError, OverflowError):
        raise InvalidArgument(f"must be written like {dates.EXAMPLES[kind]}, not {shown(text)}.") from None
    if kind == "date" and moment.time() != time():
        raise InvalidArgument(f"must be a date with no time, not {shown(text)}.")
    return str(moment.date() if kind == "date" else moment)


def _member(kind: Kind, text: str) -> str:
    if text in kind.members:
        return text
    alike = [member for member in kind.members if _folded(member) == _folded(text)]
    if len(alike) != 1:
        raise InvalidArgument(f"cannot be {shown(text)}. {suggest(text[:60], kind.members)}")
    return alike[0]


def _folded(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
