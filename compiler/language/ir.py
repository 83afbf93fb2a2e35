"""Checked expressions, in the form that episodes store. `evaluate.py` gives them their meaning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import get_args

from msgspec import Struct, structs


class _Term(Struct, frozen=True, omit_defaults=True, gc=False, tag_field="is", tag=str.lower):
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
_TERM_TYPES = frozenset(get_args(Term))


def children(term: Term) -> Iterator[Term]:
    """The terms directly inside a term."""
    for part in structs.astuple(term):
        if isinstance(part, tuple):
            yield from part
        elif type(part) in _TERM_TYPES:
            yield part


def walk(term: Term) -> Iterator[Term]:
    """A term and all terms inside it, outermost first."""
    yield term
    for child in children(term):
        yield from walk(child)


def terms_in(part: object) -> Iterator[Term]:
    """The outermost terms in structs and tuples."""
    if isinstance(part, Term):
        yield part
    elif isinstance(part, Struct | tuple):
        for inner in structs.astuple(part) if isinstance(part, Struct) else part:
            yield from terms_in(inner)


def substitute(term: Term, meanings: Mapping[str, Term]) -> Term:
    """A term with some of its variables replaced. The replacements must use no name that it binds."""
    if isinstance(term, Var):
        return meanings.get(term.name, term)
    if isinstance(term, Each):
        inner = {name: meaning for name, meaning in meanings.items() if name != term.variable}
        condition = term.condition and substitute(term.condition, inner)
        return Each(substitute(term.item, inner), term.variable, substitute(term.source, meanings), condition)

    parts = list(structs.astuple(term))
    for position, part in enumerate(parts):
        if isinstance(part, tuple):
            parts[position] = tuple([substitute(item, meanings) for item in part])
        elif type(part) in _TERM_TYPES:
            parts[position] = substitute(part, meanings)
    return type(term)(*parts)


def variables(term: Term) -> list[str]:
    """The variables that a term reads and does not bind itself, in order of first use."""
    return list(_variables(term))


@lru_cache(maxsize=4096)  # The sampler asks about the same few terms for every task.
def _variables(term: Term) -> tuple[str, ...]:
    bound = {inner.variable for inner in walk(term) if isinstance(inner, Each)}
    return tuple(dict.fromkeys(t.name for t in walk(term) if isinstance(t, Var) and t.name not in bound))


def loops(term: Term) -> int:
    """How deep the comprehensions in a term nest."""
    if isinstance(term, Each):
        return max(loops(term.source), *(1 + loops(part) for part in (term.item, term.condition) if part))
    return max(map(loops, children(term)), default=0)
