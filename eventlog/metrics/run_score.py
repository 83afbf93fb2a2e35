"""A run's scores, coverage and usage, from its events and nothing else."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct

from ..errors import LogError
from ..events import Data, Errored, Event, Lineage, Planned, Resumed, Started, StopCause, without_superseded
from ..messages import Price
from ..registry import scorer_of
from ..store.reader import Log, LogLike, Run, opened
from .aggregate import ALL_FIGURES, Aggregator, Floors, JudgedPlay, Selection, Units, judged_by_episode
from .coordinates import coordinates
from .intervals import Estimate
from .reliability import pass_terms
from .scorer import UNBOUNDED, Limits, MetricTerm, Scored, Scorer
from .seal import Seal
from .series import Series
from .usage import Usage, usage

Metric = Callable[[list[Event[Data]]], float | None]
"""A user's metric: from the events of one episode and repeat to a number, or None to leave it out."""

Status = Literal["running", "incomplete", "finished"]

_CRASHES_WERE_SCORED = "any tasks in which its agent crashed count as lost (--score-crashes)."


class Coverage(Struct, frozen=True):
    unit: str
    planned: int
    scored: int
    errored: int
    pending: int


class TaskError(Struct, frozen=True):
    episode: str
    repeat: int
    place: str
    message: str
    cause: str
    """`service`, `plugin` for an agent or a method, or `internal`."""


class Scores(Struct):
    """The metrics of a group, and its breakdowns: `by["scenarios"]["card_fraud"]` is another group."""

    metrics: dict[str, Estimate] = {}
    by: dict[str, dict[str, Scores]] = {}

    def measured(self) -> set[str]:
        """The metrics that have a value."""
        return {name for name, found in self.metrics.items() if found.value is not None}

    def as_dict(self) -> dict[str, Any]:
        breakdowns = {
            kind: {name: s.as_dict() for name, s in groups.items()} for kind, groups in self.by.items()
        }
        return {"metrics": msgspec.to_builtins(self.metrics), **breakdowns}


class RunScore(Scores, kw_only=True):
    """All that `driftlab score` says of a run. `stopped` is why it last stopped early, if it did."""

    name: str
    protocol: str
    agent: str
    status: Status
    coverage: Coverage
    usage: Usage
    faults: dict[str, int]
    errors: list[TaskError]
    stopped: str | None
    lineage: list[Lineage]
    """From its parent back to the first run."""
    notes: tuple[str, ...]
    stop_cause: StopCause | None = None
    faults_by: FaultsByGroup = {}
    floors: dict[str, float] = {}
    """What a trivial agent scores on the same tasks, for the metrics where that means something."""
    recovered_calls: int = 0
    """Calls that were carried out although the model did not make them in the form that was asked for."""
    sandbox: str | None = None
    """What sealed its program in, if one played: `bubblewrap` or `none`."""
    source: str = ""
    """This and the following are its `Coordinates`."""
    model: str | None = None
    profile: str | None = None
    method: str | None = None
    mode: str | None = None
    seed: int | str = 0
    overrides: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        own = [name for name in self.__struct_fields__ if name not in Scores.__struct_fields__]
        return {name: msgspec.to_builtins(getattr(self, name)) for name in own} | super().as_dict()


def score(
    log: LogLike,
    run: str | None = None,
    *,
    prices: Mapping[str, Price] | None = None,
    metrics: Mapping[str, Metric] | None = None,
) -> list[RunScore]:
    """Score runs from their events alone, finished or not. No model is called.

    Args:
        log: The path of a log, or an open `Log`.
        run: The name of the one run to score. By default, all are scored, oldest first.
        prices: Prices by model name, to cost the calls anew. Other models keep their recorded cost.
        metrics: Your own metrics by name. Each is a function from the events of one finished episode
            to a number, or to None to leave the episode out, and is averaged with an interval.

    Raises:
        LogError: The log cannot be read, it has no such run, or one of `metrics` has a built-in name.
    """
    with opened(log) as reader:
        return [score_run(reader, each, prices=prices, metrics=metrics) for each in reader.runs(run)]


def brief_selection(run: Run) -> Selection:
    """The figures that the command line prints unasked."""
    breakdown = scorer_of(run.started.protocol).default_breakdown
    return Selection((breakdown,) if breakdown else ())


def score_run(
    log: Log,
    run: Run,
    *,
    plans: Iterable[Event[Planned]] | None = None,
    prices: Mapping[str, Price] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    selection: Selection = ALL_FIGURES,
) -> RunScore:
    """`plans` narrows the metrics and the coverage to some episodes, and `selection` the breakdowns."""
    scorer = scorer_of(run.started.protocol)
    # An error from before the run last resumed has been retried since, or is waiting to be.
    errors = [event for event in log.events(run.name, Errored) if event.id > run.began]
    errored = {(event.episode, event.repeat, event.task) for event in errors}
    units, aggregator, own = Units((log, run)), Aggregator(scorer, selection), Aggregator(scorer, selection)
    floors = Floors(scorer, log, run.name)
    states: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    recovered = 0
    faults_by = FaultBreakdown(scorer)
    finished = True
    labels: dict[str, Mapping[str, str]] = {}
    plans = log.plan(run.name) if plans is None else plans
    for plan, tasks in _with_passes(judged_by_episode(log, run.name, plans), scorer, aggregator, units):
        unit = units.of(plan)
        floors.add(plan, tasks)
        labels[plan.data.scenario] = plan.data.labels
        for scored in tasks:
            aggregator.add(unit, scored)
            if scorer.covers(scored.task):
                faults.update(scored.judgement.faults)
                recovered += scored.judgement.recovered_calls
                faults_by.add(scored)
        states.update(_states(scorer, plan, {scored.task for scored in tasks}, errored))
        complete = len(tasks) == len(plan.data.tasks)
        finished &= complete
        if complete:
            # It has errors only if it lost a worker, and the next one retried them without a resume.
            errored.difference_update((plan.episode, plan.repeat, task) for task in plan.data.tasks)
            if metrics:
                _measure(log, run.name, plan, metrics, own, unit)

    scores = Scores(
        dict.fromkeys(scorer.headline, Estimate()), {kind: {} for kind in scorer.listed_breakdowns}
    )
    _estimate(scores, aggregator, units, scorer.limits)
    values = {name: each.value for name, each in scores.metrics.items() if each.value is not None}
    summary = scorer.summary(labels, values, whole=states["scored"] == states.total())
    scores.metrics.update((name, Estimate(value)) for name, value in summary.metrics.items())
    for name in metrics or {}:
        if name in scores.metrics:
            raise LogError(f"`{name}` is a built-in metric of {run.name}. Give yours another name.")
        scores.metrics[name] = Estimate()
    _estimate(scores, own, units, partial(_apparent_limits, own.series()[()]))

    stopped = stop_cause = None
    if (run.is_settled or not finished) and run.stopped and run.stopped.reason:
        stopped, stop_cause = run.stopped.reason, run.stopped.cause
    all_settings = list(_all_settings(log, run))
    seal = Seal.of(all_settings)
    remarks = [] if run.settings.get("former") else seal.notes()  # a released score keeps its notes
    remarks += [_CRASHES_WERE_SCORED] if any(each.get("score_crashes") for each in all_settings) else []
    return RunScore(
        name=run.name,
        protocol=run.started.protocol,
        agent=run.started.agent,
        status=_status(log, run, finished),
        coverage=Coverage(
            scorer.unit, states.total(), states["scored"], states["errored"], states["pending"]
        ),
        usage=usage(log, run.name, prices),
        faults=dict(sorted((+faults).items())),
        recovered_calls=recovered,
        errors=[
            TaskError(event.episode, event.repeat, event.place, event.data.message, event.data.cause)
            for event in errors
            if (event.episode, event.repeat, event.task) in errored
        ],
        faults_by=faults_by.counts(),
        stopped=stopped,
        stop_cause=stop_cause,
        lineage=lineage(log, run),
        sandbox=seal.sandbox,
        notes=(*run.started.notes, *remarks, *units.notes(), *summary.notes),
        floors=floors.values(),
        metrics=scores.metrics,
        by=scores.by,
        **msgspec.structs.asdict(coordinates(log, run)),
    )


def _with_passes(
    episodes: Iterable[list[JudgedPlay]], scorer: Scorer[Any], aggregator: Aggregator, units: Units
) -> Iterator[JudgedPlay]:
    """Each repeat in turn. After an episode's last, its terms of pass^k go to the aggregator."""
    for repeats in episodes:
        yield from repeats
        plan, _ = repeats[0]
        aggregator.add_terms(units.of(plan), [()], pass_terms(scorer, [tasks for _, tasks in repeats]))


def lineage(log: Log, run: Run) -> list[Lineage]:
    """How a run derives from its parent, that one from its own, and so on."""
    link = run.started.lineage
    return [link, *lineage(log, log.run(link.parent))] if link else []


def _all_settings(log: Log, run: Run) -> Iterator[dict[str, Any]]:
    for name in (run.name, *(link.parent for link in lineage(log, run))):
        for event in log.events(name, Started, Resumed, episode=""):
            yield cast("Started | Resumed", event.data).settings


def _status(log: Log, run: Run, finished: bool) -> Status:
    if finished or run.is_settled:
        return "finished"
    return "running" if log.is_running(run) else "incomplete"


def _states(
    scorer: Scorer[Any], plan: Event[Planned], scored: set[str], errored: set[tuple[str, int, str]]
) -> list[str]:
    """The state of each unit that an episode adds to the coverage. An episode has its worst task's."""
    states = []
    for task in filter(scorer.covers, plan.data.tasks):
        if task in scored:
            states.append("scored")
        elif (plan.episode, plan.repeat, task) in errored:
            states.append("errored")
        else:
            states.append("pending")
    if scorer.unit == "tasks":
        return states
    return [min(states, key=("errored", "pending", "scored").index)] if states else []


def _measure(
    log: Log, run: str, plan: Event[Planned], metrics: Mapping[str, Metric], aggregator: Aggregator, unit: int
) -> None:
    events = without_superseded(list(log.events(run, episode=plan.episode, repeat=plan.repeat)))
    for name, metric in metrics.items():
        value = metric(events)
        if value is not None and math.isfinite(value):
            groups = ((), ("scenarios", plan.data.scenario))
            aggregator.add_terms(unit, groups, [MetricTerm(name, float(value))])


def _apparent_limits(whole_run: Mapping[str, Series], metric: str) -> Limits:
    """A user's metric declares no limits. One that stays between 0 and 1 is taken for a share."""
    return (0.0, 1.0) if whole_run[metric].is_share() else UNBOUNDED


def _estimate(root: Scores, aggregator: Aggregator, units: Units, limits: Callable[[str], Limits]) -> None:
    @cache  # several groups may share a series
    def estimated(series: Series, metric: str) -> Estimate:
        return units.estimate(series, limits(metric))

    for path, by_metric in aggregator.series().items():
        group = root
        for kind, name in zip(path[::2], path[1::2], strict=True):
            group = group.by.setdefault(kind, {}).setdefault(name, Scores())
        for metric, series in by_metric.items():
            group.metrics[metric] = estimated(series, metric)


FaultsByGroup = dict[str, dict[str, dict[str, int]]]
"""By breakdown, group and kind of fault. Wrong decisions are left out, since the metrics count them."""


class FaultBreakdown:
    """A judgement counts the faults of a whole task, so a breakdown that splits such a task has none."""

    def __init__(self, scorer: Scorer[Any]) -> None:
        self._scorer = scorer
        self._counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._splitting: set[str] = set()

    def add(self, scored: Scored[Any]) -> None:
        faults = {kind: count for kind, count in scored.judgement.faults.items() if kind != "wrong" and count}
        if not faults:
            return
        names: dict[str, set[str]] = defaultdict(set)
        for groups, _ in self._scorer.terms(scored):
            for group in groups:
                if len(group) == 2:
                    names[group[0]].add(group[1])
        for breakdown, (name, *others) in names.items():
            self._counts[breakdown][name].update(faults)
            if others:
                self._splitting.add(breakdown)

    def counts(self) -> FaultsByGroup:
        return {
            breakdown: {name: dict(faults) for name, faults in groups.items()}
            for breakdown, groups in self._counts.items()
            if breakdown not in self._splitting
        }
