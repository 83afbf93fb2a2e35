"""Reading JSON data as cells, exactly: nothing is guessed, and what a kind does not declare is kept."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from ..language import dates
from .field_types import MAX_NUMBER
from .rows import cents
from .schema import Cell, Kind, StoredRow, Table

_WANTED = {
    "integer": "a whole number",
    "decimal": "a number",
    "flag": "true or false",
    "text": "text",
    "row": "an id, as text",
    "list": "a list",
    "record": "an object",
    "map": "an object",
    **{name: f"written like {example}" for name, example in dates.EXAMPLES.items()},
}


class WrongCell(ValueError):
    """Some JSON does not fit its kind. The message names the part."""


def read_cell(kind: Kind, given: Any, name: str, *, rounded: bool = False) -> Cell:
    """The cell for a value, which messages call `name`. A number may come as its digits.

    A decimal with a third place is an error, unless it may be `rounded`.
    """
    match kind.name, given:
        case _, None if kind.optional:
            return None
        case "flag", bool():
            return given
        case "text" | "row", str():
            return str(given)
        case "choice", str() if given in kind.members:
            return str(given)
        case "integer" | "decimal", int() | float() | str() if (number := _number(given)) is not None:
            if kind.name == "decimal":
                # A binary fraction that was written out, such as 0.30000000000000004, is not a third place.
                if not rounded and round(number, 9) != cents(number):
                    hint = "Round it, or use a finer unit"
                    raise WrongCell(f"`{name}` is {number}, which has more than two decimal places. {hint}")
                return str(cents(number))
            if number == int(number):
                return int(number)
        case "date" | "datetime", str() if moment := dates.read(kind.name, given):
            return str(moment)
        case "list", list() | tuple() if kind.item:
            return tuple(
                read_cell(kind.item, item, f"{name}[{n}]", rounded=rounded) for n, item in enumerate(given)
            )
        case "record" | "map", dict():
            parts = dict.fromkeys(given, kind.value) if kind.value else dict(kind.fields)
            return _read_parts(parts, given, f"{name}.", rounded)
    wanted = _WANTED.get(kind.name, f"one of {', '.join(kind.members)}")
    raise WrongCell(f"`{name}` must be {wanted}, not {json.dumps(given, ensure_ascii=False)[:60]}")


def read_arguments(parameters: Mapping[str, Kind], given: Mapping[str, Any]) -> dict[str, Cell]:
    """A call's arguments, in the order of the parameters. Decimals are rounded, as an agent's are."""
    for name in given:
        if name not in parameters:
            raise WrongCell(f"there is no argument `{name[:60]}`")
    cells = _read_parts(parameters, given, "", rounded=True)
    return {name: cells.get(name) for name in parameters}


def read_row(table: Table, given: Mapping[str, Any], *, rounded: bool = False) -> StoredRow:
    """A row of a table that has a `key`. A list that it lacks is empty."""
    stored = [field for field in table.fields if not field.computed]
    fixed = {
        field.name: field.fixed for field in stored if field.fixed is not None and field.name not in given
    }
    kinds = {f.name: f.kind for f in stored if f.name in given or not (f.kind.item or f.name in fixed)}
    cells = _read_parts(kinds, given, "", rounded) | fixed
    return StoredRow(table.name, str(cells[table.key]), cells)


def references(kind: Kind, cell: Any) -> Iterator[tuple[str, str]]:
    """The table and the id of each row that a cell refers to, however deep."""
    if cell is None:
        return
    if kind.name == "row":
        yield kind.table, cell
    elif kind.item:
        for item in cell:
            yield from references(kind.item, item)
    elif isinstance(cell, dict):
        for key, part in cell.items():
            if declared := kind.part(key):
                yield from references(declared, part)


def _read_parts(
    kinds: Mapping[str, Kind], given: Mapping[str, Any], prefix: str, rounded: bool
) -> dict[str, Cell]:
    cells = dict(given)
    for name, kind in kinds.items():
        if name in given:
            cells[name] = read_cell(kind, given[name], prefix + name, rounded=rounded)
        elif not kind.optional:
            raise WrongCell(f"`{prefix}{name}` is missing")
    return cells


def _number(given: float | str) -> Decimal | None:
    try:
        number = Decimal(str(given))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.copy_abs() <= MAX_NUMBER else None
