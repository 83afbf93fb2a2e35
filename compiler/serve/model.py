"""A checked scenario as data: all of an episode but its rows and tasks, and what it takes to sample those."""

from __future__ import annotations

import random
from dataclasses import dataclass
from decimal import Decimal

from ..language.diagnostics import Span
from ..language.ir import Term
from ..tables.catalog import TablePlan
from ..tables.schema import Kind
from ..timeline.model import Length, WindowPlan
from ..timeline.priors import Prior
from .episode import Hidden, Intended, PolicyState, ServeTask, TaskKind, Visible

QUOTAS = "quotas"
"""How a timeline's tasks are chosen."""


@dataclass(frozen=True)
class Phrase:
    parameters: tuple[str, ...]
    text: Term


@dataclass(frozen=True)
class TaskPlan:
    """A task's arguments are sampled as one row of a table of their own, which `says` knows as `SELF`."""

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
class NumberRange:
    """The range in `set limit = 25..30`. Its values have as many decimal places as its ends."""

    low: Decimal
    high: Decimal

    def sample(self, rng: random.Random, *, other_than: int | Decimal) -> int | Decimal:
        """One of its values, and not `other_than` unless that is the only one."""
        places = max(0, *(-int(end.as_tuple().exponent) for end in (self.low, self.high)))
        first, last = int(self.low.scaleb(places)), int(self.high.scaleb(places))
        units = rng.randint(first, last)
        while first < last and units == Decimal(other_than).scaleb(places):
            units = rng.randint(first, last)
        return Decimal(units).scaleb(-places) if places else units


ParamValue = Term | NumberRange
"""What a `set` step gives a param: an expression, which may read params, or a range."""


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
    is_constant_stated: bool
    """Then it binds each timeline of a pair, and otherwise their mean."""
    evidence: int
    span: Span


@dataclass(frozen=True)
class PolicyStart:
    """The first window's policy. Each episode samples the `params` and `mechanisms` that are named here."""

    state: PolicyState
    params: tuple[str, ...]
    mechanisms: tuple[str, ...]
    documented: dict[str, Term]
    """What the documents give each param, unless that is its sampled first value."""
    documents: dict[str, Term]
    """The author's documents, whose holes may read those values."""

    @property
    def sampled(self) -> tuple[str, ...]:
        return self.params + self.mechanisms


@dataclass(frozen=True)
class GivenTask:
    """A task from a file. `place` is its `file:line`, and `hidden` its class if the file says."""

    place: str
    task: ServeTask
    intended: Intended | None
    """None if the file leaves the outcome to the rules."""
    answer_kind: Kind | None
    hidden: bool | None
    brief: str = ""


@dataclass(frozen=True)
class GivenTasks:
    tasks: tuple[GivenTask, ...]
    span: Span
    are_drawn: bool
    """Whether each window draws from them all. Otherwise the windows take them in order."""


@dataclass(frozen=True)
class ServePlan:
    """Where the `timeline` leaves choices open, `hidden` holds one sample of them."""

    name: str
    labels: dict[str, str]
    visible: Visible
    hidden: Hidden
    tables: dict[str, TablePlan]
    tasks: dict[str, TaskPlan]
    phrases: dict[str, Phrase]
    windows: tuple[ServeWindowPlan, ...]
    timeline: tuple[WindowPlan[ParamValue], ...]
    bounds: ServeBounds
    rule_spans: dict[str, Span]
    start: PolicyStart
    priors: dict[str, Prior]
    """For each param whose type can be sampled from, whether or not it has a value."""
    lengths: tuple[Length, ...]
    """Each window's serving tasks."""
    serving_total: int | None
    sampling: str = QUOTAS
    given: GivenTasks | None = None

    @property
    def plans(self) -> dict[str, TablePlan]:
        """The tables, and those that hold the tasks' arguments."""
        return self.tables | {task.arguments.table.name: task.arguments for task in self.tasks.values()}
