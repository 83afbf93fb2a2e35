"""A run's scores, coverage and usage, from its events and nothing else."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ..errors import LogError
from ..events import Data, Errored, Event, Lineage, Planned, standing
from ..messages import Price
from ..registry import scorer_of
from ..store.reader import Log, LogLike, Run, opened
from .aggregate import Aggregator, Units, judged
from .intervals import Estimate, estimate
from .scorer import MetricTerm, Scorer
from .usage import Usage, usage

Metric = Callable[[list[Event[Data]]], float | None]
"""A user's metric: from the events of one episode and repeat to a number, or None to leave it out."""

Status = Literal["running", "incomplete", "finished"]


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


class Scores(Struct):
    """The metrics of a group, and its breakdowns: `by["scenarios"]["card_fraud"]` is another group."""

    metrics: dict[str, Estimate] = {}
    by: dict[str, dict[str, Scores]] = {}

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
    """The scores of all the log's runs, or of the named one.

    `prices` reprices calls by model name. `metrics` adds your own, averaged over finished episodes.
    """
    with opened(log) as reader:
        return [score_run(reader, each, prices=prices, metrics=metrics) for each in reader.runs(run)]


def score_run(
    log: Log,
    run: Run,
    *,
    plans: Iterable[Event[Planned]] | None = None,
    prices: Mapping[str, Price] | None = None,
    metrics: Mapping[str, Metric] | None = None,
) -> RunScore:
    """`plans` narrows the metrics and the coverage to some of the run's episodes."""
    scoring = scorer_of(run.started.protocol)
    # An error from before the run last resumed has been retried since, or is waiting to be.
    errors = [event for event in log.events(run.name, Errored) if event.id > run.began]
    errored = {(event.episode, event.repeat, event.task) for event in errors}
    units, tally, own = Units(scoring), Aggregator(scoring), Aggregator(scoring)
    states: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    finished = True
    for plan in log.plan(run.name) if plans is None else plans:
        unit, tasks = units.of(plan), judged(log, run.name, plan)
        for scored in tasks:
            tally.add(unit, scored)
            faults.update(scored.judgement.faults if scoring.covers(scored.task) else {})
        states.update(_states(scoring, plan, {scored.task for scored in tasks}, errored))
        finished &= (complete := len(tasks) == len(plan.data.tasks))
        if complete:
            # It has errors only if it lost a worker, and the next one retried them without a resume.
            errored.difference_update((plan.episode, plan.repeat, task) for task in plan.data.tasks)
            if metrics:
                _measure(log, run.name, plan, metrics, own, unit)

    scores = Scores(dict.fromkeys(scoring.headline, Estimate()), {"branches": {}, "scenarios": {}})
    _estimate(scores, tally, units, lambda metric: scoring.ranges.get(metric, (0.0, 1.0)))
    for name in metrics or {}:
        if name in scores.metrics:
            raise LogError(f"`{name}` is a built-in metric of {run.name}. Give yours another name.")
        scores.metrics[name] = Estimate()
    _estimate(scores, own, units, lambda _: (-math.inf, math.inf))
    return RunScore(
        name=run.name,
        protocol=run.started.protocol,
        agent=run.started.agent,
        status="finished" if finished else "running" if log.is_running(run) else "incomplete",
        coverage=Coverage(
            scoring.unit, states.total(), states["scored"], states["errored"], states["pending"]
        ),
        usage=usage(log, run.name, prices),
        faults=dict(sorted((+faults).items())),
        errors=[
            TaskError(event.episode, event.repeat, event.place, event.data.message)
            for event in errors
            if (event.episode, event.repeat, event.task) in errored
        ],
        stopped=None if finished or run.stopped is None else run.stopped.reason or None,
        lineage=lineage(log, run),
        notes=run.started.notes,
        metrics=scores.metrics,
        by=scores.by,
    )


def lineage(log: Log, run: Run) -> list[Lineage]:
    """How a run derives from its parent, that one from its own, and so on."""
    link = run.started.lineage
    return [link, *lineage(log, log.run(link.parent))] if link else []


def _states(
    scoring: Scorer[Any], plan: Event[Planned], scored: set[str], errored: set[tuple[str, int, str]]
) -> list[str]:
    states = [
        "scored"
        if task in scored
        else "errored"
        if (plan.episode, plan.repeat, task) in errored
        else "pending"
        for task in plan.data.tasks
        if scoring.covers(task)
    ]
    if scoring.unit == "tasks":
        return states
    return [min(states, key=("errored", "pending", "scored").index)]


def _measure(
    log: Log, run: str, plan: Event[Planned], metrics: Mapping[str, Metric], tally: Aggregator, unit: int
) -> None:
    events = standing(list(log.events(run, episode=plan.episode, repeat=plan.repeat)))
    for name, metric in metrics.items():
        if (value := metric(events)) is not None and math.isfinite(value):
            for group in ((), ("scenarios", plan.data.scenario)):
                tally.series[group][name].add(unit, MetricTerm(name, float(value)))


def _estimate(
    root: Scores, tally: Aggregator, units: Units, limits: Callable[[str], tuple[float, float]]
) -> None:
    for path, by_metric in tally.series.items():
        group = root
        for kind, name in zip(path[::2], path[1::2], strict=True):
            group = group.by.setdefault(kind, {}).setdefault(name, Scores())
        for metric, series in by_metric.items():
            group.metrics[metric] = estimate(series, units.strata, limits(metric))
