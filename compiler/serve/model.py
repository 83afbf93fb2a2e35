"""A checked scenario as data: all of an episode but its rows and tasks, and what it takes to draw those."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from ..language.diagnostics import Span
from ..language.ir import Term
from ..tables.catalog import TablePlan
from .episode import Hidden, TaskKind, Visible


@dataclass(frozen=True)
class Phrase:
    parameters: tuple[str, ...]
    text: Term


@dataclass(frozen=True)
class TaskPlan:
    """A task's arguments are drawn as one row of a table of their own, which `says` knows as `SELF`."""

    kind: TaskKind
    arguments: TablePlan
    missing: dict[str, str]
    """The parameters that stand for rows which do not exist, with their tables."""
    says: Term
    says_span: Span
    share: Decimal | None
    because: Term | None
    """What the documents say of its fixed refusal."""
    single: bool
    """Whether its request is one plain call."""


@dataclass(frozen=True)
class ServeWindowPlan:
    span: Span
    change: Span | None
    """The change that leads to it, if there is one."""
    weights: dict[str, Decimal]
    """Its kinds of task."""
    hidden: Decimal | None
    """Its quota, unless that is left to the sampler."""
    hidden_span: Span


@dataclass(frozen=True)
class ServeBounds:
    """What the certificate asks for."""

    constant: Decimal
    evidence: int
    span: Span


@dataclass(frozen=True)
class ServePlan:
    name: str
    labels: dict[str, str]
    visible: Visible
    hidden: Hidden
    tables: dict[str, TablePlan]
    tasks: dict[str, TaskPlan]
    phrases: dict[str, Phrase]
    windows: tuple[ServeWindowPlan, ...]
    bounds: ServeBounds
    rule_spans: dict[str, Span]

    @property
    def plans(self) -> dict[str, TablePlan]:
        """The tables, and those that hold the tasks' arguments."""
        return self.tables | {task.arguments.table.name: task.arguments for task in self.tasks.values()}
