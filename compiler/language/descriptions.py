"""How the checker's tables say what can be written, and what it means.

The checker decides by these tables. The language server and the reference page read the same ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Described:
    """A word, a type or a function: an example of it, and the manual's sentence about it."""

    example: str
    about: str


@dataclass(frozen=True, eq=False)
class Takes:
    """What can stand in one place, such as an attribute's value or the type after a declaration's colon.

    Attributes:
        what: The manual's phrase for it, such as "a whole number from 1 to 200".
        words: The fixed words that can stand here, such as `rising`, `decimal` or `first_of`.
        names: The kinds of declaration whose names can stand here. An attribute that lists new names, as
            `verdicts` does, counts as a kind.
        is_expression: Whether parameters, local names and the common functions can stand here too.
        only_earlier: Whether a name must be declared above this place.
        is_column: Whether it is text that names a column of the file that the enclosing block reads.
    """

    what: str = ""
    words: Mapping[str, Described] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    is_expression: bool = False
    only_earlier: bool = False
    is_column: bool = False


def words(**sentences: str) -> dict[str, Described]:
    """Bare words, each with its sentence."""
    return {word: Described(word, about) for word, about in sentences.items()}


def expression(what: str, *names: str, functions: Mapping[str, Described] | None = None) -> Takes:
    """An expression that can read the declarations of some kinds, and call some `functions` of its own."""
    return Takes(what, functions or {}, names, is_expression=True)


ANY = words(any="Leaves the choice to each episode, which samples it.")
NONE = words(none="No value, for what is declared `optional`.")
FLAGS = words(true="The boolean value true.", false="The boolean value false.")
