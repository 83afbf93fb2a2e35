"""The types of expressions."""

from __future__ import annotations

from dataclasses import dataclass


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


Type = Simple | Choice | RowOf | ListOf

INTEGER = Simple("a whole number")
DECIMAL = Simple("a number")
FLAG = Simple("true or false")
TEXT = Simple("text")
UNKNOWN = Simple("anything")
"""The type of an empty list's items, and of whatever is already reported as wrong. It fits everywhere."""


def fits(found: Type, wanted: Type) -> bool:
    """Whether a value of type `found` may appear where `wanted` is asked for."""
    match found, wanted:
        case Choice(members), Choice(allowed):
            return set(members) <= set(allowed)
        case ListOf(item), ListOf(allowed):
            return fits(item, allowed)
    return found == wanted or UNKNOWN in (found, wanted) or (found, wanted) == (INTEGER, DECIMAL)


def common(first: Type, second: Type) -> Type | None:
    """The narrowest type that holds values of both, if there is one."""
    match first, second:
        case Choice(some), Choice(others):
            return Choice(tuple(dict.fromkeys(some + others)))
        case ListOf(some), ListOf(others):
            item = common(some, others)
            return item and ListOf(item)
    if second != UNKNOWN and fits(first, second):
        return second
    return first if fits(second, first) else None
