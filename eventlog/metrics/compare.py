"""Two runs on the same episodes, or two sets of seeds: paired differences, and where they diverge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from ..errors import LogError
from ..events import Acted, Data, Event, Judged, Observed, Planned
from ..registry import scorer_of
from ..store.reader import Log, LogLike, opened
from ..wording import counted
from .aggregate import WHOLE_RUN, Aggregator, RunPlans, Units, judged, only
from .coordinates import shown_seed
from .intervals import CONFIDENCE, LEAD_CONFIDENCE, Estimate, joint_confidence, units_needed
from .run_score import lineage
from .series import Series

_EPISODES_LISTED = 5


class Side(NamedTuple):
    """One run, or several that differ only in their seeds or shards."""

    name: str
    runs: Sequence[RunPlans]

    @classmethod
    def named(cls, log: Log, run: str) -> Side:
        return cls(run, [RunPlans.whole(log, log.run(run))])


class Pair(NamedTuple):
    """One episode and repeat, as a run of each side played it."""

    runs: tuple[RunPlans, RunPlans]
    plans: tuple[Event[Planned], Event[Planned]]
    seed: int | str | None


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
    seed: int | str | None = None
    """Given where seeds are pooled, since their episodes have the same ids."""


class EpisodeDifference(Struct, frozen=True):
    """One episode's value of the protocol's leading metric, in each run."""

    episode: str
    repeat: int
    a: float
    b: float
    parting: Divergence | None
    seed: int | str | None = None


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
    """Each agent's, by kind, in the tasks that the metrics rest on."""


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
    with opened(log) as first, opened(first if log_b is None else log_b) as second:
        return PairedRuns(Side.named(first, a), Side.named(second, b), branch).compare(detect)


def first_divergence(log_a: Log, a: Event[Planned], log_b: Log, b: Event[Planned]) -> Divergence | None:
    """Where the transcripts of an episode first differ, if they do."""
    first, second = log_a.tasks(a, Observed, Acted, Judged), log_b.tasks(b, Observed, Acted, Judged)
    for task in (task for task in a.data.tasks if task in first and task in second):
        for one, other in zip(first[task], second[task], strict=False):
            if (one.place, _text(one)) != (other.place, _text(other)):
                # If one run only took an extra turn, that is the place, and not the turn that both come to.
                place = other.place if any(e.place == one.place for e in second[task]) else one.place
                return Divergence(a.episode, a.repeat, task, place, _text(one), _text(other))
    return None


class PairedRuns:
    """Raises `LogError` unless the sides have episodes in common. Several runs are paired seed by seed."""

    def __init__(self, a: Side, b: Side, branch: str | None = None) -> None:
        self._protocol, other = (side.runs[0].run.started.protocol for side in (a, b))
        if self._protocol != other:
            raise LogError(f"`{a.name}` is {self._protocol} and `{b.name}` is {other}.")
        self._names = f"`{a.name}` and `{b.name}`"
        self._scorer = scorer_of(self._protocol)
        self._sides = [self._in_branch(side, branch) if branch else side for side in (a, b)]
        self._by_seed = any(len({each.run.seed for each in side.runs}) > 1 for side in (a, b))
        first, second = map(self._plays, self._sides)
        self.pairs: list[Pair] = []
        for key in (key for key in first if key in second):
            (ours, one), (theirs, other) = first[key], second[key]
            seed = shown_seed(ours.run.seed) if self._by_seed else None
            self.pairs.append(Pair((ours, theirs), (one, other), seed))
            if one.data.pairing != other.data.pairing:
                raise LogError(
                    f"{self._names} played different episodes under the id {one.episode}, so they cannot be "
                    "paired. Run both on one compiled dataset, or on the same spec and seed."
                )
        if not self.pairs:
            raise LogError(f"{self._names} played different episodes or seeds: they have none in common.")

    def _in_branch(self, side: Side, branch: str) -> Side:
        runs = [
            each._replace(plans=[only(plan, branch) for plan in each.plans if branch in plan.data.tasks])
            for each in side.runs
        ]
        if not any(each.plans for each in runs) or not self._scorer.has_branches:
            raise LogError(f"`{side.name}` has no branch `{branch}`.")
        return Side(side.name, runs)

    def _plays(self, side: Side) -> dict[object, tuple[RunPlans, Event[Planned]]]:
        found: dict[object, tuple[RunPlans, Event[Planned]]] = {}
        for each in side.runs:
            for plan in each.plans:
                key = (self._by_seed and each.run.seed, plan.episode, plan.repeat)
                if (earlier := found.setdefault(key, (each, plan))[0]) is not each:
                    both = f"`{earlier.run.name}` and `{each.run.name}`"
                    raise LogError(f"{both} played {plan.episode} with the same seed. Name one of them.")
        return found

    def compare(self, detect: float | None = None) -> Comparison:
        if detect is not None and not detect > 0:
            raise LogError(f"The difference to detect must be above 0, and {detect} is not.")
        units = Units(*{id(each): each for pair in self.pairs for each in pair.runs}.values())
        aggregators = (Aggregator(self._scorer, WHOLE_RUN), Aggregator(self._scorer, WHOLE_RUN))
        by_unit: dict[int, Pair] = {}
        faults = (Counter[str](), Counter[str]())
        shared = 0
        for pair in self.pairs:
            sides = [
                judged(each.log, plan.run, plan) for each, plan in zip(pair.runs, pair.plans, strict=True)
            ]
            common, (one, other) = {s.task for s in sides[0]} & {s.task for s in sides[1]}, pair.plans
            leading = next((task for task in one.data.tasks if task in other.data.tasks), None)
            for aggregator, counts, side in zip(aggregators, faults, sides, strict=True):
                for scored in (scored for scored in side if scored.task in common):
                    is_leading = scored.task == leading
                    aggregator.add(units.of(one), scored._replace(first=is_leading))
                    if is_leading if self._scorer.has_branches else self._scorer.covers(scored.task):
                        counts.update(scored.judgement.faults)
            if common:
                by_unit.setdefault(units.of(one), pair)
            shared += len(common)
        if not by_unit:
            raise LogError(f"{self._names} have no finished task in common. Did they run the same tasks?")

        first, second = (aggregator.series()[()] for aggregator in aggregators)
        reported = dict.fromkeys(
            name for name in (*self._scorer.headline, *first) if name in first and name in second
        )
        names = [name for name in reported if None not in (first[name].value(), second[name].value())]
        # With a dozen metrics at 95% each, two runs of one agent would often differ.
        confidence = lead_confidence = joint = joint_confidence(len(names))
        if units.is_sequential:
            lead_confidence = LEAD_CONFIDENCE
            confidence = 1 - (LEAD_CONFIDENCE - CONFIDENCE) / max(1, len(names) - 1)
        metrics = {}
        for name in names:
            sides, limits = (first[name], second[name]), self._scorer.limits(name)
            found = units.difference(*sides, limits, confidence if metrics else lead_confidence)
            needed = units_needed(*sides, units.strata, limits, detect, joint) if detect else None
            metrics[name] = Difference(sides[0].value(), sides[1].value(), found, _verdict(found), needed)
        lead = next(iter(metrics), "")
        for name in reported:  # what either run has no value for comes last
            metrics.setdefault(name, Difference(first[name].value(), second[name].value(), Estimate(), None))
        remembered = self._scorer.memory_metric or lead
        return Comparison(
            a=self._sides[0].name,
            b=self._sides[1].name,
            protocol=self._protocol,
            paired=len(by_unit),
            metrics=metrics,
            memory_gain=self._memory_gain(first, second, remembered, units),
            episodes=self._differing_most(first[lead], second[lead], by_unit),
            parting=next(filter(None, map(_divergence, self.pairs)), None),
            notes=[*self._notes(shared), *units.notes()],
            confidence=confidence,
            lead_confidence=lead_confidence,
            faults={"a": dict(faults[0]), "b": dict(faults[1])},
        )

    def _memory_gain(
        self, first: Mapping[str, Series], second: Mapping[str, Series], metric: str, units: Units
    ) -> Estimate | None:
        a_remembers, b_remembers = (
            self._scorer.has_memory(side.runs[0].run.settings) for side in self._sides
        )
        if a_remembers == b_remembers:
            return None
        without, with_memory = (first, second) if b_remembers else (second, first)
        return units.difference(without[metric], with_memory[metric], self._scorer.limits(metric))

    def _differing_most(
        self, first: Series, second: Series, pairs: dict[int, Pair]
    ) -> list[EpisodeDifference]:
        a, b = first.by_unit(), second.by_unit()
        gaps = {unit: abs(a[unit] - b[unit]) for unit in a if unit in b}
        differing = sorted((unit for unit in gaps if gaps[unit] > 1e-12), key=lambda unit: -gaps[unit])
        listed = []
        for unit in differing[:_EPISODES_LISTED]:
            _, (plan, _), seed = pair = pairs[unit]
            listed.append(
                EpisodeDifference(plan.episode, plan.repeat, a[unit], b[unit], _divergence(pair), seed)
            )
        return listed

    def _notes(self, shared: int) -> Iterator[str]:
        if self._by_seed:
            seeds = counted(len({pair.runs[0].run.seed for pair in self.pairs}), "seed")
            yield f"They are pooled over the {seeds} that both have."
        for name, runs in self._sides:
            due = (p for log, run, plans in runs for p in plans if not run.is_settled or log.is_played(p))
            if (left := sum(len(plan.data.tasks) for plan in due) - shared) > 0:
                yield f"{left} tasks of {name} are left out, since they are not finished in both runs."
        if all(one.data.content == other.data.content for _, (one, other), _ in self.pairs):
            return
        if any(link.change is not None for log, run, _ in self.pairs[0].runs for link in lineage(log, run)):
            yield "The runs met the same tasks under different rules, since a fork changed them."
        else:
            yield "The runs met the same tasks under the same rules, with different feedback."


def _divergence(pair: Pair) -> Divergence | None:
    found = first_divergence(pair.runs[0].log, pair.plans[0], pair.runs[1].log, pair.plans[1])
    return found and replace(found, seed=pair.seed)


def _verdict(found: Estimate) -> Literal["a", "b", "unclear"] | None:
    if found.low is None or found.high is None:
        return None
    return "b" if found.low > 0 else "a" if found.high < 0 else "unclear"


def _text(event: Event[Data]) -> str:
    """An observation, an action and a judgement are each the first field of their event."""
    return str(astuple(event.data)[0])
