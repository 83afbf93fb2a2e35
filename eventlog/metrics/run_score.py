"""The scores, coverage and usage of a run, or of several as one sample, from their events and nothing else.

The terms of pooled runs go into one fold, so an interval rests on all their episodes and not on a few means.
A unit is an episode by its content. Seeds of a spec give different episodes, and each adds units. Seeds of a
compiled dataset play the same ones again, and count as repeats do: they make no interval narrower.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, groupby
from typing import Any, Literal, cast, get_args

import msgspec
from msgspec import Struct

from .. import events
from ..errors import LogError
from ..events import Data, Errored, Event, Lineage, Planned, Resumed, Started, StopCause, Stopped
from ..messages import Price
from ..registry import scorer_of
from ..store.reader import Log, LogLike, Run, opened
from .aggregate import ALL_FIGURES, Aggregator, Floors, RunPlans, Selection, Units, judged
from .coordinates import coordinates
from .intervals import Estimate
from .reliability import pass_terms
from .scorer import UNBOUNDED, Limits, MetricTerm, Scored, Scorer
from .seal import Seal
from .series import Series
from .usage import Usage, paid, usage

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
        return [
            score_runs([RunPlans.whole(reader, r)], prices=prices, metrics=metrics) for r in reader.runs(run)
        ]


def score_runs(
    runs: Sequence[RunPlans],
    *,
    prices: Mapping[str, Price] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    selection: Selection = ALL_FIGURES,
) -> RunScore:
    """Runs of one protocol as one sample, under the first one's name. Usage is that of the whole runs."""
    scorer, units = scorer_of(runs[0].run.started.protocol), Units(*runs)
    aggregator, own, floors = Aggregator(scorer, selection), Aggregator(scorer, selection), Floors(scorer)
    states: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    recovered = 0
    faults_by = FaultBreakdown(scorer)
    labels: dict[str, Mapping[str, str]] = {}
    errors: list[Event[Errored]] = []
    statuses: list[Status] = []
    stop = Stopped()
    for log, run, plans in runs:
        errored, finished = open_errors(log, run), True
        for _, plays in groupby(plans, lambda plan: plan.episode):
            repeats = [(plan, judged(log, run.name, plan)) for plan in plays]
            unit = units.of(repeats[-1][0])
            for plan, tasks in repeats:
                floors.add(log, plan, tasks)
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
                    for task in plan.data.tasks:
                        errored.pop((plan.episode, plan.repeat, task), None)
                    if metrics:
                        _measure(log, run.name, plan, metrics, own, unit)
            aggregator.add_terms(unit, [()], pass_terms(scorer, [tasks for _, tasks in repeats]))
        errors += sorted(chain(*errored.values()), key=lambda event: event.id)
        statuses.append(_status(log, run, finished))
        if (run.is_settled or not finished) and run.stopped and run.stopped.reason:
            stop = run.stopped

    log, run, _ = runs[0]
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

    all_settings = [settings for each in runs for settings in _all_settings(each.log, each.run)]
    notes = dict.fromkeys(note for each in runs for note in each.run.started.notes)
    seal = Seal.of(all_settings)
    remarks = [] if run.settings.get("former") else seal.notes()  # a released score keeps its notes
    remarks += [_CRASHES_WERE_SCORED] if any(each.get("score_crashes") for each in all_settings) else []
    return RunScore(
        name=run.name,
        protocol=run.started.protocol,
        agent=run.started.agent,
        status=min(statuses, key=get_args(Status).index),
        coverage=Coverage(
            scorer.unit, states.total(), states["scored"], states["errored"], states["pending"]
        ),
        usage=usage(chain(*(paid(each.log, each.run.name) for each in runs)), prices),
        faults=dict(sorted((+faults).items())),
        recovered_calls=recovered,
        errors=[TaskError(e.episode, e.repeat, e.place, e.data.message, e.data.cause) for e in errors],
        faults_by=faults_by.counts(),
        stopped=stop.reason or None,
        stop_cause=stop.cause,
        lineage=lineage(log, run),
        sandbox=seal.sandbox,
        notes=(*notes, *remarks, *units.notes(), *summary.notes),
        floors=floors.values(),
        metrics=scores.metrics,
        by=scores.by,
        **msgspec.structs.asdict(coordinates(log, run)),
    )


def open_errors(log: Log, run: Run) -> dict[tuple[str, int, str], list[Event[Errored]]]:
    """By episode, repeat and task. One from before the last resume has been retried, or is waiting to be."""
    found: dict[tuple[str, int, str], list[Event[Errored]]] = {}
    for event in log.events(run.name, Errored):
        if event.id > run.began:
            found.setdefault((event.episode, event.repeat, event.task), []).append(event)
    return found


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
    scorer: Scorer[Any], plan: Event[Planned], scored: set[str], errored: Container[tuple[str, int, str]]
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
    recorded = events.without_superseded(list(log.events(run, episode=plan.episode, repeat=plan.repeat)))
    for name, metric in metrics.items():
        value = metric(recorded)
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
