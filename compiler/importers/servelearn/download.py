"""The files of a download, read and checked for their form, and the rows of its world that each task sees.

A task sees no case or order of another task, and a test sees no variant that is only for serving. So the rows
that all tasks see are shared, each task brings its own, and tests lay a view over the products.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from ...errors import InputError
from ...files import read_lines, read_text
from ...serve.episode import Visible
from ...tables.json_cells import WrongCell, read_row, references
from ...tables.schema import StoredRow, Table
from ..published import fingerprint

T = TypeVar("T")

_Count = Annotated[int, Meta(ge=0)]

TESTS = "tests"
"""The name of the view."""
_SHEET_LINE = re.compile(r"^ *- (.+)$", re.MULTILINE)


class PublishedCall(Struct):
    name: str
    kwargs: dict[str, Any] = {}


class DueRefusal(Struct, tag="refuse", tag_field="kind"):
    reasons: tuple[str, ...] | None = None


class DueValue(Struct, tag="value", tag_field="kind"):
    expect: str | int | float | list[str | int | float]
    compare: Literal["float", "int", "str_norm", "set"] = "str_norm"


class TaskMetadata(Struct):
    order_id: str | None = None
    case_id: str | None = None
    customer_key: str | None = None
    product: Any = None


class TaskTruth(Struct):
    actions: list[PublishedCall]
    answer: DueRefusal | DueValue | None
    metadata: TaskMetadata


class TaskLine(Struct):
    task_id: Annotated[str, Meta(min_length=1)]
    scenario: str
    split: Literal["serving", "test"]
    window: _Count
    timestamp: _Count
    category: Literal["hidden", "fully_specified"]
    instruction: Annotated[str, Meta(min_length=1)]
    evaluator: TaskTruth


class PublishedWindow(Struct):
    window: _Count
    oracle_bulletin: str


class PublishedFunction(Struct):
    name: str
    parameters: dict[str, Any]
    description: str = ""


class PublishedTool(Struct):
    function: PublishedFunction


class EpisodeView(Struct):
    """How the world is narrowed for each task."""

    base_orders: list[str] = []
    serving_only_variants: list[str] | None = None


_TableRows = dict[str, dict[str, Any]]


class PublishedWorld(Struct):
    view: EpisodeView | None = msgspec.field(name="_episode_view", default=None)
    users: _TableRows = {}
    products: _TableRows = {}
    orders: _TableRows = {}
    accounts: _TableRows = {}
    merchants: _TableRows = {}
    payees: _TableRows = {}
    transactions: _TableRows = {}
    limit_requests: _TableRows = {}
    transfers: _TableRows = {}


def read_json(path: Path, shape: type[T]) -> T:
    return _decoded(read_text(path), shape, str(path))


def read_tasks(path: Path) -> Iterator[tuple[str, TaskLine]]:
    """Each task, after its place as `file:line`."""
    for number, line in read_lines(path):
        yield f"{path}:{number}", _decoded(line, TaskLine, f"{path}:{number}")


def altered_files(root: Path, published: Mapping[str, int | str]) -> list[str]:
    """Those of some files, which have been read, that lack their published length or fingerprint."""
    return [name for name, fact in published.items() if fact not in measures(root / name)]


def measures(path: Path) -> tuple[int, str]:
    """A file's length in characters, and the fingerprint of its data."""
    text = read_text(path)
    if path.name == "windows.json":
        return len(text), fingerprint([window["oracle_bulletin"] for window in json.loads(text)])
    return len(text), fingerprint(json.loads(text) if path.suffix == ".json" else text)


def _decoded(text: str, shape: type[T], place: str) -> T:
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{place}: is a Git LFS pointer, not the data. Run `git lfs pull`.")
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: is not in ServeLearnBench's format: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: is not valid JSON: {error}. Download it again.") from None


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
