"""How a protocol turns judgements into metrics."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

from ..records import BaseJudgement, ProtocolRecord

J = TypeVar("J", bound=BaseJudgement)

Group = tuple[str, ...]
"""A path into the scores: `()` is the whole run, and `("scenarios", "a")` one breakdown of it."""

Limits = tuple[float, float]
"""The lowest and the highest value that a metric can take."""

Stratum = tuple[str, ...]
"""An episode's place on each factor that the design balances, the weightiest first."""

COUNT = (0.0, math.inf)
UNBOUNDED = (-math.inf, math.inf)


class MetricTerm(Struct, frozen=True, gc=False):
    """One task's contribution to a metric.

    Every metric is Σ amount / Σ weight, which covers means, shares and micro-averages alike.
    One with several `part`s is the plain mean of its parts' ratios.
    A part may have `side`s, such as classes of task, with amounts from -1 to 1. They weigh alike, and being
    right on just one of them gives 0. The part counts only if it has two or more.
    """

    metric: str
    amount: float
    weight: float = 1
    part: str = ""
    side: bool | str | None = None


class Scored(NamedTuple, Generic[J]):
    """A judged task and its place in the run. `first` marks the first task of its episode's plan."""

    task: str
    first: bool
    scenario: str
    labels: Mapping[str, str]
    judgement: J


BriefingReader = Callable[[str], ProtocolRecord | None]
"""From the name of a task to what its agent was told at the start, if the log has that."""


class TaskTable(NamedTuple):
    """A table that a protocol adds to `export`, which puts the run and the episode before its columns."""

    columns: Mapping[str, type]
    """`str`, `int`, `float`, `bool`, or `object` for what nests."""
    rows: Callable[[Scored[Any]], Iterable[Mapping[str, object]]]
    """The rows of one judged task."""


class RunSummary(NamedTuple):
    """What a protocol adds to the scores of a whole run: more metrics, and notes."""

    metrics: Mapping[str, float] = {}
    notes: tuple[str, ...] = ()


class Scorer(ABC, Generic[J]):
    """The log's part of a protocol: what the entry point `NAME.scorer` gives."""

    briefing: ClassVar[type[ProtocolRecord]]
    observation: ClassVar[type[ProtocolRecord]]
    judgement: ClassVar[type[BaseJudgement]]
    """The types of the protocol's three records, each tagged with its name."""

    headline: ClassVar[tuple[str, ...]]
    """The metrics that a run always reports, as null if need be. See `leading` for which ranks runs."""

    ranges: ClassVar[Mapping[str, Limits]] = {}
    """The values that a metric can take, where they are not 0 to 1. Intervals stay inside them."""

    balanced: ClassVar[tuple[str, ...]] = ()
    """The labels that episodes take in turn and not by chance. Intervals are stratified by them."""

    unit: ClassVar[str] = "episodes"
    """What coverage counts: `episodes`, each scored once all its tasks are, or `tasks`."""

    has_branches: ClassVar[bool] = False
    """Whether an episode's tasks are alternatives to each other, rather than parts of one sequence."""

    repeats_note: ClassVar[str | None] = None
    """What scores and comparisons say of a run with repeats, which intervals never count as new units."""

    listed_breakdowns: ClassVar[tuple[str, ...]] = ("scenarios",)
    """The breakdowns that a run's scores always have, empty if need be."""

    default_breakdown: ClassVar[str | None] = None
    """The breakdown that the command line prints unasked, where it has several groups."""

    tables: ClassVar[Mapping[str, TaskTable]] = {}
    """The protocol's own tables for `export`, by name."""

    memory_metric: ClassVar[str | None] = None
    """The metric in which `compare` gives the gain from memory. By default, the leading one."""

    def limits(self, metric: str) -> Limits:
        return self.ranges.get(metric, (0.0, 1.0))

    def stratum(self, scenario: str, labels: Mapping[str, str]) -> Stratum:
        return (*(labels.get(name, "") for name in self.balanced), scenario)

    def leading(self, known: Container[str]) -> tuple[str, ...]:
        """The headline, from its first metric that has a value. That one ranks runs."""
        first = next((index for index, name in enumerate(self.headline) if name in known), 0)
        return self.headline[first:]

    def floor_terms(self, tasks: Sequence[Scored[J]], briefing: BriefingReader) -> Iterable[MetricTerm]:
        """The terms that a trivial agent would earn on one episode's judged tasks, in the whole run.

        An amount of NaN says that the metric's floor is unknown.
        """
        return ()

    def summary(
        self, labels: Mapping[str, Mapping[str, str]], values: Mapping[str, float], whole: bool
    ) -> RunSummary:
        """What only the run as a whole can show.

        Args:
            labels: Those of each of its scenarios.
            values: Its metrics that have one.
            whole: Whether all that the coverage counts has a score.
        """
        return RunSummary()

    def passes(self, scored: Scored[J]) -> Iterable[MetricTerm]:
        """For pass^k: a term of 1 or 0 for each thing in a task that can be passed, in a fixed order."""
        return ()

    def has_memory(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run with these stored settings remembers from task to task.

        `compare` reports the gain from memory where exactly one of two runs does.
        """
        return False

    def shard_identity(self, history: Sequence[Mapping[str, Any]]) -> dict[str, object]:
        """What the shards of a run must agree on, among the options that a resume can change.

        `history` has the stored settings of a shard's start and of each resume.
        """
        return {}

    def covers(self, task: str) -> bool:
        """Whether a task counts in the coverage, and its faults in the run's."""
        return True

    @abstractmethod
    def terms(self, scored: Scored[J]) -> Iterable[tuple[Iterable[Group], Iterable[MetricTerm]]]:
        """A task's terms, in sets that each go to some groups.

        A set is read at most once, and only if one of its groups is wanted. So a generator saves work.
        """
