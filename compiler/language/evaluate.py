"""The one evaluator of rules.

A term is turned into a closure once and called often. What its operators do is an `Arithmetic`:
`EXACT` works on single values, with decimals that keep money exact, and `columns.py` has the one that
works on a whole population at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from typing import Any

from . import dates, structures
from .ir import Apply, Const, Each, Exact, Get, Host, If, Items, Term, Text, Var

Values = Mapping[str, Any]
Evaluator = Callable[[Values], Any]


class EvaluationError(Exception):
    """A well-typed expression has no value here: it divides by zero, or reads past a list's end."""


@dataclass(frozen=True)
class Arithmetic:
    """What numbers are, and what operators do with them."""

    number: Callable[[Decimal], Any]
    operators: Mapping[str, Callable[..., Any]]
    choose: Callable[[Any, Evaluator, Evaluator, Values], Any]
    """Evaluates `if`, and with it `and` and `or`, given the condition's value."""


def written(value: Any) -> str:
    """A value as it reads in a sentence. A row reads as its `str`."""
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal):
        return f"{value if int(value.as_tuple().exponent) >= -6 else _round(value, 2):f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(written, value)) or "none"
    if isinstance(value, dict):
        return f"({', '.join(f'{name}: {written(part)}' for name, part in value.items())})"
    return str(value)


def _divide(dividend: Any, divisor: Any) -> Any:
    if not divisor:
        raise EvaluationError("it divides by zero")
    return (dividend if isinstance(dividend, float) else Decimal(dividend)) / divisor


def _item(items: list[Any], position: int) -> Any:
    if not -len(items) <= position < len(items):
        raise EvaluationError(f"it reads item {position} of a list of {len(items)}")
    return items[position]


def _present(value: Any) -> Any:
    # The checker lets no `none` get here, but the sampler evaluates the parts of a condition one by one.
    if value is None:
        raise EvaluationError("it needs a value that is `none`")
    return value


def _round(value: int | Decimal, places: int | None = None) -> int | Decimal:
    halves = ROUND_HALF_EVEN if isinstance(value, float) else ROUND_HALF_UP  # as programs round floats
    try:
        rounded = Decimal(value).quantize(Decimal(1).scaleb(-(places or 0)), halves)
    except ArithmeticError:
        raise EvaluationError("it rounds to more digits than a number can hold") from None
    return int(rounded) if places is None else rounded


def _extreme(pick: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def of(items: list[Any]) -> Any:
        if not items:
            raise EvaluationError(f"it takes the {pick.__name__} of an empty list")
        return pick(items)

    return of


EXACT = Arithmetic(
    number=Decimal,
    choose=lambda condition, then, otherwise, values: then(values) if condition else otherwise(values),
    operators={
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": _divide,
        "negate": operator.neg,
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
        "not": operator.not_,
        "in": lambda item, items: item in items,
        "[]": _item,
        "abs": abs,
        "round": _round,
        "count": len,
        "sum": sum,
        "min": _extreme(min),
        "max": _extreme(max),
        "any": any,
        "all": all,
        "present": _present,
        "days": dates.days,
        "hours": dates.hours,
        **dates.PARSERS,
        **structures.OPERATORS,
    },
)


def evaluator(term: Term, arithmetic: Arithmetic = EXACT) -> Evaluator:
    """A function from the variables' values to the term's. A row is anything that takes `row[field]`."""

    def build(term: Term) -> Evaluator:
        match term:
            case Const(constant):
                return lambda _: constant
            case Exact(digits):
                number = arithmetic.number(digits)
                return lambda _: number
            case Var(name):
                return operator.itemgetter(name)
            case Get(row, field):
                row_of = build(row)
                return lambda values: row_of(values)[field]
            case Apply("and", (left, right)):
                return build(If(left, right, Const(False)))
            case Apply("or", (left, right)):
                return build(If(left, Const(True), right))
            case Apply(name, (left, right)):
                function, first, second = arithmetic.operators[name], build(left), build(right)
                return lambda values: function(first(values), second(values))
            case Apply(name, arguments):
                function, only = arithmetic.operators[name], build(arguments[0])
                return lambda values: function(only(values))
            case If(condition, then, otherwise):
                holds, yes, no = build(condition), build(then), build(otherwise)
                return lambda values: arithmetic.choose(holds(values), yes, no, values)
            case Items(items):
                each = [build(item) for item in items]
                return lambda values: [item(values) for item in each]
            case Each(item, variable, source, condition):
                return _comprehension(build(item), variable, build(source), build(condition or Const(True)))
            case Text(parts):
                pieces = build(Items(parts))
                return lambda values: "".join(map(written, pieces(values)))
            case Host(name, arguments):
                key, given = f"{name}()", build(Items(arguments))
                return lambda values: values[key](*given(values))

    return build(term)


def _comprehension(item: Evaluator, variable: str, source: Evaluator, keeps: Evaluator) -> Evaluator:
    def evaluate(values: Values) -> list[Any]:
        inner = dict(values)
        kept = []
        for inner[variable] in source(values):
            if keeps(inner):
                kept.append(item(inner))
        return kept

    return evaluate
