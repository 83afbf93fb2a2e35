"""Tables and rows, as episodes store them."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from ..language.ir import Term

Scalar = bool | int | str
Cell = Scalar | tuple[Scalar, ...]
"""A stored value. A decimal is its digits, with two places, and a row is its id."""

SELF = "@"
"""The variable that stands for the row in a table's own terms. No spec can spell it."""


class Kind(Struct, frozen=True, omit_defaults=True):
    """The type of a field or a parameter."""

    name: Literal["integer", "decimal", "flag", "text", "choice", "row", "list"]
    members: tuple[str, ...] = ()
    """A choice's words."""
    table: str = ""
    """A row's table."""
    item: Kind | None = None
    """What a list holds."""
    bounds: tuple[Decimal, Decimal] | None = None
    """The range of a number, or of a list's length, where one is declared."""

    @property
    def target(self) -> str:
        """The table that a row, or a list of rows, is from. Empty for any other kind."""
        return (self.item or self).table


class TableField(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Kind
    about: str = ""
    unit: str = ""
    shown: bool = True
    """Whether an agent sees it when it reads the row."""
    many: bool = False
    """Whether it lists the row's children. Each refers back in a field named after this table."""
    fixed: Cell | None = None
    """The value that every row starts with."""
    computed: Term | None = None
    """Its value, from other fields. It is worked out at each reading and never stored."""
    says: Term | None = None
    """The field as a phrase."""


class Table(Struct, frozen=True, omit_defaults=True):
    name: str
    prefix: str
    """What the ids of its rows start with."""
    fields: tuple[TableField, ...]
    about: str = ""
    parent: str = ""
    """The table whose `many` field holds these rows, if any."""


class StoredRow(Struct, frozen=True, array_like=True):
    """One row. No two rows of an episode have the same id, even in different tables."""

    table: str
    id: str
    cells: dict[str, Cell]
