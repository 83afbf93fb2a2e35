"""The types of expressions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .ir import Term


@dataclass(frozen=True)
class Simple:
    """A type with no parts, known by how messages call it. Protocols add their own."""

    description: str

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Choice:
    """One of some bare words."""

    members: tuple[str, ...]

    def __str__(self) -> str:
        return f"one of {', '.join(self.members)}"


@dataclass(frozen=True)
class RowOf:
    table: str

    def __str__(self) -> str:
        return f"a row of `{self.table}`"


@dataclass(frozen=True)
class ListOf:
    item: Type

    def __str__(self) -> str:
        return "a list" if self.item == UNKNOWN else f"a list in which each is {self.item}"


@dataclass(frozen=True)
class Maybe:
    """The type of an optional value: one of type `value`, or `none`."""

    value: Type

    def __str__(self) -> str:
        return "`none`" if self.value == UNKNOWN else f"{self.value} or `none`"


@dataclass(frozen=True)
class RecordOf:
    """Named values that have no id of their own."""

    fields: tuple[tuple[str, Type], ...]

    def __str__(self) -> str:
        return f"a record of {', '.join(f'`{name}` ({kind})' for name, kind in self.fields)}"


@dataclass(frozen=True)
class MapOf:
    """Values under keys of text."""

    item: Type

    def __str__(self) -> str:
        return f"a map in which each is {self.item}"


Type = Simple | Choice | RowOf | ListOf | Maybe | RecordOf | MapOf

INTEGER = Simple("a whole number")
DECIMAL = Simple("a number")
FLAG = Simple("true or false")
TEXT = Simple("text")
DATE = Simple("a date")
DATETIME = Simple("a date with a time")
UNKNOWN = Simple("anything")
"""The type of an empty list's items, and of whatever is already reported as wrong. It fits everywhere."""
NONE = Maybe(UNKNOWN)


class Typed(NamedTuple):
    term: Term
    type: Type


def required(found: Type) -> Type:
    """A type without `none`."""
    return found.value if isinstance(found, Maybe) else found


def fits(found: Type, wanted: Type) -> bool:
    """Whether a value of type `found` may appear where `wanted` is asked for."""
    match found, wanted:
        case Choice(members), Choice(allowed):
            return set(members) <= set(allowed)
        case (ListOf(item), ListOf(allowed)) | (MapOf(item), MapOf(allowed)):
            return fits(item, allowed)
        case RecordOf(some), RecordOf(others):
            given, needed = dict(some), dict(others)
            no_extras = given.keys() <= needed.keys()
            return no_extras and all(fits(given.get(name, NONE), kind) for name, kind in others)
        case _, Maybe(allowed):
            return fits(required(found), allowed)
    return found == wanted or UNKNOWN in (found, wanted) or (found, wanted) == (INTEGER, DECIMAL)


def common(first: Type, second: Type) -> Type | None:
    """The narrowest type that holds values of both, if there is one."""
    match first, second:
        case Choice(some), Choice(others):
            return Choice(tuple(dict.fromkeys(some + others)))
        case ListOf(some), ListOf(others):
            item = common(some, others)
            return item and ListOf(item)
        case RecordOf(some), RecordOf(others) if dict(some).keys() == dict(others).keys():
            both = [(name, common(kind, dict(others)[name])) for name, kind in some]
            shared = tuple((name, kind) for name, kind in both if kind)
            return RecordOf(shared) if len(shared) == len(some) else None
        case (Maybe(), _) | (_, Maybe()):
            value = common(required(first), required(second))
            return value and Maybe(value)
    if second != UNKNOWN and fits(first, second):
        return second
    return first if fits(second, first) else None
