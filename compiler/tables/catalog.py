"""Checked tables: what episodes store of them, and what it takes to sample their rows."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..language.diagnostics import Span
from ..language.ir import Term
from ..language.typecheck import Scope
from .distributions import Domain
from .schema import StoredRow, Table


@dataclass(frozen=True)
class RowRequirement:
    """A condition on a row, which its term knows as `SELF`."""

    condition: Term
    span: Span


@dataclass(frozen=True)
class FileRows:
    """The rows of a file, in its order, and the line of each."""

    path: str
    records: list[StoredRow]
    lines: list[int]


@dataclass
class TablePlan:
    """How the rows of one table are sampled."""

    table: Table
    span: Span
    rows: int | None = None
    shared: bool = False
    """Whether its rows are sampled once an episode: it has `rows`, or its parent is shared."""
    domains: dict[str, Domain] = field(default_factory=dict)
    """The sampled fields. The others are fixed, computed, or refer to the parent."""
    empty: dict[str, float] = field(default_factory=dict)
    """How often each optional field is sampled as `none`."""
    unique: list[str] = field(default_factory=list)
    requirements: list[RowRequirement] = field(default_factory=list)
    spans: dict[str, Span] = field(default_factory=dict)
    """Where each field is declared."""
    file: FileRows | None = None
    """Its rows, if they are read and not sampled."""


@dataclass(frozen=True)
class Catalog:
    """A scenario's tables. After an error, only `scope` is sure to be whole."""

    plans: dict[str, TablePlan]
    scope: Scope
    """Knows every table's fields and every choice's words."""

    @property
    def tables(self) -> tuple[Table, ...]:
        return tuple(plan.table for plan in self.plans.values())
