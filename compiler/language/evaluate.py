"""The one evaluator of rules.

A term is turned into a closure once and called often. What its operators do is an `Arithmetic`:
`EXACT` works on single values, with decimals that keep money exact, and `vectorized.py` has the one that
works on a whole population at once.

Sampling a stream evaluates millions of terms, and most of their cost is in calling closures. So the common
shapes, such as a chain of fields or a comparison with a constant, each become one closure and not several.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from typing import Any

from . import dates
from .diagnostics import Span, spec_error
from .ir import Apply, Const, Each, Exact, Get, Host, If, Items, Term, Text, Var

Values = Mapping[str, Any]
Evaluator = Callable[[Values], Any]

_CENT = Decimal("0.01")


class EvaluationError(Exception):
    """A well-typed expression has no value here: it divides by zero, or reads past a list's end."""


@contextmanager
def needing_value(span: Span, message: str, hint: str) -> Iterator[None]:
    """Makes an `EvaluationError` inside it a diagnostic, in which the cause follows the message."""
    try:
        yield
    except EvaluationError as error:
        raise spec_error("no-value", span, f"{message}: {error}", hint) from None


@dataclass(frozen=True)
class Arithmetic:
    """What numbers are, and what operators do with them."""

    number: Callable[[Decimal], Any]
    operators: Mapping[str, Callable[..., Any]]
    choose: Callable[[Any, Evaluator, Evaluator, Values], Any] | None = None
    """Evaluates `if`, and with it `and` and `or`, given the condition's value. None takes one branch."""


class RecordValue(dict[str, Any]):
    """A record or a map. What it lacks reads as `none`."""

    def __missing__(self, key: str) -> None:
        return None


def _binary(operation: Callable[[float, float], float]) -> Callable[[float, Any], BinaryFloat]:
    return lambda own, other: BinaryFloat(operation(float(own), float(other)))


class BinaryFloat(float):
    """What `float(x)` gives. Unlike a plain float, it takes a `Decimal` as the other operand."""

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(lambda own, other: other - own)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(lambda own, other: other / own)

    def __neg__(self) -> BinaryFloat:
        return BinaryFloat(-float(self))

    def __abs__(self) -> BinaryFloat:
        return BinaryFloat(abs(float(self)))


def written(value: Any) -> str:
    """A value as it reads in a sentence. A row reads as its `str`."""
    if type(value) is str:
        return value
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
        unit = _CENT if places == 2 else Decimal(1).scaleb(-(places or 0))
        rounded = Decimal(value).quantize(unit, halves)
    except ArithmeticError:
        raise EvaluationError("it rounds to more digits than a number can hold") from None
    return int(rounded) if places is None else rounded


def _extreme(pick: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def of(items: list[Any]) -> Any:
        if not items:
            raise EvaluationError(f"it takes the {pick.__name__} of an empty list")
        return pick(items)

    return of


def _sort_key(value: Any) -> tuple[Any, ...]:
    """`none` comes first, records go by their fields in order, and rows by their ids."""
    if value is None:
        return (0,)
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return (1, *map(_sort_key, parts))
    return (1, value if isinstance(value, int | float | Decimal | date) else str(value))


def _distinct(items: list[Any]) -> list[Any]:
    return [item for position, item in enumerate(items) if item not in items[:position]]


EXACT = Arithmetic(
    number=Decimal,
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
        "record": lambda names, values: RecordValue(zip(names, values, strict=True)),
        "at": operator.getitem,
        "values": lambda mapping: list(mapping.values()),
        "positions": lambda items: list(range(len(items))),
        "first": lambda items: items[0] if items else None,
        "sorted": lambda items: sorted(items, key=_sort_key),
        "distinct": _distinct,
        "lower": str.lower,
        "trim": str.strip,
        "float": BinaryFloat,
    },
)


def evaluator(term: Term, arithmetic: Arithmetic = EXACT) -> Evaluator:
    """A function from the variables' values to the term's. A row is anything that takes `row[field]`."""

    def build(inner: Term) -> Evaluator:
        return evaluator(inner, arithmetic)

    match term:
        case Apply("and", (left, right)):
            return build(If(left, right, Const(False)))
        case Apply("or", (left, right)):
            return build(If(left, Const(True), right))
        case Apply(name, (left, Const() | Exact() as right)):
            function, first, constant = arithmetic.operators[name], build(left), build(right)({})
            return lambda values: function(first(values), constant)
        case Apply(name, (left, right)):
            function, first, second = arithmetic.operators[name], build(left), build(right)
            return lambda values: function(first(values), second(values))
        case Apply(name, arguments):
            function, only = arithmetic.operators[name], build(arguments[0])
            return lambda values: function(only(values))
        case Get():
            return _field(term, arithmetic)
        case Const(constant):
            return lambda _: constant
        case Exact(digits):
            number = arithmetic.number(digits)
            return lambda _: number
        case Var(name):
            return operator.itemgetter(name)
        case If(condition, then, otherwise):
            return _branches(build(condition), build(then), build(otherwise), arithmetic)
        case Items(items):
            return _list(items, arithmetic)
        case Each(item, variable, source, condition):
            return _comprehension(build(item), variable, build(source), condition and build(condition))
        case Text(parts):
            return _text(parts, arithmetic)
        case Host(name, (Const(constant),)):
            key = f"{name}()"
            return lambda values: values[key](constant)
        case Host(name, arguments):
            key, given = f"{name}()", _list(arguments, arithmetic)
            return lambda values: values[key](*given(values))


def _field(term: Get, arithmetic: Arithmetic) -> Evaluator:
    match term:
        case Get(Var(name), field):
            return lambda values: values[name][field]
        case Get(Get(Var(name), first), second):
            return lambda values: values[name][first][second]
        case Get(Get(Get(Var(name), first), second), third):
            return lambda values: values[name][first][second][third]
    row, field = evaluator(term.row, arithmetic), term.field
    return lambda values: row(values)[field]


def _branches(holds: Evaluator, then: Evaluator, otherwise: Evaluator, arithmetic: Arithmetic) -> Evaluator:
    choose = arithmetic.choose
    if choose:
        return lambda values: choose(holds(values), then, otherwise, values)
    return lambda values: then(values) if holds(values) else otherwise(values)


def _list(items: Sequence[Term], arithmetic: Arithmetic) -> Evaluator:
    constants = [item.value for item in items if isinstance(item, Const)]
    if len(constants) == len(items):
        return lambda _: constants.copy()
    each = [evaluator(item, arithmetic) for item in items]
    return lambda values: [item(values) for item in each]


def _text(parts: Sequence[Term], arithmetic: Arithmetic) -> Evaluator:
    pieces = [written(part.value) if isinstance(part, Const) else "" for part in parts]
    holes = [(n, evaluator(part, arithmetic)) for n, part in enumerate(parts) if not isinstance(part, Const)]

    def evaluate(values: Values) -> str:
        filled = pieces.copy()
        for position, hole in holes:
            filled[position] = written(hole(values))
        return "".join(filled)

    return evaluate


def _comprehension(item: Evaluator, variable: str, source: Evaluator, keeps: Evaluator | None) -> Evaluator:
    def evaluate(values: Values) -> list[Any]:
        inner = dict(values)
        kept = []
        for inner[variable] in source(values):
            if keeps is None or keeps(inner):
                kept.append(item(inner))
        return kept

    return evaluate
