"""The functions that every expression can call."""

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
    ListOf,
    Type,
    Typed,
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


class ArgumentChecker(Protocol):
    """The part of `Scope` that checks a call's arguments."""

    def check(self, node: syntax.Expr, wanted: Type) -> ir.Term: ...
    def number(self, node: syntax.Expr) -> Typed: ...
    def date(self, node: syntax.Expr) -> Typed: ...
    def list_of(self, node: syntax.Expr, item: Type = ...) -> Typed: ...


def check_built_in(scope: ArgumentChecker, node: syntax.Call) -> tuple[ir.Term, Type]:
    """The term and type of a call of one of the `BUILT_IN` functions."""
    name = node.function.id
    match name, () if node.keywords else node.arguments:
        case "list", [items]:
            term, item = scope.list_of(items)
            return term, ListOf(item)
        case "count", [items]:
            term, item = scope.list_of(items)
            if item == FLAG:
                hint = "To count the true ones, filter: `count(x for x in items if condition)`."
                raise spec_error("wrong-type", items.span, "`count` would count the false ones too", hint)
            return ir.Apply(name, (term,)), INTEGER
        case "any" | "all", [items]:
            return ir.Apply(name, (scope.list_of(items, FLAG).term,)), FLAG
        case "sum" | "min" | "max", [first, *more]:
            term, item = scope.list_of(
                syntax.ListLiteral(node.span, (first, *more)) if more else first, DECIMAL
            )
            return ir.Apply(name, (term,)), item
        case "abs" | "round", [value]:
            term, kind = scope.number(value)
            return ir.Apply(name, (term,)), kind if name == "abs" else INTEGER
        case "date" | "datetime", [text]:
            return dates.term_of(dates.read_literal(name, text)), dates.TYPES[name]
        case "days" | "hours", [start, end]:
            first, last = scope.date(start), scope.date(end)
            is_whole = name == "days" and DATETIME not in (first.type, last.type)
            return ir.Apply(name, (first.term, last.term)), INTEGER if is_whole else DECIMAL
        case "round", [value, places]:
            return ir.Apply(name, (scope.number(value).term, scope.check(places, INTEGER))), DECIMAL
    ways = BUILT_IN[name].example.replace(" or ", "` or `")
    raise spec_error("bad-arguments", node.span, f"`{name}` cannot take these", f"Write `{ways}`.")
