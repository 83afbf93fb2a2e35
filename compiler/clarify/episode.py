"""A clarify episode, which is one question, as datasets and logs store it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..episode import BaseEpisode

ROUNDS = 10
"""How many rounds a question has when nobody says."""


FieldKind = Literal["number", "choice", "text"]


class Fact(Struct, frozen=True, array_like=True):
    """One field of one row: its value as it is written, and what its `says` makes of it."""

    value: str
    phrase: str


class Column(Struct, frozen=True, omit_defaults=True):
    """A field with `says`. Each distinct fact stands once, and `rows` gives each page's by position."""

    name: str
    kind: FieldKind
    facts: tuple[Fact, ...]
    rows: tuple[int, ...]
    choices: tuple[str, ...] = ()
    unit: str = ""
    about: str = ""


class Library(Struct, frozen=True):
    """The pages that a search can find. Every episode carries them all, so they are stored by column."""

    titles: tuple[str, ...]
    columns: tuple[Column, ...]

    def facts(self, page: int) -> dict[str, Fact]:
        return {column.name: column.facts[column.rows[page]] for column in self.columns}


class Visible(Struct, frozen=True, omit_defaults=True):
    """An imported question has no clues and no library."""

    question: str
    rounds: int
    role: str = ""
    clues: dict[str, str] = {}
    """What the question says of each revealed field."""
    library: Library | None = None


class Hidden(Struct, frozen=True, omit_defaults=True):
    answer: str
    context: str
    """What a responder model knows."""
    values: dict[str, str] = {}
    """What the exact responder knows: the target's value of each field."""


class ClarifyEpisode(BaseEpisode, frozen=True, kw_only=True, tag="clarify"):
    visible: Visible
    hidden: Hidden
