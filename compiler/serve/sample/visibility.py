"""Which rows an agent can reach from a task's text, by a chain of tool calls."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from ...language.evaluate import written
from ...tables.rows import Row, Rows
from ...tables.schema import Table, TableField
from ..world.workspace import World
from .local_search import CellRef


class TableAccess(NamedTuple):
    """How the rows of a table come to be seen, and which ids they show."""

    parent: str
    """The field that holds a row's parent, if it has one."""
    is_shown_by_parent: bool
    has_lookup: bool
    finds: list[list[TableField]]
    """The key fields of each `find` tool."""
    links: list[TableField]
    """The shown fields that hold ids."""


def table_access(world: World) -> dict[str, TableAccess]:
    """By table. It is the same for every task of a world."""
    return {name: _access(world, table) for name, table in world.schema.tables.items()}


def _access(world: World, table: Table) -> TableAccess:
    fields = world.schema.fields
    tools = [tool for tool in world.visible.tools if tool.table == table.name]
    of_parent = fields[table.parent].values() if table.parent else ()
    return TableAccess(
        parent=table.parent,
        is_shown_by_parent=any(f.many and f.shown and f.kind.target == table.name for f in of_parent),
        has_lookup=any(not tool.keys for tool in tools),
        finds=[[fields[table.name][key] for key in tool.keys] for tool in tools if tool.keys],
        links=[field for field in table.fields if field.shown and field.kind.target],
    )


class Visibility:
    """Which rows an agent comes to know the id of, and which it comes to see.

    It starts from the `text`, the cells that are `stated` in it and the ids that are `named` there.
    """

    def __init__(
        self,
        access: dict[str, TableAccess],
        rows: Rows,
        text: str,
        stated: Container[CellRef],
        named: Iterable[str],
    ) -> None:
        self._access, self._rows, self._text, self._stated = access, rows, text, stated
        self.known: set[str] = set(named)
        self.seen: set[str] = set()

    def explore(self, ids: Iterable[str], to_see: set[str], to_know: set[str]) -> None:
        """Look at these rows and their ancestors, until the wanted ones are reached or no more can be."""
        waiting: dict[str, tuple[TableAccess, str]] = {}
        for id in ids:
            self._enqueue(id, waiting)
        # Seeing a row reveals the ids in it, so repeat until nothing more can be seen.
        while True:
            seen_before = len(self.seen)
            for id, (access, parent) in waiting.items():
                if id not in self.seen and self._can_be_seen(id, access, parent):
                    self._mark_seen(id, access)
                    if to_see <= self.seen and to_know <= self.known:
                        return
            if len(self.seen) == seen_before:
                return

    def obstacle(self, id: str) -> str:
        table = self._rows.record(id).table
        if id in self.known:
            return f"no tool shows a `{table}` by its id"
        return f"nothing in the text leads to that `{table}`"

    def advice(self, id: str) -> str:
        table = self._rows.record(id).table
        if id in self.known:
            return f"Add `tool get_{table}: lookup({table})`."
        return f"Give its id in every wording, or the values that a `find({table}, …)` tool takes."

    def _enqueue(self, id: str, waiting: dict[str, tuple[TableAccess, str]]) -> None:
        """Add a row with its parent's id. Its ancestors go first, since they may show it."""
        if id in waiting:
            return
        record = self._rows.record(id)
        access = self._access[record.table]
        parent = str(record.cells[access.parent]) if access.parent else ""
        if parent:
            self._enqueue(parent, waiting)
        waiting[id] = access, parent

    def _mark_seen(self, id: str, access: TableAccess) -> None:
        self.seen.add(id)
        self.known.add(id)
        cells = self._rows.record(id).cells
        for field in access.links:
            cell = Row(self._rows, id).cell(field) if field.computed else cells.get(field.name)
            if isinstance(cell, tuple):
                self.known.update(cell)
            else:
                self.known.add(str(cell))

    def _can_be_seen(self, id: str, access: TableAccess, parent: str) -> bool:
        if (access.is_shown_by_parent and parent in self.seen) or (access.has_lookup and id in self.known):
            return True
        row = Row(self._rows, id)
        return any(all(self._has_key(row, field) for field in keys) for keys in access.finds)

    def _has_key(self, row: Row, field: TableField) -> bool:
        """An agent can try every word of a choice. Any other value it must have been given."""
        if field.kind.name in ("choice", "flag"):
            return True
        if field.kind.name == "row":
            return row.cell(field) in self.known
        given = (row.id, field.name) in self._stated or field.kind.name == "text"
        return given and written(row[field.name]) in self._text
