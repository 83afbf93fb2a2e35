"""Tables and rows, as episodes store them."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from ..language.ir import Term

Scalar = bool | int | str | None
Cell = Scalar | float | tuple[Any, ...] | dict[str, Any]
"""A stored value. A decimal is its digits, with two places, a row is its id, and a date is ISO text.

Lists, records and maps hold cells. A float occurs only in what a given row has beside its declared fields.
"""

SELF = "@"
"""The variable that stands for the row in a table's own terms. No spec can spell it."""


class Kind(Struct, frozen=True, omit_defaults=True):
    """The type of a field or a parameter."""

    name: Literal[
        "integer", "decimal", "flag", "text", "choice", "row", "list", "date", "datetime", "record", "map"
    ]
    members: tuple[str, ...] = ()
    """A choice's words."""
    table: str = ""
    """A row's table."""
    item: Kind | None = None
    """What a list holds."""
    bounds: tuple[Decimal, Decimal] | None = None
    """The range of a number, or of a list's length, where one is declared."""
    optional: bool = False
    """Whether it may be `none`."""
    ordered: bool = False
    """Whether the order of a list's items counts when tables are compared."""
    fields: tuple[tuple[str, Kind], ...] = ()
    """A record's."""
    value: Kind | None = None
    """What a map holds."""

    def part(self, key: str) -> Kind | None:
        """What a record or a map holds under a key. None if that is not declared."""
        return self.value or dict(self.fields).get(key)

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
    own_ids: bool = False
    """Whether its ids come from a file, and so can have any form."""
    key: str = ""
    """The field that holds a row's id, if the rows come with given tasks."""

    @property
    def given(self) -> bool:
        """Given rows are kept and shown as they came, so they may lack fields, and have undeclared ones."""
        return bool(self.key)

    def initial_cells(self) -> dict[str, Cell]:
        """What a new row holds before it is given values: the fixed ones, and `none` where that may be."""
        stored = (field for field in self.fields if not field.computed)
        starts_as_none = not self.given
        return {
            f.name: f.fixed for f in stored if f.fixed is not None or (f.kind.optional and starts_as_none)
        }


class StoredRow(Struct, frozen=True, array_like=True, gc=False):
    """One row. No two rows of an episode have the same id, even in different tables."""

    table: str
    id: str
    cells: dict[str, Cell]
