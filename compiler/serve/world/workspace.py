"""What tools and actions do. Of the true policy they know only the params that an action reads.

Running an action's body changes nothing. It only collects the writes, so every step reads the tables as they
were before the call, and a `require` that fails late leaves nothing to undo.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from random import Random
from typing import Any, NamedTuple

from msgspec import Struct

from ...language.evaluate import BinaryFloat, EvaluationError, RecordValue, Values, evaluator
from ...tables.rows import Row, Rows, Schema, cents, map_parts, row_id, stored
from ...tables.schema import Cell, Kind, StoredRow, TableField
from ..episode import (
    ActionParameter,
    ActionStep,
    CreateStep,
    ForStep,
    IfStep,
    LetStep,
    RequireStep,
    ServeAction,
    ServeTask,
    SetStep,
    TableTool,
    Visible,
)


class ToolError(Exception):
    """A call did nothing. The message is for the agent."""


class FieldWrite(NamedTuple):
    row: Row
    field: str
    path: list[Any]
    value: Any


class PendingWrites(Struct):
    sets: list[FieldWrite] = []
    creations: list[Any] = []


Body = Callable[[dict[str, Any], PendingWrites], None]
"""Adds its local names to the values, and its writes to the rest. A failed `require` raises `ToolError`."""


def compile_steps(steps: Iterable[ActionStep]) -> Body:
    parts = [_compile(step) for step in steps]

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        for part in parts:
            part(values, pending)

    return run


def _compile(step: ActionStep) -> Body:
    match step:
        case LetStep():
            value = evaluator(step.value)
            return lambda values, _: values.update({step.name: value(values)})
        case RequireStep():
            return _require(step)
        case SetStep():
            return _set(step)
        case CreateStep():
            row = evaluator(step.row)
            return lambda values, pending: pending.creations.append(row(values))
        case IfStep():
            return _if(step)
        case ForStep():
            return _for(step)


def _require(step: RequireStep) -> Body:
    holds, message = evaluator(step.condition), evaluator(step.message)

    def run(values: dict[str, Any], _: PendingWrites) -> None:
        if not holds(values):
            raise ToolError(message(values))

    return run


def _set(step: SetStep) -> Body:
    row, value, path = evaluator(step.row), evaluator(step.value), [evaluator(key) for key in step.path]

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        pending.sets.append(FieldWrite(row(values), step.field, [key(values) for key in path], value(values)))

    return run


def _if(step: IfStep) -> Body:
    holds, then, otherwise = (
        evaluator(step.condition),
        compile_steps(step.then),
        compile_steps(step.otherwise),
    )

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        branch = then if holds(values) else otherwise
        branch(dict(values), pending)

    return run


def _for(step: ForStep) -> Body:
    source, body = evaluator(step.source), compile_steps(step.steps)

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        for item in source(values):
            body({**values, step.variable: item}, pending)

    return run


View = dict[str, Any]
"""A row as a tool shows it. Its values are flags, integers, `Decimal`s, text, ids, lists and views."""


class ActionCall(NamedTuple):
    """An action with its arguments, as cells in the order of its parameters."""

    action: str
    arguments: dict[str, Cell]

    def __str__(self) -> str:
        return f"{self.action}({', '.join(map(_argument_text, self.arguments.values()))})"


def _argument_text(cell: Cell) -> str:
    if isinstance(cell, tuple | list):
        return f"[{', '.join(map(_argument_text, cell))}]"
    if isinstance(cell, dict):
        return f"({', '.join(f'{name} = {_argument_text(part)}' for name, part in cell.items())})"
    return "none" if cell is None else str(cell)


class Performed(NamedTuple):
    """What an action gives: the ids of the rows that `create` made, and its `result` as a tool shows it."""

    created: list[str]
    result: Any


@dataclass(frozen=True)
class NewRow:
    """What `item(product = p)` gives: a row that is made when it is written somewhere."""

    table: str
    values: dict[str, Any]

    @classmethod
    def of(cls, table: str, *pairs: Any) -> NewRow:
        return cls(table, dict(zip(pairs[::2], pairs[1::2], strict=True)))


def comparable(kind: Kind, cell: Cell) -> Cell:
    """A cell without what does not count: the case, spacing and commas of text, and most lists' order."""
    if kind.item and isinstance(cell, tuple | list):
        items = [str(comparable(kind.item, item)) for item in cell]
        return tuple(items if kind.ordered else sorted(items))
    if isinstance(cell, dict):
        return tuple(sorted(map_parts(kind, _stated(cell), comparable).items()))
    if kind.name == "text" and cell is not None:
        return " ".join(str(cell).casefold().replace(",", " ").split()).rstrip(".")
    return cell


def _stated(record: Mapping[str, Cell]) -> dict[str, Cell]:
    """A field that is `none` is the same as one that is left out."""
    return {name: cell for name, cell in record.items() if cell is not None}


class _Effects:
    """An action's terms, ready to evaluate."""

    def __init__(self, action: ServeAction) -> None:
        self.check = compile_steps(action.checks)
        self.run = compile_steps(action.steps)
        self.result = action.result and evaluator(action.result)


class World:
    """The tables, tools and actions of an episode. Build it once, and `open` it for each task."""

    def __init__(self, visible: Visible) -> None:
        self.visible = visible
        self.schema = Schema(visible.tables)
        self.shared = Rows(self.schema, visible.rows)
        self._views = {name: self.shared.over(rows) for name, rows in visible.views.items()}
        self.tools = {tool.name: tool for tool in visible.tools}
        self.actions = {action.name: action for action in visible.actions}
        self.effects = {action.name: _Effects(action) for action in visible.actions}
        self.documented_values = {name: evaluator(term)({}) for name, term in visible.values.items()}
        read = {name for action in visible.actions for name in action.params}
        self.params = {name: value for name, value in self.documented_values.items() if name in read}
        """What the actions read: the documented values, until the world is put `under` others."""
        self._indexes: dict[str, dict[tuple[Cell, ...], list[str]]] = {}

    def under(self, values: Values) -> World:
        """The world in which the params have these values."""
        if all(values[name] == value for name, value in self.params.items()):
            return self
        world = copy.copy(self)
        world.params = {name: values[name] for name in self.params}
        return world

    def action_values(self, arguments: Values, rows: Rows) -> dict[str, Any]:
        return {**self.params, **arguments, "new()": NewRow.of, "rows()": rows.all}

    def open(self, task: ServeTask) -> Workspace:
        """The task's own copy of the tables."""
        return Workspace(self, self.rows_of(task))

    def rows_of(self, task: ServeTask) -> Rows:
        """The tables as a task starts with them."""
        return self._views.get(task.view, self.shared).over(task.rows)

    def parameters(self, name: str) -> tuple[ActionParameter, ...]:
        """What a tool or an action takes. A lookup takes `id`, and a find its key fields."""
        if name in self.actions:
            return self.actions[name].parameters
        tool = self.tools[name]
        keys = tuple(ActionParameter(key, self.schema.fields[tool.table][key].kind) for key in tool.keys)
        return keys or (ActionParameter("id", Kind("row", table=tool.table)),)

    def objection(self, action: str, values: Values, rows: Rows) -> str | None:
        """The message of the action's first `require` line that fails, if one does."""
        try:
            self.effects[action].check(self.action_values(values, rows), PendingWrites())
        except ToolError as error:
            return str(error)
        return None

    def key(self, tool: TableTool, row: Row) -> tuple[Cell, ...]:
        """What a find compares of a row."""
        fields = self.schema.fields[tool.table]
        return tuple(comparable(fields[key].kind, row.cell(fields[key])) for key in tool.keys)

    def matches(self, rows: Rows, tool: TableTool, key: tuple[Cell, ...]) -> list[str]:
        """The ids of the rows that have a key."""
        shared = self.shared
        layer, written = rows, {}
        while layer is not None and layer is not shared:
            written, layer = layer.own | written, layer.base
        # The index is of the shared rows, so it is stale once the task has changed one of them.
        if any(id in shared.own for id in written):
            candidates = rows.ids(tool.table)
        else:
            fresh = (id for id, record in written.items() if record.table == tool.table)
            candidates = [*self._index(tool).get(key, ()), *fresh]
        return sorted(id for id in candidates if self.key(tool, Row(rows, id)) == key)

    def _index(self, tool: TableTool) -> dict[tuple[Cell, ...], list[str]]:
        if tool.name not in self._indexes:
            index: dict[tuple[Cell, ...], list[str]] = {}
            for row in self.shared.all(tool.table):
                index.setdefault(self.key(tool, row), []).append(row.id)
            self._indexes[tool.name] = index
        return self._indexes[tool.name]


class Workspace:
    """One task's tables.

    Arguments must have the right names and kinds (see `World.parameters`): a decimal may be any number
    or its digits, and a list any sequence. An id that names no row of its table raises `ToolError`.
    """

    def __init__(self, world: World, start: Rows) -> None:
        self._world = world
        self._start = start
        self._rows = start.over()

    def read(self, tool: str, arguments: Mapping[str, Any]) -> View | list[View]:
        """A lookup's row or a find's rows, with children inline and references as ids."""
        found, parameters = self._world.tools[tool], self._world.parameters(tool)
        try:
            values = self._values(parameters, arguments)
            if not found.keys:
                return _view(values["id"])
            key = tuple(comparable(p.kind, stored(p.kind, values[p.name])) for p in parameters)
            return [_view(Row(self._rows, id)) for id in self._world.matches(self._rows, found, key)]
        except EvaluationError as error:
            raise ToolError(f"This cannot be read: {error}.") from None

    @property
    def rows(self) -> Rows:
        """The tables as they are now. Later calls do not change this copy."""
        return self._start.over(self._rows.own.values())

    def apply(self, action: str, arguments: Mapping[str, Any]) -> Performed:
        """Carry out an action, whole or not at all."""
        world, before = self._world, dict(self._rows.own)
        effects = world.effects[action]
        try:
            values = world.action_values(self._values(world.parameters(action), arguments), self._rows)
            pending = PendingWrites()
            effects.run(values, pending)
            for write in pending.sets:
                self._write(write)
            created = [self._make(new) for new in pending.creations]
            return Performed(created, _in_full(effects.result(values)) if effects.result else None)
        except EvaluationError as error:
            self._rows.own = before
            raise ToolError(f"This cannot be done: {error}.") from None

    def _write(self, write: FieldWrite) -> None:
        row, name, path, value = write
        if path:
            value = _with_part(row[name], path, value)
        self._rows.write(
            row.id, name, self._cell(self._world.schema.fields[row.table.name][name].kind, value)
        )

    def changes(self) -> tuple[str, ...]:
        """How the tables differ from the task's start, a line each.

        Two workspaces have the same tables exactly when these are equal. New rows count by content.
        """
        lines = []
        for id, record in self._rows.own.items():
            table = self._world.schema.tables[record.table]
            if id in self._start:
                old = self._start.record(id).cells
                lines += [
                    f"{id}.{field.name} = {self._content(field.kind, record.cells[field.name])}"
                    for field in table.fields
                    if field.name in record.cells and not field.many and _differs(field, old, record.cells)
                ]
            elif not table.parent or str(record.cells[table.parent]) in self._start:
                lines.append(f"new {self._content(Kind('row'), id)}")
        return tuple(sorted(lines))

    def _values(self, parameters: Iterable[ActionParameter], arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {p.name: self._value(p.kind, arguments.get(p.name)) for p in parameters}

    def _value(self, kind: Kind, given: Any) -> Any:
        if given is None:
            return None
        if kind.item:
            return [self._value(kind.item, item) for item in given]
        if kind.name in ("record", "map"):
            return RecordValue(map_parts(kind, given, self._value))
        if kind.name == "row":
            self._check_id(given, kind.table)
        return self._rows.value(kind, str(given) if kind.name == "decimal" else given)

    def _check_id(self, id: str, wanted: str) -> None:
        if id not in self._rows:
            raise ToolError(f"There is no {wanted} with the id {json.dumps(id)}.")
        table = self._rows.record(id).table
        if table != wanted:
            raise ToolError(f"{id} is an id from the {table} table, and one from {wanted} is needed.")

    def _cell(self, kind: Kind, value: Any) -> Any:
        if kind.item and value is not None:
            return tuple(self._cell(kind.item, item) for item in value)
        return self._make(value) if isinstance(value, NewRow) else stored(kind, value)

    def _make(self, new: NewRow, parent: str = "") -> str:
        table, rows = self._world.schema.tables[new.table], self._rows
        # Seeded from the task's own rows, so that a replay makes the same ids.
        stream = Random(f"{next(iter(self._start.own), '')}/{len(rows.own)}")
        id = row_id(table.prefix, stream)
        while id in rows:
            id = row_id(table.prefix, stream)
        if table.given:
            id = new.values[table.key]
            if id in rows:
                raise EvaluationError(f"the id {id} is taken")
        cells = table.initial_cells()
        cells |= {field.name: () for field in table.fields if field.many}
        rows.own[id] = StoredRow(table.name, id, cells)
        for name, value in new.values.items():
            field = self._world.schema.fields[table.name][name]
            if field.many:
                cells[name] = tuple(self._make(child, id) for child in value)
            else:
                cells[name] = self._cell(field.kind, value)
        if parent:
            cells[table.parent] = parent
        elif table.parent:
            self._adopt(Row(rows, id)[table.parent], id, table.name)
        return id

    def _adopt(self, parent: Row, child: str, table: str) -> None:
        field = next(f for f in parent.table.fields if f.many and f.kind.target == table)
        self._rows.write(parent.id, field.name, (*(row.id for row in parent[field.name]), child))

    def _content(self, kind: Kind, cell: Any, within: tuple[str, ...] = ()) -> str:
        """A cell in words that leave out the ids of new rows. `within` holds those being described."""
        if cell is None:
            return "none"
        if kind.item:
            items = [self._content(kind.item, item, within) for item in cell]
            return f"[{', '.join(items if kind.ordered else sorted(items))}]"
        if kind.name in ("record", "map"):
            parts = map_parts(kind, _stated(cell), lambda inner, part: self._content(inner, part, within))
            return f"({', '.join(f'{key} = {parts[key]}' for key in sorted(parts))})"
        if kind.name == "text":
            return json.dumps(comparable(kind, cell), ensure_ascii=False)
        if kind.name != "row" or cell in self._start:
            return str(cell).lower() if kind.name == "flag" else str(cell)
        record = self._rows.record(cell)
        fields = (
            f"{f.name} = {self._content(f.kind, record.cells[f.name], (*within, cell))}"
            for f in self._world.schema.tables[record.table].fields
            if f.name in record.cells and record.cells[f.name] not in within
        )
        return f"{record.table}({'…' if cell in within else ', '.join(fields)})"


def _differs(field: TableField, old: Mapping[str, Cell], new: Mapping[str, Cell]) -> bool:
    before, after = old.get(field.name), new[field.name]
    return before is not after and comparable(field.kind, before) != comparable(field.kind, after)


def _with_part(whole: Any, path: Sequence[Any], value: Any) -> Any:
    """A copy of a list, a record or a map in which the part at the end of a path has a value."""
    if not path:
        return value
    key, changed = path[0], copy.copy(whole)
    if whole is None or (isinstance(whole, list) and not -len(whole) <= key < len(whole)):
        raise EvaluationError(f"it sets the part {key} of something that has none")
    changed[key] = _with_part(whole[key], path[1:], value)
    return changed


def _view(row: Row) -> View:
    if row.table.given:
        return _given_view(row)
    view: View = {"id": row.id}
    for field in row.table.fields:
        if field.shown:
            view[field.name] = _in_full(row[field.name]) if field.many else _shown(row[field.name])
    return view


def _given_view(row: Row) -> View:
    """A given row keeps its own order, and shows what its table does not declare too."""
    fields, view = row.rows.schema.fields[row.table.name], {}
    for name, cell in row.rows.record(row.id).cells.items():
        if name not in fields:
            view[name] = cell
        elif fields[name].shown:
            view[name] = _shown(row[name])
    return view


def _in_full(value: Any) -> Any:
    """A value in which each row is shown with its fields."""
    return _plain(value, _view)


def _shown(value: Any) -> Any:
    """A value in which each row is shown as its id."""
    return _plain(value, str)


def _plain(value: Any, show_row: Callable[[Row], Any]) -> Any:
    match value:
        case Row():
            return show_row(value)
        case list():
            return [_plain(item, show_row) for item in value]
        case RecordValue():
            return {name: _plain(part, show_row) for name, part in value.items()}
        case BinaryFloat():
            return cents(Decimal(value))
        case date():
            return str(value)
    return value
