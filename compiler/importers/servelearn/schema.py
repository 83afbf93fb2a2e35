"""The files of a download, read and checked for their form."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from ...errors import InputError
from ...files import read_lines, read_text

T = TypeVar("T")

_Count = Annotated[int, Meta(ge=0)]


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
    view: EpisodeView | None = field(name="_episode_view", default=None)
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


def _decoded(text: str, shape: type[T], place: str) -> T:
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{place}: is a Git LFS pointer, not the data. Run `git lfs pull`.")
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: is not in ServeLearnBench's format: {error}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: is not valid JSON: {error}. Download it again.") from None
