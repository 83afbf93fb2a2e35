"""Rows in memory, in the form that the evaluator reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from random import Random
from typing import Any

from ..language import dates
from ..language.evaluate import EXACT, Evaluator, evaluator
from ..language.structures import RecordValue
from .schema import SELF, Cell, Kind, StoredRow, Table, TableField

_STORED_AS_THEY_ARE = frozenset({"integer", "flag", "text", "choice"})


class Schema:
    """Tables by name, with their terms ready to evaluate."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self.tables = {table.name: table for table in tables}
        self.fields = {name: {f.name: f for f in table.fields} for name, table in self.tables.items()}
        every = [(name, field) for name, table in self.tables.items() for field in table.fields]
        self.computed: dict[tuple[str, str], Evaluator] = {
            (name, field.name): evaluator(field.computed) for name, field in every if field.computed
        }
        self.says: dict[tuple[str, str], Evaluator] = {
            (name, field.name): evaluator(field.says) for name, field in every if field.says
        }


class Row:
    """A row of some `Rows`. `row[field]` is a value: a `Decimal`, another `Row`, a list and so on."""

    __slots__ = ("id", "rows")

    def __init__(self, rows: Rows, id: str) -> None:
        self.rows = rows
        self.id = id

    def __getitem__(self, name: str) -> Any:
        rows = self.rows
        record = rows.own.get(self.id) or rows.record(self.id)
        field = rows.schema.fields[record.table][name]
        if rows.reads is not None:
            rows.reads.append((self.id, name))
        if field.computed is None:
            if name not in record.cells and rows.schema.tables[record.table].given:
                return [] if field.kind.item else None
            if field.kind.name in _STORED_AS_THEY_ARE:
                return record.cells[name]
            return rows.value(field.kind, record.cells[name])
        compute = rows.schema.computed[record.table, name]
        if rows.shallow and field.shown:
            with rows.watching():
                value = compute({SELF: self})
        else:
            value = compute({SELF: self})
        return cents(value) if field.kind.name == "decimal" and value is not None else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and other.id == self.id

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
        return id in self.own or (self.base is not None and id in self.base)

    def record(self, id: str) -> StoredRow:
        if id in self.own or self.base is None:
            return self.own[id]
        return self.base.record(id)

    def ids(self, table: str) -> list[str]:
        """The ids of a table's rows, oldest first."""
        own = [id for id, record in self.own.items() if record.table == table]
        return own if self.base is None else list(dict.fromkeys([*self.base.ids(table), *own]))

    def all(self, table: str) -> list[Row]:
        return [Row(self, id) for id in self.ids(table)]

    def write(self, id: str, field: str, cell: Cell) -> None:
        record = self.record(id)
        self.own[id] = StoredRow(record.table, id, {**record.cells, field: cell})

    def value(self, kind: Kind, cell: Any) -> Any:
        """The value that a cell stands for."""
        name = kind.name
        if cell is None:
            return None
        if name == "row":
            return Row(self, cell)
        if name == "decimal":
            return Decimal(cell)
        if name in dates.PARSERS:
            return dates.PARSERS[name](cell)
        if name in ("record", "map"):
            return RecordValue(map_parts(kind, cell, self.value))
        if kind.item is None:
            return cell
        if kind.item.table:
            return [Row(self, id) for id in cell]
        return [self.value(kind.item, item) for item in cell]

    @contextmanager
    def watching(self, *, shallow: bool = False) -> Iterator[list[tuple[str, str]]]:
        """Collects the (id, field) of every value that is read inside the block.

        `shallow` leaves out what is read only to compute a field that is shown.
        """
        outer = self.reads, self.shallow
        self.reads, self.shallow = [], shallow
        try:
            yield self.reads
        finally:
            self.reads, self.shallow = outer


def row_id(prefix: str, stream: Random) -> str:
    """An id that says nothing of its row but the table."""
    return f"{prefix}{stream.randrange(1_000_000, 10_000_000)}"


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
