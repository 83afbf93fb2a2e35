"""The syntax tree: what a file says, before any protocol gives it meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, dataclass_transform

from .diagnostics import Span


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class Node:
    """Anything written in a file. Each subclass is a frozen dataclass."""

    span: Span

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Expr(Node):
    """Anything that stands for a value or a type."""


class Number(Expr):
    """`3`, `0.5` or `50%`, which is the decimal 0.5."""

    value: int | Decimal


class String(Expr):
    """Literal text and `{…}` holes, in order."""

    parts: tuple[str | Expr, ...]


class Name(Expr):
    id: str


class Member(Expr):
    row: Expr
    field: Name


class Index(Expr):
    items: Expr
    position: Expr


class Call(Expr):
    """`f(a, b = c)`. `written` keeps positional and named arguments in their order."""

    function: Name
    written: tuple[Expr | Attribute, ...]

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return tuple(argument for argument in self.written if isinstance(argument, Expr))

    @property
    def keywords(self) -> tuple[Attribute, ...]:
        return tuple(argument for argument in self.written if isinstance(argument, Attribute))


class File(Expr):
    """`file("cases.csv")`, once the loader has read it. `content` is text, or the bytes of a workbook.

    `extract` fills as columns are read: see `tables/extract.py`. A stored spec has that, and no `content`.
    """

    path: str
    sheet: str
    content: str | bytes | None = field(repr=False)
    extract: dict[str, list[Any]] = field(repr=False, compare=False, default_factory=dict)


class ListLiteral(Expr):
    items: tuple[Expr, ...]


class Comprehension(Expr):
    item: Expr
    variable: Name
    source: Expr
    condition: Expr | None


class Unary(Expr):
    operator: str
    operand: Expr


class Binary(Expr):
    left: Expr
    operator: str
    right: Expr


class Range(Expr):
    """`low..high`, both included."""

    low: Expr
    high: Expr


class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


class Attribute(Node):
    """`name = value`, as a statement or as a named argument."""

    name: Name
    value: Expr


class Parameter(Node):
    name: Name
    type: Expr


class Link(Node):
    """The `with b` of `replace a with b`."""

    word: Name
    target: Name


class Declaration(Node):
    """`kind name link(parameters): type = value { body }`. What is not written is None."""

    kind: Name
    name: Name | None = None
    link: Link | None = None
    parameters: tuple[Parameter, ...] | None = None
    type: Expr | None = None
    value: Expr | None = None
    body: tuple[Statement, ...] | None = None

    @property
    def label(self) -> Name:
        """The name, or the kind when there is none: what a message points at."""
        return self.name or self.kind

    @property
    def title(self) -> str:
        """How a message calls it: `field amount`, or `timeline`."""
        return f"{self.kind.id} {self.name.id}" if self.name else self.kind.id


class KeywordLine(Node):
    """A statement that the grammar knows by its first word."""

    @property
    def kind(self) -> Name:
        word = type(self).__name__.lower()
        return Name(Span(self.span.file, self.span.start, self.span.start + len(word)), word)


class Require(KeywordLine):
    condition: Expr
    message: String | None


class Set(KeywordLine):
    target: Expr
    value: Expr


class Use(KeywordLine):
    path: String


Statement = Attribute | Declaration | Require | Set | Use
