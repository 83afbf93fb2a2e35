"""Rows in memory, in the form that the evaluator reads, and their ids."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from random import Random
from typing import Any

from msgspec import Struct

from ..language import dates
from ..language.evaluate import EXACT, Evaluator, RecordValue, evaluator
from .schema import SELF, Cell, Kind, StoredRow, Table, TableField

_STORED_AS_THEY_ARE = frozenset({"integer", "flag", "text", "choice"})

MAX_ID_LENGTH = 60
_WORD = re.compile(r"[^\W_]+|\S")
_AROUND = " \t\n\"'`"


class _Reading(Struct, frozen=True):
    """How a field is read, if its cell is not its value. That is decided once, since reads are many."""

    compute: Callable[[Row], Any] | None = None
    """Gives the value of a field that has no cell, or may have none."""
    convert: Callable[[Rows, Any], Any] | None = None
    """Gives the value of a cell that is not `none`."""


class Schema:
    """Tables by name, with their terms ready to evaluate."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self.tables = {table.name: table for table in tables}
        self.fields = {name: {f.name: f for f in table.fields} for name, table in self.tables.items()}
        self.readings = {
            name: {field.name: _reading(table, field) for field in table.fields}
            for name, table in self.tables.items()
        }
        every = [(name, field) for name, table in self.tables.items() for field in table.fields]
        self.says: dict[tuple[str, str], Evaluator] = {
            (name, field.name): evaluator(field.says) for name, field in every if field.says
        }


def _reading(table: Table, field: TableField) -> _Reading | None:
    name, kind = field.name, field.kind
    if field.computed:
        return _Reading(compute=_computation(field, evaluator(field.computed)))
    if table.given:  # Its rows may lack any field.
        lacking = () if kind.item else None
        return _Reading(lambda row: row.rows.value(kind, row.rows.record(row.id).cells.get(name, lacking)))
    if kind.name in _STORED_AS_THEY_ARE:
        return None
    if kind.name == "row":
        return _Reading(convert=Row)
    if kind.name == "decimal":
        return _Reading(convert=lambda _, digits: Decimal(digits))
    if kind.target:
        return _Reading(convert=lambda rows, ids: [Row(rows, id) for id in ids])
    return _Reading(convert=lambda rows, cell: rows.value(kind, cell))


def _computation(field: TableField, evaluate: Evaluator) -> Callable[[Row], Any]:
    is_decimal = field.kind.name == "decimal"

    def compute(row: Row) -> Any:
        if row.rows.shallow and field.shown:
            with row.rows.watching():
                value = evaluate({SELF: row})
        else:
            value = evaluate({SELF: row})
        return cents(value) if is_decimal and value is not None else value

    return compute


class Row(Struct, eq=False, gc=False):
    """A row of some `Rows`. `row[field]` is a value: a `Decimal`, another `Row`, a list and so on.

    One is made for each reference that is followed, and a `Struct` is the quickest object to make.
    """

    rows: Rows
    id: str

    def __getitem__(self, name: str) -> Any:
        rows = self.rows
        record = rows.own.get(self.id) or rows.record(self.id)
        reading = rows.schema.readings[record.table][name]
        if rows.reads is not None:
            rows.reads.append((self.id, name))
        if reading is None:
            return record.cells[name]
        if reading.compute:
            return reading.compute(self)
        cell = record.cells[name]
        return cell if reading.convert is None or cell is None else reading.convert(rows, cell)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and other.id == self.id

    def __ne__(self, other: object) -> bool:  # A `Struct` does not derive it from `__eq__`.
        return not (isinstance(other, Row) and other.id == self.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        return self.id

    @property
    def table(self) -> Table:
        return self.rows.schema.tables[self.rows.record(self.id).table]

    def cell(self, field: TableField) -> Cell:
        """A field's value in stored form, whether it is stored or computed."""
        return stored(field.kind, self[field.name])

    def phrases(self) -> dict[str, str]:
        """What each field with `says` says of this row, by field."""
        table, says = self.table, self.rows.schema.says
        return {f.name: says[table.name, f.name]({SELF: self}) for f in table.fields if f.says}


class Rows:
    """Some rows, laid over a `base` that they never change. So a copy costs only what is written to it."""

    def __init__(self, schema: Schema, records: Iterable[StoredRow] = (), base: Rows | None = None) -> None:
        self.schema = schema
        self.base = base
        self.own = {record.id: record for record in records}
        self.reads: list[tuple[str, str]] | None = None
        self.shallow = False

    def over(self, records: Iterable[StoredRow] = ()) -> Rows:
        """A copy of these rows, with some more."""
        return Rows(self.schema, records, self)

    def __contains__(self, id: str) -> bool:
        rows = self
        while id not in rows.own and rows.base is not None:
            rows = rows.base
        return id in rows.own

    def record(self, id: str) -> StoredRow:
        rows = self
        while id not in rows.own and rows.base is not None:
            rows = rows.base
        return rows.own[id]

    def ids(self, table: str) -> list[str]:
        """The ids of a table's rows, oldest first."""
        own = [id for id, record in self.own.items() if record.table == table]
        return own if self.base is None else list(dict.fromkeys([*self.base.ids(table), *own]))

    def all(self, table: str) -> list[Row]:
        return [Row(self, id) for id in self.ids(table)]

    def write(self, id: str, field: str, cell: Cell) -> None:
        record = self.own.get(id) or self.record(id)
        cells = record.cells.copy()
        cells[field] = cell
        self.own[id] = StoredRow(record.table, id, cells)

    def value(self, kind: Kind, cell: Any) -> Any:
        """The value that a cell stands for."""
        name = kind.name
        if cell is None:
            return None
        if name == "row":
            return Row(self, cell)
        if name in _STORED_AS_THEY_ARE:
            return cell
        if name == "decimal":
            return Decimal(cell)
        if kind.item and kind.item.table:
            return [Row(self, id) for id in cell]
        if kind.item:
            return [self.value(kind.item, item) for item in cell]
        if name in dates.PARSERS:
            return dates.PARSERS[name](cell)
        return RecordValue(map_parts(kind, cell, self.value))

    def watching(self, *, shallow: bool = False) -> _Watch:
        """A context that collects the (id, field) of every value that is read inside it.

        `shallow` leaves out what is read only to compute a field that is shown.
        """
        return _Watch(self, shallow, self.reads, self.shallow)


class _Watch(Struct):
    rows: Rows
    shallow: bool
    outer_reads: list[tuple[str, str]] | None
    outer_shallow: bool

    def __enter__(self) -> list[tuple[str, str]]:
        self.rows.reads, self.rows.shallow = [], self.shallow
        return self.rows.reads

    def __exit__(self, *_: object) -> None:
        self.rows.reads, self.rows.shallow = self.outer_reads, self.outer_shallow


def row_id(prefix: str, stream: Random) -> str:
    """An id that says nothing of its row but the table."""
    return f"{prefix}{1_000_000 + stream.randrange(9_000_000)}"


def cents(number: int | Decimal) -> Decimal:
    """A number with two places, halves rounded up."""
    return EXACT.operators["round"](number, 2) + 0  # Adding 0 turns -0.00 into 0.00.


def map_parts(kind: Kind, whole: Mapping[str, Any], convert: Callable[[Kind, Any], Any]) -> dict[str, Any]:
    """A record or a map with each part converted. What its kind does not declare stays as it is."""
    converted = dict(whole)
    for key, part in whole.items():
        if declared := kind.part(key):
            converted[key] = convert(declared, part)
    return converted


def stored(kind: Kind, value: Any) -> Any:
    """The cell that stands for a value."""
    if value is None:
        return None
    match kind.name:
        case "date" | "datetime":
            return str(value)
        case "decimal":
            return str(cents(value))
        case "row":
            return value.id
        case "record" | "map":
            return map_parts(kind, value, stored)
        case "list" if kind.item:
            return tuple(stored(kind.item, item) for item in value)
    return value


class OwnIds:
    """Finds in text the ids of tables with a `field id`. Unlike sampled ids, they have no form to go by."""

    def __init__(self, tables: Iterable[Table], rows: Iterable[StoredRow]) -> None:
        self.tables = {table.name for table in tables if table.own_ids}
        self._table_of = {row.id: row.table for row in rows if row.table in self.tables}
        self._by_case: dict[str, str | None] = {}
        for id in self._table_of:
            self._by_case[id.casefold()] = None if id.casefold() in self._by_case else id

    def within(self, text: str) -> list[str]:
        """The ids that stand in a text as whole words. Where two overlap, the first and longest counts."""
        words = list(_WORD.finditer(text)) if self._table_of else []
        found, reached = [], 0
        for position, word in enumerate(words):
            if word.start() < reached:
                continue
            for last in reversed(words[position : position + MAX_ID_LENGTH]):
                if text[word.start() : last.end()] in self._table_of:
                    found.append(text[word.start() : last.end()])
                    reached = last.end()
                    break
        return list(dict.fromkeys(found))

    def meant_by(self, text: str, table: str = "") -> list[str]:
        """The id that a text is, in any case, or else those that it lists among other words."""
        bare = text.strip(_AROUND)
        whole = bare if bare in self._table_of else self._by_case.get(bare.casefold())
        if whole:
            return [whole]
        # Only spaces set an id apart here: `17-2` may be a mistyped id, and must not be taken for `17`.
        words = (word.strip(_AROUND + ".,;:()[]") for word in text.split())
        found = (word for word in words if word in self._table_of and table in ("", self._table_of[word]))
        return list(dict.fromkeys(found))
