"""Checked expressions, in the form that episodes store. `evaluate.py` gives them their meaning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from msgspec import Struct, structs


class _Term(Struct, frozen=True, omit_defaults=True, tag_field="is", tag=str.lower):
    pass


class Const(_Term, frozen=True):
    """A flag, a whole number, text, a choice's word or `none`."""

    value: bool | int | str | None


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


def children(term: Term) -> Iterator[Term]:
    """The terms directly inside a term."""
    for part in structs.astuple(term):
        yield from (
            child for child in (part if isinstance(part, tuple) else (part,)) if isinstance(child, Term)
        )


def walk(term: Term) -> Iterator[Term]:
    """A term and all terms inside it, outermost first."""
    yield term
    for child in children(term):
        yield from walk(child)


def substitute(term: Term, meanings: Mapping[str, Term]) -> Term:
    """A term with some of its variables replaced. The replacements must use no name that it binds."""
    if isinstance(term, Var):
        return meanings.get(term.name, term)
    if isinstance(term, Each):
        inner = {name: meaning for name, meaning in meanings.items() if name != term.variable}
        condition = term.condition and substitute(term.condition, inner)
        return Each(substitute(term.item, inner), term.variable, substitute(term.source, meanings), condition)

    def part_of(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(part_of, part))
        return substitute(part, meanings) if isinstance(part, Term) else part

    return type(term)(*map(part_of, structs.astuple(term)))


def variables(term: Term) -> list[str]:
    """The variables that a term reads and does not bind itself, in order of first use."""
    bound = {inner.variable for inner in walk(term) if isinstance(inner, Each)}
    return list(dict.fromkeys(t.name for t in walk(term) if isinstance(t, Var) and t.name not in bound))


def loops(term: Term) -> int:
    """How deep the comprehensions in a term nest."""
    if isinstance(term, Each):
        return max(loops(term.source), *(1 + loops(part) for part in (term.item, term.condition) if part))
    return max(map(loops, children(term)), default=0)
