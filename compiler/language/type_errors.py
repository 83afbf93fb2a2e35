"""What to say of an expression that has the wrong type, and how to put it right."""

from __future__ import annotations

from typing import NoReturn

from . import syntax
from .diagnostics import spec_error
from .types import (
    DATE,
    DATETIME,
    DECIMAL,
    FLAG,
    INTEGER,
    NONE,
    TEXT,
    Choice,
    ListOf,
    Maybe,
    Type,
    common,
    fits,
)

NEVER_NONE = "Only what is declared with `optional = true` can be `none`."


def advise_test(node: syntax.Expr) -> str:
    text = node.span.text
    return f"Test it first: `{text} != none and …`, or `if {text} == none then … else …`."


def wrong_type(node: syntax.Expr, found: Type, wanted: Type) -> NoReturn:
    raise spec_error("wrong-type", node.span, *mismatch(node, found, wanted))


def mismatch(node: syntax.Expr, found: Type, wanted: Type) -> tuple[str, str]:
    """The message and the hint."""
    text = node.span.text
    if found == NONE:
        hint = NEVER_NONE
    elif isinstance(found, Maybe) and common(found.value, wanted):
        hint = advise_test(node)
    elif found == TEXT and wanted in (DATE, DATETIME):
        hint = f"Write `{'date' if wanted == DATE else 'datetime'}({text})`."
    elif found in (DATE, DATETIME) and fits(wanted, DECIMAL):
        hint = "Measure time with `days(start, end)` or `hours(start, end)`."
    elif wanted == FLAG and fits(found, DECIMAL):
        hint = f"Compare it with something: `{text} > 0`."
    elif found == FLAG and fits(wanted, DECIMAL):
        hint = f"Turn it into a number: `(if {text} then 1 else 0)`."
    elif found == TEXT and (isinstance(wanted, Choice) or wanted in (FLAG, INTEGER, DECIMAL)):
        hint = "Numbers, flags and a choice's words are written without quotes."
    elif (found, wanted) == (DECIMAL, INTEGER):
        hint = f"Round it: `round({text})`."
    elif isinstance(wanted, ListOf) and fits(found, wanted.item):
        hint = f"Put it in brackets: `[{text}]`."
    else:
        hint = f"Write something that is {wanted}."
    return f"`{text}` is {found}, where {wanted} is needed", hint
