"""Which rows of a published world each task sees.

A task sees no case or order of another task, and a test sees no variant that is only for serving. So the rows
that all tasks see are shared, each task brings its own, and tests lay a view over the products.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...serve.episode import Visible
from ...tables.json_cells import WrongCell, read_row, references
from ...tables.schema import StoredRow, Table
from .schema import PublishedWorld, TaskLine, read_json

TESTS = "tests"
"""The name of the view."""

_SHEET_LINE = re.compile(r"^ *- (.+)$", re.MULTILINE)


class WorldRows:
    """The rows of `world.json`, in the tables of a shipped spec."""

    def __init__(self, path: Path, visible: Visible) -> None:
        self._path, self._tables = path, {table.name: table for table in visible.tables}
        world = read_json(path, PublishedWorld)
        cases = world.transactions | world.limit_requests | world.transfers
        by_table = {
            "user": world.users,
            "product": world.products,
            "order": world.orders,
            "account": world.accounts,
            "merchant": world.merchants,
            "payee": world.payees,
            "case": cases,
        }
        self._rows: dict[str, StoredRow] = {}
        for name, table in self._tables.items():
            for id, fields in by_table[name].items():
                self._add(table, id, fields)
        self._check_references()

        self._owned = {*cases, *world.orders} - {*world.view.base_orders} if world.view else set()
        """The rows that only their own tasks see."""
        self._listed_by: dict[str, list[str]] = defaultdict(list)
        for id, user in world.users.items():
            for order in user.get("orders", ()):
                self._listed_by[order].append(id)
        self._order_ids = set(world.orders)
        self.shared = tuple(self._seen(row) for id, row in self._rows.items() if id not in self._owned)
        for_tests = tuple(self._without_variants((world.view and world.view.serving_only_variants) or ()))
        self.views = {TESTS: for_tests} if for_tests else {}

    def of_task(self, task: TaskLine) -> tuple[StoredRow, ...]:
        """The task's own rows, and those that differ from the shared ones because of them."""
        metadata = task.evaluator.metadata
        if metadata.customer_key is not None:
            return (self._product(task),)
        own = metadata.case_id or metadata.order_id
        if own is None or own not in self._owned:
            return ()
        return (self._rows[own], *(self._seen(self._rows[user], own) for user in self._listed_by[own]))

    def _add(self, table: Table, id: str, fields: dict[str, Any]) -> None:
        declared = {field.name for field in table.fields}
        public = {name: cell for name, cell in fields.items() if name in declared or not name.startswith("_")}
        try:
            row = read_row(table, public, rounded=True)
        except WrongCell as error:
            raise InputError(f"{self._path}: in the {table.name} {id}, {error}.") from None
        if row.id != id or id in self._rows:
            raise InputError(f"{self._path}: the {table.name} {id} has the id of another row, {row.id}.")
        self._rows[id] = row

    def _check_references(self) -> None:
        for row in self._rows.values():
            for field in self._tables[row.table].fields:
                for table, id in references(field.kind, row.cells.get(field.name)):
                    if id not in self._rows or self._rows[id].table != table:
                        raise InputError(
                            f"{self._path}: the {row.table} {row.id} names a missing {table}, {id}."
                        )

    def _seen(self, row: StoredRow, own: str = "") -> StoredRow:
        """A user lists only the orders that the task sees."""
        orders = row.cells.get("orders")
        if not isinstance(orders, tuple):
            return row
        seen = tuple(id for id in orders if id == own or (id in self._order_ids and id not in self._owned))
        return StoredRow(row.table, row.id, {**row.cells, "orders": seen})

    def _without_variants(self, ids: Iterable[str]) -> Iterable[StoredRow]:
        hidden = set(ids)
        for row in self._rows.values():
            variants = row.cells.get("variants")
            if isinstance(variants, dict) and not hidden.isdisjoint(variants):
                kept = {id: variant for id, variant in variants.items() if id not in hidden}
                yield StoredRow(row.table, row.id, {**row.cells, "variants": kept})

    def _product(self, task: TaskLine) -> StoredRow:
        """A pitch's product. The instruction lists its attributes in the order of the table's fields."""
        table, product = self._tables.get("product"), task.evaluator.metadata.product
        if table is None or not isinstance(product, dict):
            raise WrongCell("`customer_key` needs a `product`")
        attributes = [field.name for field in table.fields if field.says and field.name in product]
        lines = _SHEET_LINE.findall(task.instruction)
        if not lines or len(lines) != len(attributes):
            raise WrongCell(f"the sheet has {len(lines)} lines, and the product {len(attributes)} attributes")
        return read_row(table, {**product, "sheet": dict(zip(attributes, lines, strict=True))}, rounded=True)
