"""Checks the functions on records, maps, lists and text. `structures.py` evaluates them."""

from __future__ import annotations

from collections.abc import Callable

from . import ir, syntax
from .descriptions import Described
from .diagnostics import spec_error
from .typecheck import DescribedFunction, Function, Scope, Typed
from .types import (
    DECIMAL,
    INTEGER,
    NONE,
    TEXT,
    UNKNOWN,
    ListOf,
    MapOf,
    Maybe,
    RecordOf,
    Type,
    required,
)


def _only_argument(node: syntax.Call, what: str) -> syntax.Expr:
    name = node.function.id
    if len(node.written) != 1 or node.keywords:
        raise spec_error(
            "bad-arguments", node.span, f"`{name}` cannot take these", f"Write `{name}({what})`."
        )
    return node.arguments[0]


def _of_list(result: Callable[[Type], Type]) -> Function:
    """A function of one list. `result` gives its type from that of the items."""

    def check(scope: Scope, node: syntax.Call) -> Typed:
        term, item = scope.list_of(_only_argument(node, "items"))
        return Typed(ir.Apply(node.function.id, (term,)), result(item))

    return check


def _keeping(kind: Type, what: str) -> Function:
    """A function that takes and gives one type."""

    def check(scope: Scope, node: syntax.Call) -> Typed:
        return Typed(ir.Apply(node.function.id, (scope.check(_only_argument(node, what), kind),)), kind)

    return check


def _values(scope: Scope, node: syntax.Call) -> Typed:
    argument = _only_argument(node, "map")
    term, found = scope.infer(argument)
    if not isinstance(found, MapOf) and found != UNKNOWN:
        raise spec_error("wrong-type", argument.span, f"`{argument.span.text}` is {found}", "Give it a map.")
    return Typed(ir.Apply("values", (term,)), ListOf(found.item if isinstance(found, MapOf) else UNKNOWN))


def record_fields(node: syntax.Call) -> dict[str, syntax.Expr]:
    """What `record(name = …, …)` says of each field, as a type or as a value."""
    fields = {pair.name.id: pair.value for pair in node.keywords}
    if not fields or len(fields) != len(node.written):
        hint = "Name each field once: `record(name = …, age = …)`."
        raise spec_error("bad-arguments", node.span, "`record` cannot take these", hint)
    return fields


def _record(scope: Scope, node: syntax.Call) -> Typed:
    likely = dict(scope.likely.fields) if isinstance(scope.likely, RecordOf) else {}
    fields = {
        name: scope.infer(value, likely.get(name, UNKNOWN)) for name, value in record_fields(node).items()
    }
    for name, kind in likely.items():
        if isinstance(kind, Maybe):
            fields.setdefault(name, Typed(ir.Const(None), NONE))
    names = ir.Items(tuple(map(ir.Const, fields)))
    values = ir.Items(tuple(field.term for field in fields.values()))
    kind = RecordOf(tuple((name, field.type) for name, field in fields.items()))
    return Typed(ir.Apply("record", (names, values)), kind)


FILE = {
    "file": Described(
        'file("cases.csv")',
        "A file in the spec's folder or below it. A table or a list of tasks can be CSV, JSON, JSON Lines or "
        'xlsx, and `sheet = "March"` picks a sheet. The whole file is stored with the spec.',
    )
}

LIBRARY = {
    "record": DescribedFunction(
        'record(name = "Ana", age = 30)', "Named values that have no id of their own.", _record
    ),
    "values": DescribedFunction("values(map)", "The values of a map, as a list.", _values),
    "positions": DescribedFunction(
        "positions(items)",
        "0, 1, 2 and so on, for going through two lists in step.",
        _of_list(lambda _: ListOf(INTEGER)),
    ),
    "first": DescribedFunction(
        "first(items)",
        "The first item, or `none`.",
        _of_list(lambda item: item if item == UNKNOWN else Maybe(required(item))),
    ),
    "sorted": DescribedFunction(
        "sorted(items)",
        "The items in order. Records sort by their fields, and rows by their ids.",
        _of_list(ListOf),
    ),
    "distinct": DescribedFunction("distinct(items)", "The items without repeats.", _of_list(ListOf)),
    "lower": DescribedFunction("lower(text)", "The text in lower case.", _keeping(TEXT, "text")),
    "trim": DescribedFunction("trim(text)", "The text without the space around it.", _keeping(TEXT, "text")),
    "float": DescribedFunction(
        "float(number)",
        "A binary float, for matching a system that counts money in those. Arithmetic with it stays binary "
        "until `round`, which then rounds as Python does.",
        _keeping(DECIMAL, "number"),
    ),
}
