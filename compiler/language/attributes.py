"""The kinds of value that an attribute can take, as field types for pydantic models of a block.

    class Window(Attributes):
        batches: Count = 12
        '''How many batches the window lasts.'''

Each reader takes the syntax of a value, and raises an error at that very place. An attribute's docstring is
the manual's sentence about it, and the last `Takes` in its type says what it takes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic_core import core_schema

from ..errors import suggest
from . import syntax
from .descriptions import FLAGS, Takes
from .diagnostics import Report, SpecError, spec_error
from .evaluate import evaluator, needing_value
from .parser import is_name
from .typecheck import Scope
from .types import DECIMAL

T = TypeVar("T")


class Attributes(BaseModel):
    """The attributes of one kind of block."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)


class Bounds(NamedTuple):
    """A closed range. A single value is a range of no width."""

    low: Decimal
    high: Decimal


class BadValue(ValueError):
    """Carries a reader's error through pydantic, which gathers only `ValueError`s."""

    def __init__(self, error: SpecError) -> None:
        self.error = error


@dataclass(frozen=True)
class ValueReader:
    """The validator of a field type."""

    read: Callable[[Any], Any]
    takes: Takes

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def _validate(self, node: syntax.Expr) -> Any:
        try:
            return self.read(node)
        except SpecError as error:
            raise BadValue(error) from None


def reader(read: Callable[[Any], Any], takes: Takes | str = "") -> ValueReader:
    """Makes a function of a value's syntax into the validator of a field type. `takes` describes it."""
    return ValueReader(read, Takes(takes) if isinstance(takes, str) else takes)


def whole_number(least: int, most: int) -> ValueReader:
    """The validator of a whole number within limits."""
    return reader(lambda node: whole(node, least, most), f"a whole number from {least:,} to {most:,}")


def whole_range(least: int, most: int) -> ValueReader:
    """The validator of a whole number within limits, or of a range of them."""
    takes = f"a whole number from {least:,} to {most:,}, or a range of them"
    return reader(lambda node: bounds(node, lambda end: whole(end, least, most)), takes)


def _expected(node: syntax.Expr, what: str, hint: str) -> SpecError:
    return spec_error("wrong-type", node.span, f"expected {what}, found `{node.span.text[:60]}`", hint)


def text(node: syntax.Expr) -> str:
    """A string without holes."""
    if not isinstance(node, syntax.String):
        raise _expected(node, "text", f'Put it in double quotes: "{node.span.text[:60]}".')
    for part in node.parts:
        if not isinstance(part, str):
            hint = r"For literal braces, write `\{` and `\}`."
            raise spec_error("bad-hole", part.span, "this text is fixed, so it cannot have a hole", hint)
    return "".join(map(str, node.parts))


def word(node: syntax.Expr) -> syntax.Name:
    """A bare name, with its place for later messages."""
    if not isinstance(node, syntax.Name):
        raise _expected(node, "a name", _how_to_name(node))
    return node


def _how_to_name(node: syntax.Expr) -> str:
    match node:
        case syntax.Member(field=name) | syntax.Call(function=name):
            return f"Write the name alone: `{name.id}`."
        case syntax.String(parts=[str(quoted)]):
            joined = "_".join(re.findall(r"\w+", quoted[:60]))
            if is_name(joined):
                return f"Write one bare word, without quotes: `{joined}`."
    return "Write one bare word, without quotes."


def one_of(node: syntax.Expr, known: Any, what: str) -> str:
    """A bare name that is among the `known` ones. `what` is, for instance, "a field"."""
    name = word(node).id
    if name not in known:
        raise spec_error("unknown-name", node.span, f"`{name}` is not {what}", suggest(name, known))
    return name


def flag(node: syntax.Expr) -> bool:
    """`true` or `false`."""
    if not (isinstance(node, syntax.Name) and node.id in ("true", "false")):
        raise _expected(node, "true or false", "Write `true` or `false`, in lower case and without quotes.")
    return node.id == "true"


def number(node: syntax.Expr) -> Decimal:
    """A number, or arithmetic on numbers."""
    if isinstance(node, syntax.Name | syntax.String | syntax.ListLiteral | syntax.Range):
        raise _expected(node, "a number", "Write one number without quotes, such as `12` or `0.5`.")
    report = Report()
    term = Scope(report).check(node, DECIMAL)
    report.raise_if_any()
    with needing_value(node.span, "this has no value", "Write the number itself."):
        return Decimal(evaluator(term)({}))


def whole(node: syntax.Expr, least: int = 0, most: int = 10**9) -> int:
    """A whole number within limits."""
    value = number(node)
    if value != int(value):
        raise _expected(node, "a whole number", f"Write `{round(value)}`, for instance.")
    if not least <= value <= most:
        hint = f"Write a whole number from {least:,} to {most:,}."
        too = "small" if value < least else "large"
        raise spec_error("out-of-range", node.span, f"{value} is too {too}", hint)
    return int(value)


def share(node: syntax.Expr) -> Decimal:
    """A fraction from 0 to 1, usually written as a percentage."""
    value = number(node)
    if not 0 <= value <= 1:
        hint = f"Did you mean `{value}%`?" if 1 < value <= 100 else "Write a share such as `50%` or `0.5`."
        raise spec_error("out-of-range", node.span, f"`{node.span.text}` is not between 0% and 100%", hint)
    return value


def bounds(node: syntax.Expr, end: Callable[[syntax.Expr], Decimal | int] = number) -> Bounds:
    """`low..high`, or a single value. `end` reads each end."""
    if isinstance(node, syntax.ListLiteral):
        raise _expected(node, "a range", "A range is written `low..high`.")
    # As arithmetic, `5-7` would quietly be the one value -2.
    if isinstance(node, syntax.Binary) and _is_dashed_range(node):
        hint = f"A range has two dots: `{node.left.span.text}..{node.right.span.text}`."
        raise _expected(node, "a range", hint)
    if not isinstance(node, syntax.Range):
        value = Decimal(end(node))
        return Bounds(value, value)
    low, high = Decimal(end(node.low)), Decimal(end(node.high))
    if low > high:
        hint = f"Write the lower end first: `{node.high.span.text}..{node.low.span.text}`."
        raise spec_error("empty-range", node.span, "this range is empty", hint)
    return Bounds(low, high)


def _is_dashed_range(node: syntax.Binary) -> bool:
    """Whether two plain numbers have only a `-` between them. Brackets around one show that it is a sum."""
    unbracketed = (node.span.start, node.span.end) == (node.left.span.start, node.right.span.end)
    return node.operator == "-" and unbracketed and _is_literal(node.left) and _is_literal(node.right)


def _is_literal(node: syntax.Expr) -> bool:
    if isinstance(node, syntax.Unary) and node.operator == "-":
        node = node.operand
    return isinstance(node, syntax.Number)


def items(node: syntax.Expr, item: Callable[[syntax.Expr], T]) -> tuple[T, ...]:
    """A list in brackets. A single item may appear without them."""
    return tuple(map(item, node.items if isinstance(node, syntax.ListLiteral) else (node,)))


Text = Annotated[str, reader(text, "text")]
Word = Annotated[syntax.Name, reader(word, "a name")]
Words = Annotated[tuple[syntax.Name, ...], reader(lambda node: items(node, word), "a list of names")]
Flag = Annotated[bool, reader(flag, Takes("true or false", FLAGS))]
Number = Annotated[Decimal, reader(number, "a number")]
Count = Annotated[int, reader(whole, "a whole number")]
Positive = Annotated[int, reader(lambda node: whole(node, 1), "a whole number above 0")]
Share = Annotated[Decimal, reader(share, "a share from 0% to 100%")]
Range = Annotated[Bounds, reader(bounds, "a range")]
Expression = Annotated[syntax.Expr, reader(lambda node: node, Takes("an expression", is_expression=True))]
"""Left as syntax, for a checker that knows the scope."""
