"""The functions that expressions can call, and the checks of their calls. `evaluate.py` computes them."""

from __future__ import annotations

from typing import Protocol

from . import dates, ir, syntax
from .descriptions import Described
from .diagnostics import spec_error
from .types import (
    DATETIME,
    DECIMAL,
    FLAG,
    INTEGER,
    NONE,
    TEXT,
    UNKNOWN,
    ListOf,
    MapOf,
    Maybe,
    RecordOf,
    Type,
    Typed,
    required,
)

BUILT_IN = {
    "abs": Described("abs(number)", "The number without its sign."),
    "all": Described("all(condition for x in items)", "Whether every flag of a list is true."),
    "any": Described("any(condition for x in items)", "Whether some flag of a list is true."),
    "count": Described(
        "count(items)",
        "How many items there are. To count matches, filter: `count(i for i in items if i.kept)`.",
    ),
    "date": Described('date("2024-05-15")', "A day. Dates are compared with `<` and the like."),
    "datetime": Described(
        'datetime("2024-05-15 14:30")', "A time, which has no zone. One with an offset is converted to UTC."
    ),
    "days": Described(
        "days(start, end)",
        "The days from `start` to `end`, which are negative if `end` is earlier. Days between two dates are "
        "whole. A date that is paired with a time counts as 00:00.",
    ),
    "hours": Described("hours(start, end)", "The hours from `start` to `end`, counted as `days` counts."),
    "list": Described("list(value for x in items)", "The list of a comprehension."),
    "max": Described("max(a, b) or max(numbers)", "The greatest of several numbers, or of a list."),
    "min": Described("min(a, b) or min(numbers)", "The least of several numbers, or of a list."),
    "round": Described(
        "round(number) or round(number, places)",
        "The nearest whole number, or the nearest with that many decimal places. Halves round away from "
        "zero.",
    ),
    "sum": Described("sum(a, b) or sum(numbers)", "The total of several numbers, or of a list."),
}
"""Every expression can call these."""

LIBRARY = {
    "record": Described('record(name = "Ana", age = 30)', "Named values that have no id of their own."),
    "values": Described("values(map)", "The values of a map, as a list."),
    "positions": Described("positions(items)", "0, 1, 2 and so on, for going through two lists in step."),
    "first": Described("first(items)", "The first item, or `none`."),
    "sorted": Described(
        "sorted(items)", "The items in order. Records sort by their fields, and rows by their ids."
    ),
    "distinct": Described("distinct(items)", "The items without repeats."),
    "lower": Described("lower(text)", "The text in lower case."),
    "trim": Described("trim(text)", "The text without the space around it."),
    "float": Described(
        "float(number)",
        "A binary float, for matching a system that counts money in those. Arithmetic with it stays binary "
        "until `round`, which then rounds as Python does.",
    ),
}
"""A scenario with tables has these too."""

FILE = {
    "file": Described(
        'file("cases.csv")',
        "A file in the spec's folder or below it. A table or a list of tasks can be CSV, JSON, JSON Lines or "
        'xlsx, and `sheet = "March"` picks a sheet. Text that is not Unicode needs an `encoding = "cp1252"`.',
    )
}
"""The loader carries it out, before any expression is checked."""


class ArgumentChecker(Protocol):
    """The part of `Scope` that checks a call's arguments."""

    def check(self, node: syntax.Expr, wanted: Type) -> ir.Term: ...
    def infer(self, node: syntax.Expr, likely: Type = ...) -> Typed: ...
    def number(self, node: syntax.Expr) -> Typed: ...
    def date(self, node: syntax.Expr) -> Typed: ...
    def list_of(self, node: syntax.Expr, item: Type = ...) -> Typed: ...


def check_call(scope: ArgumentChecker, node: syntax.Call, likely: Type) -> tuple[ir.Term, Type]:
    """The term and type of a call of a function in `BUILT_IN` or `LIBRARY`."""
    name = node.function.id

    def applied(*arguments: ir.Term) -> ir.Term:
        return ir.Apply(name, arguments)

    match name, () if node.keywords else node.arguments:
        case "list", [items]:
            term, item = scope.list_of(items)
            return term, ListOf(item)
        case "count", [items]:
            term, item = scope.list_of(items)
            if item == FLAG:
                hint = "To count the true ones, filter: `count(x for x in items if condition)`."
                raise spec_error("wrong-type", items.span, "`count` would count the false ones too", hint)
            return applied(term), INTEGER
        case "any" | "all", [items]:
            return applied(scope.list_of(items, FLAG).term), FLAG
        case "sum" | "min" | "max", [first, *more]:
            numbers = syntax.ListLiteral(node.span, (first, *more)) if more else first
            term, item = scope.list_of(numbers, DECIMAL)
            return applied(term), item
        case "abs" | "round", [value]:
            term, kind = scope.number(value)
            return applied(term), kind if name == "abs" else INTEGER
        case "round", [value, places]:
            return applied(scope.number(value).term, scope.check(places, INTEGER)), DECIMAL
        case "float", [value]:
            return applied(scope.check(value, DECIMAL)), DECIMAL
        case "date" | "datetime", [text]:
            return dates.term_of(dates.read_literal(name, text)), dates.TYPES[name]
        case "days" | "hours", [start, end]:
            first, last = scope.date(start), scope.date(end)
            is_whole = name == "days" and DATETIME not in (first.type, last.type)
            return applied(first.term, last.term), INTEGER if is_whole else DECIMAL
        case "lower" | "trim", [text]:
            return applied(scope.check(text, TEXT)), TEXT
        case "sorted" | "distinct" | "positions", [items]:
            term, item = scope.list_of(items)
            return applied(term), ListOf(INTEGER if name == "positions" else item)
        case "first", [items]:
            term, item = scope.list_of(items)
            return applied(term), item if item == UNKNOWN else Maybe(required(item))
        case "values", [mapping]:
            term, found = scope.infer(mapping)
            if not isinstance(found, MapOf) and found != UNKNOWN:
                message = f"`{mapping.span.text}` is {found}"
                raise spec_error("wrong-type", mapping.span, message, "Give it a map.")
            return applied(term), ListOf(found.item if isinstance(found, MapOf) else UNKNOWN)
        case "record", _:
            return _record(scope, node, likely)
    ways = (BUILT_IN | LIBRARY)[name].example.replace(" or ", "` or `")
    raise spec_error("bad-arguments", node.span, f"`{name}` cannot take these", f"Write `{ways}`.")


def record_fields(node: syntax.Call) -> dict[str, syntax.Expr]:
    """What `record(name = …, …)` says of each field, as a type or as a value."""
    fields = {pair.name.id: pair.value for pair in node.keywords}
    if not fields or len(fields) != len(node.written):
        hint = "Name each field once: `record(name = …, age = …)`."
        raise spec_error("bad-arguments", node.span, "`record` cannot take these", hint)
    return fields


def _record(scope: ArgumentChecker, node: syntax.Call, expected: Type) -> Typed:
    likely = dict(expected.fields) if isinstance(expected, RecordOf) else {}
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
