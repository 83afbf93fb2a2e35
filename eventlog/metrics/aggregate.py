"""The fold from judgements to a series for each group and metric. `score` and `compare` share it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..events import Briefed, Event, Judged, Planned
from ..records import ProtocolRecord
from ..registry import scorer_of
from ..store.reader import Damaged, Log, Run
from .intervals import CONFIDENCE, Estimate, difference, estimate, reach
from .scorer import Group, Limits, MetricTerm, Scored, Scorer, Stratum
from .sequential import anytime, fair_turns
from .series import Series


class RunPlans(NamedTuple):
    """A run, and the episodes and tasks of it that are to count."""

    log: Log
    run: Run
    plans: Sequence[Event[Planned]]

    @classmethod
    def whole(cls, log: Log, run: Run) -> RunPlans:
        return cls(log, run, log.plan(run.name))


class Selection(NamedTuple):
    """Every metric of the whole run, and some `metrics` of some `breakdowns`. None means all of them.

    A breakdown that is named comes without those that lie within it.
    """

    breakdowns: tuple[str, ...] | None = None
    metrics: tuple[str, ...] | None = None

    def has_group(self, group: Group) -> bool:
        if not group or self.breakdowns is None:
            return True
        return len(group) == 2 and group[0] in self.breakdowns

    def has_metric(self, group: Group, metric: str) -> bool:
        return not group or self.metrics is None or metric in self.metrics


ALL_FIGURES = Selection()
WHOLE_RUN = Selection(breakdowns=())


def judged(log: Log, run: str, plan: Event[Planned]) -> list[Scored[Any]]:
    """The judged tasks of one episode and repeat, in the plan's order, whichever finished first."""
    events = log.events(run, Judged, episode=plan.episode, repeat=plan.repeat)
    found = {event.task: event.data.judgement for event in events}
    planned = plan.data
    return [
        Scored(task, index == 0, planned.scenario, planned.labels, found[task])
        for index, task in enumerate(planned.tasks)
        if task in found
    ]


def only(plan: Event[Planned], task: str) -> Event[Planned]:
    """The plan, as if it had no other task."""
    return replace(plan, data=replace(plan.data, tasks=(task,)))


def turns(log: Log, run: Run) -> dict[str, float]:
    """When each episode is due under `--until`, by its `pairing`. A fork keeps its ancestor's order."""
    while run.started.lineage:
        run = log.run(run.started.lineage.parent)
    scorer, plans = scorer_of(run.started.protocol), (plan.data for plan in log.plan(run.name))
    return fair_turns({each.pairing: scorer.stratum(each.scenario, each.labels) for each in plans})


class Units:
    """Numbers the units of some runs, and gives the intervals that suit how those were played.

    A unit is an episode. Its repeats meet the same rules and tasks, so they stay together.
    """

    def __init__(self, *runs: RunPlans) -> None:
        self._scorer = scorer_of(runs[0].run.started.protocol)
        self._numbers: dict[str, int] = {}
        self.strata: list[Stratum] = []
        self._repeated = False
        self.is_sequential = any(each.run.is_sequential for each in runs)
        self._order = _order_of_play(runs) if self.is_sequential else []

    def of(self, plan: Event[Planned]) -> int:
        if plan.data.pairing not in self._numbers:
            self._numbers[plan.data.pairing] = len(self.strata)
            self.strata.append(self._scorer.stratum(plan.data.scenario, plan.data.labels))
        self._repeated |= plan.repeat > 0
        return self._numbers[plan.data.pairing]

    def estimate(self, series: Series, limits: Limits) -> Estimate:
        if not self.is_sequential or (value := series.value()) is None:
            return estimate(series, self.strata, limits)
        return anytime(value, self._scores(value, series.deviations()), limits, CONFIDENCE)

    def difference(
        self, first: Series, second: Series, limits: Limits, confidence: float = CONFIDENCE
    ) -> Estimate:
        """The second minus the first."""
        if not self.is_sequential or (a := first.value()) is None or (b := second.value()) is None:
            return difference(first, second, self.strata, limits, confidence)
        before, after = first.deviations(), second.deviations()
        deviations = {unit: after.get(unit, 0.0) - before.get(unit, 0.0) for unit in before | after}
        # For a signed metric this is the gap from chance to perfect, until a wider one has been seen.
        widest = reach(limits) * (limits[1] - limits[0])
        return anytime(b - a, self._scores(b - a, deviations), (-widest, widest), confidence)

    def _scores(self, value: float, deviations: Mapping[int, float]) -> list[float]:
        """In the order of play. Where units weigh alike, these are their own scores."""
        units = (self._numbers.get(episode, -1) for episode in self._order)
        return [value + len(deviations) * deviations[unit] for unit in units if unit in deviations]

    def notes(self) -> list[str]:
        repeats = self._scorer.repeats_note if self._repeated else None
        return [note for note in (repeats, _SEQUENTIAL if self.is_sequential else None) if note]


_SEQUENTIAL = "since --until watched the scores, intervals are wider, and counts have none."


def _order_of_play(runs: Iterable[RunPlans]) -> list[str]:
    """Each run's episodes up to its first unfinished one, since finishing may depend on the score."""
    due: dict[str, float] = {}
    beyond: set[str] = set()
    for log, run, _ in sorted(runs, key=lambda each: each.run.is_sequential):
        own = turns(log, run)
        due |= own
        plans = sorted(log.plan(run.name), key=lambda plan: own[plan.data.pairing])
        beyond.update(plan.data.pairing for plan in dropwhile(log.is_played, plans))
    return sorted(due.keys() - beyond, key=due.__getitem__)


_Cell = dict[str, Series | None]
"""The terms that go to the same groups, by metric. None marks a metric that none of those groups wants."""


class Aggregator:
    """Collects the terms of judged tasks into a series for each metric and group of the `selection`.

    A term mostly goes to several groups at once. It is stored once, in the cell of just those groups, and a
    group's series is joined from its cells at the end. Groups that have the same cells share one series.
    """

    def __init__(self, scorer: Scorer[Any], selection: Selection = ALL_FIGURES) -> None:
        self._scorer = scorer
        self._selection = selection
        self._cells: dict[tuple[Group, ...], _Cell] = {}
        self._cells_of: dict[Group, dict[str, list[Series]]] = {}
        self._routes: dict[tuple[Group, ...], tuple[tuple[Group, ...], _Cell]] = {}

    def add(self, unit: int, scored: Scored[Any]) -> None:
        for groups, terms in self._scorer.terms(scored):
            self.add_terms(unit, groups, terms)

    def add_terms(self, unit: int, groups: Iterable[Group], terms: Iterable[MetricTerm]) -> None:
        """`terms` is not iterated if none of the groups is selected."""
        groups = tuple(groups)
        route = self._routes.get(groups)
        if route is None:
            route = self._routes[groups] = self._route(groups)
        selected, cell = route
        if not selected:
            return
        for term in terms:
            if term.metric not in cell:
                cell[term.metric] = self._new_series(selected, term.metric)
            series = cell[term.metric]
            if series is not None:
                series.add(unit, term)

    def _route(self, groups: tuple[Group, ...]) -> tuple[tuple[Group, ...], _Cell]:
        """Those of the groups that are selected, and their cell."""
        selected = tuple(filter(self._selection.has_group, groups))
        for group in selected:
            self._cells_of.setdefault(group, defaultdict(list))
        return selected, self._cells.setdefault(selected, {})

    def _new_series(self, groups: Iterable[Group], metric: str) -> Series | None:
        takers = [group for group in groups if self._selection.has_metric(group, metric)]
        if not takers:
            return None
        series = Series()
        for group in takers:
            self._cells_of[group][metric].append(series)
        return series

    def series(self) -> dict[Group, dict[str, Series]]:
        """Groups and metrics are in the order in which they came. Any other metric has an empty series."""
        found: dict[Group, dict[str, Series]] = defaultdict(lambda: defaultdict(Series))
        joined = cache(Series.joined)
        for group, by_metric in self._cells_of.items():
            own = found[group]  # a group is listed even if it has no terms
            for metric, cells in by_metric.items():
                own[metric] = cells[0] if len(cells) == 1 else joined(tuple(cells))
        return found


class Floors:
    """What a trivial agent would score on the tasks that a run has finished."""

    def __init__(self, scorer: Scorer[Any]) -> None:
        self._scorer = scorer
        self._series: dict[str, Series] = defaultdict(Series)

    def add(self, log: Log, plan: Event[Planned], tasks: Sequence[Scored[Any]]) -> None:
        def briefing(task: str) -> ProtocolRecord | None:
            with suppress(Damaged):  # Scores need only judgements. It is `replay` that reports other damage.
                for event in log.events(
                    plan.run, Briefed, episode=plan.episode, repeat=plan.repeat, task=task
                ):
                    return event.data.briefing
            return None

        for term in self._scorer.floor_terms(tasks, briefing) if tasks else ():
            self._series[term.metric].add(0, term)

    def values(self) -> dict[str, float]:
        found = {metric: series.value() for metric, series in self._series.items()}
        return {
            metric: round(value, 12) + 0.0
            for metric, value in found.items()
            if value is not None and not math.isnan(value)
        }


def values(scorer: Scorer[Any], tasks: Iterable[Scored[Any]]) -> dict[str, float]:
    """The metrics of one episode's tasks, as if the run had no others."""
    aggregator = Aggregator(scorer, WHOLE_RUN)
    for scored in tasks:
        aggregator.add(0, scored)
    return {
        metric: value
        for metric, series in aggregator.series()[()].items()
        for value in series.by_unit().values()
    }
