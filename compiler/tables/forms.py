"""How a `table` and its fields are written."""

from __future__ import annotations

from typing import Annotated

from ..language import attributes, syntax
from ..language.attributes import Attributes, Expression, Flag, Text, Word, reader
from ..language.blocks import Form
from ..language.data_files import FILE
from ..language.descriptions import FLAGS, Takes, expression
from ..language.library import LIBRARY
from .dependencies import MAX_ROWS
from .field_types import A_TYPE
from .from_file import ColumnAttributes

USUALLY_EMPTY = 0.2

_ROWS = Takes(f"a whole number from 1 to {MAX_ROWS:,}, or a file", FILE)


def _over_fields(what: str) -> Takes:
    return expression(what, "field", "let", functions=LIBRARY)


def _rows(node: syntax.Expr) -> int | syntax.File:
    return node if isinstance(node, syntax.File) else attributes.whole(node, 1, MAX_ROWS)


class TableAttributes(Attributes):
    rows: Annotated[int | syntax.File | None, reader(_rows, _ROWS)] = None
    """Makes the table shared: its rows are sampled once for the stream, with their children, or read from a
    file. Any other table gets fresh rows for each task. A shared row can refer only to shared rows."""
    key: Annotated[Word, Takes("a field of text", names=("field",))] | None = None
    """For a table whose rows come with given tasks, the field that holds their ids."""
    about: Text = ""
    """A note for the agent."""
    prefix: Text | None = None
    """What each row's random id starts with. By default, the ids of a table `order` are like
    `ORD-4821937`."""


def _empty_share(node: syntax.Expr) -> float | None:
    """`optional = true`, or the share of sampled rows that have `none`. None if it is not optional."""
    if isinstance(node, syntax.Number):
        return float(attributes.share(node))
    return USUALLY_EMPTY if attributes.flag(node) else None


class FieldAttributes(ColumnAttributes):
    optional: Annotated[float | None, reader(_empty_share, Takes("true, false or a share", FLAGS))] = None
    """The field can be `none`, which it is in 20% of sampled rows unless you give another share. If its type
    has nothing to sample from, it starts as `none`. In a file an empty cell is `none`, and so is `N/A`,
    `NULL` or `-` among numbers, dates and flags."""
    about: Text = ""
    """A note for the agent."""
    unit: Text = ""
    """The unit that the agent is told."""
    says: Annotated[Expression, _over_fields("text")] | None = None
    """The field in words, such as `"weighs {weight} kg"`. It puts the field on a pitch's sheet or a clarify
    page. A flag needs both sides: `if lit then "has lights" else "has no lights"`."""
    step: Annotated[Expression, Takes("a number")] | None = None
    """The spacing of the numbers that are sampled from a range, starting at its low end."""
    unique: Flag = False
    """No two shared rows, and no two rows of one task, have the same value."""
    shown: Flag = True
    """With `false`, no tool or page shows the field. Use it for the parts of a computed field."""


_FIELD = Form(
    "field price: decimal(8..400)",
    needs="name type",
    may="value body",
    about="A value of each row, which is sampled from its type or read from a file's column. A value after "
    "`=` is what every row starts with or, if it reads other fields, is computed whenever it is read. A "
    "table's name as the type makes a reference: to any row of a shared table, or to a new row of a fresh "
    "one.",
    attributes=FieldAttributes,
    parts={"type": A_TYPE, "value": _over_fields("a value")},
)
_REQUIRE = Form(
    "require balance <= limit",
    about="A condition that every sampled row meets. A file's row that fails it is an error.",
    parts={"value": _over_fields("a condition")},
)
TABLE = Form(
    "table product { field price: decimal(8..400) }",
    needs="name body",
    about="A table of rows. Every row has an `id` as well as its fields.",
    attributes=TableAttributes,
    forms={"field": _FIELD, "require": _REQUIRE},
)
