"""A checked clarify scenario: what it takes to sample its episodes."""

from __future__ import annotations

from dataclasses import dataclass

from ..language.diagnostics import Span
from ..language.ir import Term
from ..tables.catalog import Catalog
from ..tables.schema import TableField

CLUES = "clues"
"""The variable that tells the revealed fields in a task's `says`."""
NO_CHANGE = "every question is an episode of its own, so nothing lasts that could change"


@dataclass(frozen=True)
class QuestionKind:
    """One kind of question. Its terms know the target as `variable`."""

    name: str
    variable: str
    table: str
    fields: tuple[TableField, ...]
    """Those that pages show and the asker knows."""
    reveal: tuple[str, ...]
    lookalikes: tuple[int, int]
    answer: Term
    says: Term
    spans: dict[str, Span]
    """Where the value of each attribute is written, and `rounds`."""


@dataclass(frozen=True)
class ClarifyWindow:
    name: str
    test: int
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class ClarifyPlan:
    domain: str
    role: str
    rounds: int
    catalog: Catalog
    tasks: dict[str, QuestionKind]
    windows: tuple[ClarifyWindow, ...]
