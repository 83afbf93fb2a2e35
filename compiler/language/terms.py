"""Checked expressions, in the form that episodes store. `evaluate.py` gives them their meaning."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct, structs


class _Term(Struct, frozen=True, omit_defaults=True, tag_field="is", tag=str.lower):
    pass


class Const(_Term, frozen=True):
    """A flag, a whole number, text or a choice's word."""

    value: bool | int | str


class Exact(_Term, frozen=True):
    """A decimal number, stored as its digits."""

    value: Decimal


class Var(_Term, frozen=True):
    name: str


class Get(_Term, frozen=True):
    """A field of a row."""

    row: Term
    field: str


class Apply(_Term, frozen=True):
    """An operator or a built-in function. `[]` indexes a list, and `negate` is the unary minus."""

    operator: str
    arguments: tuple[Term, ...]


class If(_Term, frozen=True):
    condition: Term
    then: Term
    otherwise: Term


class Items(_Term, frozen=True):
    items: tuple[Term, ...]


class Each(_Term, frozen=True):
    """A comprehension."""

    item: Term
    variable: str
    source: Term
    condition: Term | None = None


class Text(_Term, frozen=True):
    """A string with holes: its parts, written out and joined."""

    parts: tuple[Term, ...]


class Host(_Term, frozen=True):
    """A call of a function that a protocol supplies. Evaluation finds it under the name `function()`."""

    function: str
    arguments: tuple[Term, ...]


Term = Const | Exact | Var | Get | Apply | If | Items | Each | Text | Host


def walk(term: Term) -> Iterator[Term]:
    """A term and all terms inside it, outermost first."""
    yield term
    for part in structs.astuple(term):
        for child in part if isinstance(part, tuple) else (part,):
            if isinstance(child, Term):
                yield from walk(child)


def variables(term: Term) -> list[str]:
    """The variables that a term reads and does not bind itself, in order of first use."""
    bound = {inner.variable for inner in walk(term) if isinstance(inner, Each)}
    return list(dict.fromkeys(t.name for t in walk(term) if isinstance(t, Var) and t.name not in bound))
