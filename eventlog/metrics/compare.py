"""Two runs on the same episodes: paired differences, and where they diverge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..errors import LogError
from ..events import Acted, Data, Event, Judged, Observed, Planned
from ..registry import scorer_of
from ..store.reader import Log, LogLike, Run, opened
from .aggregate import WHOLE_RUN, Aggregator, Units, judged, only
from .intervals import CONFIDENCE, LEAD_CONFIDENCE, Estimate, joint_confidence, units_needed
from .run_score import lineage
from .series import Series

_EPISODES_LISTED = 5

Pair = tuple[Event[Planned], Event[Planned]]


class Difference(Struct, frozen=True):
    """`difference` is b minus a. The verdict says which is higher, and is None without an interval."""

    a: float | None
    b: float | None
    difference: Estimate
    verdict: Literal["a", "b", "unclear"] | None
    episodes_needed: int | None = None
    """How many episodes in all a difference of `detect` takes, if that was given and the runs can tell."""


class Divergence(Struct, frozen=True):
    """The first place where two runs saw, did or were judged otherwise, and what each has there."""

    episode: str
    repeat: int
    task: str
    place: str
    a: str
    b: str


class EpisodeDifference(Struct, frozen=True):
    """One episode's value of the protocol's leading metric, in each run."""

    episode: str
    repeat: int
    a: float
    b: float
    parting: Divergence | None


class Comparison(Struct, frozen=True):
    """Only tasks that both runs finished are compared. `episodes` are those that differ most."""

    a: str
    b: str
    protocol: str
    paired: int
    metrics: dict[str, Difference]
    memory_gain: Estimate | None
    """Where exactly one run has no memory: the other's lead in the scorer's `memory_metric`."""
    episodes: list[EpisodeDifference]
    parting: Divergence | None
    notes: list[str]
    confidence: float = CONFIDENCE
    """The level of each interval in `metrics`, chosen so that all hold together 95 times in 100."""
    lead_confidence: float = CONFIDENCE
    """That of the first one. It differs if `--until` watched it."""
    faults: dict[Literal["a", "b"], dict[str, int]] = {}
    """Each agent's, by kind, in the tasks that are compared."""


def compare(
    log: LogLike,
    a: str,
    b: str,
    *,
    log_b: LogLike | None = None,
    branch: str | None = None,
    detect: float | None = None,
) -> Comparison:
    """Compare two runs by paired differences, over the tasks that both finished.

    Args:
        log: The path of a log, or an open `Log`.
        a: The name of the first run.
        b: The name of the second run. Differences are `b` minus `a`.
        log_b: The log that holds `b`, if it is another.
        branch: The one branch to compare. By default the figures are of the first that both runs have.
        detect: A difference, in the metrics' own units. With the two runs as a pilot, each metric says how
            many episodes give it a verdict 80 times in 100.

    Raises:
        LogError: The runs are of different protocols, met different episodes, or share no finished task.
    """
    if detect is not None and not detect > 0:
        raise LogError(f"The difference to detect must be above 0, and {detect} is not.")
    with opened(log) as first, opened(first if log_b is None else log_b) as second:
        return _PairedRuns(first, first.run(a), second, second.run(b), branch).compare(detect)


def first_divergence(log_a: Log, a: Event[Planned], log_b: Log, b: Event[Planned]) -> Divergence | None:
    """Where two runs of an episode first diverge, if they do."""
    first, second = log_a.tasks(a, Observed, Acted, Judged), log_b.tasks(b, Observed, Acted, Judged)
    for task in (task for task in a.data.tasks if task in first and task in second):
        for one, other in zip(first[task], second[task], strict=False):
            if (one.place, _record(one)) != (other.place, _record(other)):
                return Divergence(
                    one.episode, one.repeat, task, one.place, str(_record(one)), str(_record(other))
                )
    return None


class _PairedRuns:
    def __init__(self, log_a: Log, a: Run, log_b: Log, b: Run, branch: str | None = None) -> None:
        if a.started.protocol != b.started.protocol:
            raise LogError(f"`{a.name}` is {a.started.protocol} and `{b.name}` is {b.started.protocol}.")
        self._sides = ((log_a, a), (log_b, b))
        self._names = f"`{a.name}` and `{b.name}`"
        self._scorer = scorer_of(a.started.protocol)
        self._branch = branch

    def _plans(self, log: Log, run: Run) -> list[Event[Planned]]:
        plans = log.plan(run.name)
        if self._branch is None:
            return plans
        plans = [only(plan, self._branch) for plan in plans if self._branch in plan.data.tasks]
        if not plans or not self._scorer.has_branches:
            raise LogError(f"`{run.name}` has no branch `{self._branch}`.")
        return plans

    def pairs(self) -> list[Pair]:
        first, second = (
            {(p.episode, p.repeat): p for p in self._plans(log, run)} for log, run in self._sides
        )
        pairs = [(first[key], second[key]) for key in first if key in second]
        for one, other in pairs:
            if one.data.pairing != other.data.pairing:
                raise LogError(
                    f"{self._names} played different episodes under the id {one.episode}, so they cannot be "
                    "paired. Run both on one compiled dataset, or on the same spec and seed."
                )
        if not pairs:
            raise LogError(f"{self._names} played different episodes: they have none in common.")
        return pairs

    def compare(self, detect: float | None) -> Comparison:
        (_, a), (_, b) = self._sides
        pairs, units = self.pairs(), Units(*self._sides)
        aggregators = (Aggregator(self._scorer, WHOLE_RUN), Aggregator(self._scorer, WHOLE_RUN))
        by_unit: dict[int, Pair] = {}
        faults = (Counter[str](), Counter[str]())
        shared = 0
        for pair in pairs:
            sides = [judged(log, run.name, plan) for (log, run), plan in zip(self._sides, pair, strict=True)]
            common = {scored.task for scored in sides[0]} & {scored.task for scored in sides[1]}
            leading = next((task for task in pair[0].data.tasks if task in pair[1].data.tasks), None)
            for aggregator, counts, side in zip(aggregators, faults, sides, strict=True):
                for scored in (scored for scored in side if scored.task in common):
                    aggregator.add(units.of(pair[0]), scored._replace(first=scored.task == leading))
                    if self._scorer.covers(scored.task):
                        counts.update(scored.judgement.faults)
            if common:
                by_unit.setdefault(units.of(pair[0]), pair)
            shared += len(common)
        if not by_unit:
            raise LogError(f"{self._names} have no finished task in common. Did they run the same tasks?")

        first, second = (aggregator.series()[()] for aggregator in aggregators)
        reported = dict.fromkeys(
            name for name in (*self._scorer.headline, *first) if name in first and name in second
        )
        names = [name for name in reported if None not in (first[name].value(), second[name].value())]
        # With a dozen metrics at 95% each, two runs of one agent would often differ.
        confidence = lead_confidence = joint_confidence(len(names))
        if units.is_sequential:
            lead_confidence = LEAD_CONFIDENCE
            confidence = 1 - (LEAD_CONFIDENCE - CONFIDENCE) / max(1, len(names) - 1)
        metrics = {}
        for name in names:
            sides, limits = (first[name], second[name]), self._scorer.limits(name)
            found = units.difference(*sides, limits, confidence if metrics else lead_confidence)
            metrics[name] = _with_verdict(*sides, found)
            if detect:
                needed = units_needed(*sides, units.strata, limits, detect, joint_confidence(len(names)))
                metrics[name] = replace(metrics[name], episodes_needed=needed)
        lead = next(iter(metrics), "")
        for name in reported:  # what either run has no value for comes last
            metrics.setdefault(name, Difference(first[name].value(), second[name].value(), Estimate(), None))
        remembered = self._scorer.memory_metric or lead
        return Comparison(
            a=a.name,
            b=b.name,
            protocol=a.started.protocol,
            paired=len(by_unit),
            metrics=metrics,
            memory_gain=self._memory_gain(first, second, remembered, units),
            episodes=self._differing_most(first[lead], second[lead], by_unit),
            parting=next(filter(None, map(self._divergence, pairs)), None),
            notes=[*self._notes(pairs, shared), *units.notes()],
            confidence=confidence,
            lead_confidence=lead_confidence,
            faults={"a": dict(faults[0]), "b": dict(faults[1])},
        )

    def _memory_gain(
        self, first: Mapping[str, Series], second: Mapping[str, Series], metric: str, units: Units
    ) -> Estimate | None:
        a_remembers, b_remembers = (self._scorer.has_memory(run.settings) for _, run in self._sides)
        if a_remembers == b_remembers:
            return None
        without, with_memory = (first, second) if b_remembers else (second, first)
        return units.difference(without[metric], with_memory[metric], self._scorer.limits(metric))

    def _differing_most(
        self, first: Series, second: Series, pairs: dict[int, Pair]
    ) -> list[EpisodeDifference]:
        a, b = first.by_unit(), second.by_unit()
        gaps = {unit: abs(a[unit] - b[unit]) for unit in a if unit in b}
        differing = [unit for unit, gap in gaps.items() if gap > 1e-12]
        differing.sort(key=lambda unit: -gaps[unit])
        listed = []
        for unit in differing[:_EPISODES_LISTED]:
            plan, _ = pairs[unit]
            divergence = self._divergence(pairs[unit])
            listed.append(EpisodeDifference(plan.episode, plan.repeat, a[unit], b[unit], divergence))
        return listed

    def _notes(self, pairs: list[Pair], shared: int) -> Iterator[str]:
        for log, run in self._sides:
            plans = (plan for plan in self._plans(log, run) if not run.is_settled or log.is_played(plan))
            left = sum(len(plan.data.tasks) for plan in plans) - shared
            if left > 0:
                yield f"{left} tasks of {run.name} are left out, since they are not finished in both runs."
        if all(one.data.content == other.data.content for one, other in pairs):
            return
        if any(link.change is not None for log, run in self._sides for link in lineage(log, run)):
            yield "The runs met the same tasks under different rules, since a fork changed them."
        else:
            yield "The runs met the same tasks under the same rules, with different feedback."

    def _divergence(self, pair: Pair) -> Divergence | None:
        (log_a, _), (log_b, _) = self._sides
        return first_divergence(log_a, pair[0], log_b, pair[1])


def _with_verdict(first: Series, second: Series, found: Estimate) -> Difference:
    verdict = None
    if found.low is not None and found.high is not None:
        if found.low > 0:
            verdict = "b"
        elif found.high < 0:
            verdict = "a"
        else:
            verdict = "unclear"
    return Difference(first.value(), second.value(), found, verdict)


def _record(event: Event[Data]) -> object:
    match event.data:
        case Observed(record) | Judged(record):
            return record
        case Acted(action):
            return replace(action, output_tokens=0)  # the same call may take other words
    return None
