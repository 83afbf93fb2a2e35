"""Tables with `rows = file("…")`.

The file is read before the table's fields are typed, since a `choice` may take its labels from it. Its cells
are read last, by `link_files`, when every table is known and rows can refer to those of other files.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from random import Random
from typing import Annotated

from msgspec.structs import replace

from ..errors import InputError, suggest
from ..language import attributes, syntax
from ..language.attributes import Attributes, Flag, Text
from ..language.descriptions import Takes
from ..language.diagnostics import Report, Span, spec_error
from . import field_types
from .catalog import Children, Dates, Digits, Domain, FileRows, TablePlan
from .columns import (
    BadCell,
    FileColumn,
    date_format,
    declared_parts,
    folded,
    is_nested,
    number_format,
    totals_row,
)
from .extract import keep, read_file
from .field_types import Declared
from .json_cells import references
from .rows import MAX_ID_LENGTH, row_id
from .schema import Cell, Kind, StoredRow, TableField
from .tabular import InputRow, InputTable, MissingColumn, column_key

_HOW_TO_NAME = 'A field with no value after `=` reads the column of its name, or its `{ column = "…" }`.'


class ColumnAttributes(Attributes):
    """The attributes of a field that only one from a file can have."""

    column: Annotated[Text, Takes("text", is_column=True)] = ""
    """In a table from a file, the column to read, where it is not the field's name."""
    format: Text = ""
    """How a file's cells are written: the order of a date's parts (`"DD/MM/YYYY"`), a `strptime` pattern, or
    the decimal mark (`"1.234,56"`). `"%"` reads `15%` as 15."""
    rounded: Flag = False
    """Rounds a file's decimals to two places. Without it, a third place is an error."""


def read_rows(path: str, table: InputTable) -> list[InputRow]:
    """All of a file's rows. Raises `InputError` if there are none, or too many."""
    rows = list(table.rows)
    if not rows:
        raise InputError(f"{path}: has no rows.")
    return rows


class TableFile:
    """The file of one table. If it cannot be read, that is reported, and it has no `rows`."""

    def __init__(
        self,
        file: syntax.File,
        fields: Mapping[str, syntax.Declaration],
        given: Mapping[str, ColumnAttributes],
        prefix: str,
        report: Report,
    ) -> None:
        self.path, self.prefix, self.has_ids = file.path, prefix, "id" in fields
        self._file, self._fields, self._given = file, fields, given
        self.rows: list[InputRow] = []
        self._keys: list[str] = []
        read = [name for name, f in fields.items() if not f.value and not field_types.is_call(f.type, "many")]
        try:
            table = read_file(file, [given[n].column or n for n in read])
            if report.focus:  # An editor waits for the fields' types, which the first rows give.
                table = InputTable(islice(table.rows, 1000), table.header)
            self.rows = read_rows(file.path, table)
        except InputError as error:
            hint = _HOW_TO_NAME if isinstance(error, MissingColumn) else "Repair the file."
            report.error("bad-data", file.span, str(error), hint)
            return
        keep(file, self.rows)
        named = (key for row in self.rows for key in row.values)
        self._keys = list(dict.fromkeys([*named, *(name.casefold() for name in table.header)]))

    def read_type(self, field: syntax.Declaration, tables: Collection[str]) -> Declared | None:
        """The type of a field that has no value after `=`. None if that needs a file which cannot be read."""
        match field.type:
            case syntax.Name(id="choice") if "choice" not in tables:
                if not self.rows:
                    return None
                with self.reading(field.label.id) as column:
                    return Declared(Kind("choice", column.labels()), None)
            case syntax.Call(function=syntax.Name(id="many"), written=[syntax.Expr() as child]):
                table = attributes.one_of(child, tables, "a table")
                return Declared(Kind("list", item=Kind("row", table=table)), Children(table, 0, 0))
        assert field.type is not None
        kind, item = field_types.read_type(field.type, tables).kind, field.type
        while isinstance(item, syntax.Call) and item.function.id in ("optional", "list"):
            item = item.arguments[0]
        return Declared(kind, field_types.read_type(item, tables).domain)  # which each item is held to

    @contextmanager
    def reading(self, field: str, kind: Kind | None = None) -> Iterator[FileColumn]:
        """The column of a field. An error in one of its cells is located at the field."""
        given = self._given.get(field, ColumnAttributes())
        title, span = given.column or field, self.span(field)
        alike = [key for key in self._keys if column_key(key) == column_key(title)]
        if title.casefold() in alike:
            alike = [title.casefold()]
        if len(alike) != 1:
            message = f"{self.path}: has {'several columns like' if alike else 'no column'} `{title}`"
            hint = f"{_HOW_TO_NAME} {suggest(title, alike or self._keys)}"
            raise spec_error("bad-data", span, message, hint)
        key, kept = alike[0], self.rows
        readers = [
            name for name in self._fields if column_key(self._given[name].column or name) == column_key(key)
        ]
        if kind and is_nested(kind) and readers == [field]:
            kept = [InputRow(r.path, r.line, {key: declared_parts(kind, r.values.get(key))}) for r in kept]
        keep(self._file, kept, key)
        try:
            yield FileColumn(self.rows, key, title, given.format, given.rounded)
        except BadCell as error:
            raise spec_error("bad-data", span, error.message, error.hint) from None

    def span(self, field: str) -> Span:
        return self._fields[field].label.span if field in self._fields else self._file.span

    def is_read(self, field: TableField) -> bool:
        """Whether a field has a column. One that refers back to a parent does, declared or not."""
        has_value = field.name in self._fields and self._fields[field.name].value
        return not field.many and not has_value


def link_files(files: Mapping[str, TableFile], plans: Mapping[str, TablePlan], report: Report) -> None:
    """Give the plans of these tables their rows. The first bad cell of each column goes to the report."""
    before = len(report)
    owners: dict[str, str] = {}
    for name, file in files.items():
        with report.gathering():
            _check_relatives(plans[name], files)
            _add_rows(plans[name], file, owners)
    if len(report) > before:
        return
    for name, file in files.items():
        for field in filter(file.is_read, plans[name].table.fields):
            with report.gathering(), file.reading(field.name, field.kind) as column:
                _fill(plans[name], field, column, files, owners)
        plans[name].domains.clear()
    if len(report) == before:
        for name, file in files.items():
            _list_children(plans[name], plans)
            _warn_of_oddities(plans[name], file, report)


def _warn_of_oddities(plan: TablePlan, file: TableFile, report: Report) -> None:
    """What is read without an error, but would be scored otherwise than its author thinks."""
    assert plan.file is not None
    numbers = []
    for field in filter(file.is_read, plan.table.fields):
        cells = [record.cells[field.name] for record in plan.file.records]
        if field.kind.name in ("integer", "decimal"):
            numbers.append(cells)
        elif field.kind.name in ("text", "choice"):
            with file.reading(field.name) as column:
                labels = ((str(c), row) for c, row in zip(cells, file.rows, strict=True) if c)
                if variant := column.variant(labels, folded):
                    message = f"{variant.message}, but `==` tells them apart"
                    report.warn("case-variants", file.span(field.name), message, variant.hint)
    if total := totals_row(file.rows, numbers):
        report.warn("totals-row", file.span(""), total, "If it is one, remove it from the file.")


def _check_relatives(plan: TablePlan, files: Mapping[str, TableFile]) -> None:
    for field in plan.table.fields:
        other = field.kind.target
        if other and not field.computed:
            needs_ids = plan.table.name if field.many else other
            if other not in files or not files[needs_ids].has_ids:
                message = f"the file of `{plan.table.name}` cannot be tied to `{other}`"
                hint = f'Both need `rows = file("…")`, and `{needs_ids}` needs a `field id`.'
                raise spec_error("wrong-type", plan.spans[field.name], message, hint)


def _add_rows(plan: TablePlan, file: TableFile, owners: dict[str, str]) -> None:
    """Rows with their ids and fixed values. `owners` has the table of each id so far."""
    table = plan.table = replace(plan.table, own_ids=file.has_ids)
    ids = _own_ids(file, table.name, owners) if file.has_ids else _new_ids(plan, len(file.rows), owners)
    initial = table.initial_cells() | {field.name: () for field in table.fields if field.many}
    records = [StoredRow(table.name, id, dict(initial)) for id in ids]
    plan.file = FileRows(file.path, records, [row.line for row in file.rows])
    plan.rows = len(records)


def _new_ids(plan: TablePlan, count: int, owners: dict[str, str]) -> Iterator[str]:
    stream = Random(plan.table.name)  # The same in every episode, as the rows are.
    for _ in range(count):
        id = row_id(plan.table.prefix, stream)
        while id in owners:
            id = row_id(plan.table.prefix, stream)
        owners[id] = plan.table.name
        yield id


def _own_ids(file: TableFile, table: str, owners: dict[str, str]) -> list[str]:
    with file.reading("id") as column:
        ids = [f"{file.prefix}{cell}" for cell in column.cells(Kind("text"))]
        for id, row in zip(ids, file.rows, strict=True):
            if len(id) > MAX_ID_LENGTH or not id.isprintable():
                cause = f"an id must be up to {MAX_ID_LENGTH} printable characters"
                raise column.error(row, cause, "Use another column, or remove `field id`.")
            if re.fullmatch(r"\d[.,]\d+E\+\d+", id):
                hint = "Export the column as text, so that it keeps all its digits."
                raise column.error(row, f"`{id}` was shortened by a spreadsheet", hint)
            if owners.get(id) == table:
                cause = f"`{id}` is the id of line {file.rows[ids.index(id)].line} too"
                raise column.error(row, cause, "Remove one of the rows, or remove `field id`.")
            if id in owners:
                hint = f'Tell them apart: give `{table}` a `prefix = "{table[:1].upper()}-"`.'
                raise column.error(row, f"`{id}` is also the id of a `{owners[id]}`", hint)
            owners[id] = table
    return ids


def _fill(
    plan: TablePlan,
    field: TableField,
    column: FileColumn,
    files: Mapping[str, TableFile],
    owners: Mapping[str, str],
) -> None:
    assert plan.file is not None
    _check_format(field, column.format, plan.spans[field.name])
    domain, target = plan.domains.get(field.name), field.kind.target
    first_lines: dict[str, int] = {}

    def checked(row: InputRow, written: Cell) -> Cell:
        if not target:
            for table, id in references(field.kind.item or field.kind, written):
                if owners.get(id) != table:
                    raise column.error(row, f"no `{table}` has the id {id!r}", "Add it to that table's file.")
            return _in_domain(written, domain, column, row)
        id = f"{files[target].prefix}{written}"
        if owners.get(id) != target:
            raise column.error(
                row, f"no `{target}` has the id {written!r}", f"Add it to {files[target].path}."
            )
        return id

    for record, row, cell in zip(plan.file.records, column.rows, column.cells(field.kind), strict=True):
        if isinstance(cell, tuple):
            _check_length(len(cell), field.kind, column, row)
            cell = tuple(checked(row, item) for item in cell)
        elif cell is not None:
            cell = checked(row, cell)
        if field.name in plan.unique and cell is not None:
            if str(cell) in first_lines:
                raise column.error(
                    row, f"{cell!r} is in line {first_lines[str(cell)]} too", "Remove `unique`."
                )
            first_lines[str(cell)] = row.line
        record.cells[field.name] = cell


def _in_domain(cell: Cell, domain: Domain | None, column: FileColumn, row: InputRow) -> Cell:
    """Holds a cell to the parts of a field's type that its `Kind` does not record."""
    if isinstance(domain, Dates) and not 0 <= domain.position(cell) < domain.size:
        cause = f"{cell} is not in {domain.at(0)}..{domain.at(domain.size - 1)}"
        raise column.error(row, cause, "Correct the cell or the field's range.")
    if isinstance(domain, Digits):
        if not re.fullmatch(f"[0-9]{{1,{domain.length}}}", str(cell)):
            raise column.error(row, f"{cell!r} is not {domain.length} digits", "Make the field `text`.")
        return str(cell).zfill(domain.length)  # Spreadsheets drop leading zeros.
    return cell


def _check_length(length: int, kind: Kind, column: FileColumn, row: InputRow) -> None:
    low, high = kind.bounds or (length, length)
    if not low <= length <= high:
        cause = f"the list's length is {length}, which is not in {low}..{high}"
        raise column.error(row, cause, "Correct the cell or the field's range.")


def _check_format(field: TableField, written: str, span: Span) -> None:
    match (field.kind.item or field.kind).name:
        case "integer" | "decimal":
            is_known = "%" in written or number_format(written)
            hint = 'Write `"1,234.56"` or `"1.234,56"`, with `%` after it for percentages.'
        case "date" | "datetime":
            is_known = date_format(written)
            hint = 'Write `"DD/MM/YYYY"`, `"MM/DD/YYYY"` or `"YYYY/MM/DD"`.'
        case _:
            is_known, hint = False, "Remove it: only numbers and dates have one."
    if written and not is_known:
        raise spec_error("bad-format", span, f'`{field.name}` cannot have the format "{written}"', hint)


def _list_children(child: TablePlan, plans: Mapping[str, TablePlan]) -> None:
    """Put a table's rows into their parents' `many` field."""
    if not child.table.parent:
        return
    parent = plans[child.table.parent]
    assert child.file is not None and parent.file is not None
    field = next(f for f in parent.table.fields if f.many and f.kind.target == child.table.name)
    children: dict[Cell, list[str]] = {}
    for record in child.file.records:
        children.setdefault(record.cells[parent.table.name], []).append(record.id)
    for record in parent.file.records:
        record.cells[field.name] = tuple(children.get(record.id, ()))
