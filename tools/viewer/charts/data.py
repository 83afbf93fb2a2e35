"""Charts and tables as data. `plots.py` turns charts into pictures."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ....eventlog import Estimate, RunScore
from ....eventlog.metrics.run_score import Scores


class ValueTable(NamedTuple):
    """Part of a transcript. Its `marked` rows, counted from 0, are wrong."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    marked: Container[int] = ()


class ChartedRun(NamedTuple):
    """A cell's scores under a filter, and with the branch left open. `tasks` are planned, by scenario."""

    name: str
    colour: int
    score: RunScore
    all_branches: RunScore
    tasks: Mapping[str, Sequence[str]]


class ChartLine(NamedTuple):
    """A run's estimate in each of a chart's categories."""

    run: str
    colour: int
    estimates: tuple[Estimate, ...]


@dataclass(frozen=True)
class Chart:
    """A `curve` has its categories along the bottom. `dots` has a row for each, a `ranking` for each run.

    A `scatter` has a category for each run too, which lies at its place among the `positions`.
    """

    kind: Literal["curve", "dots", "ranking", "scatter"]
    title: str
    note: str
    measure: str
    categories: tuple[str, ...]
    lines: tuple[ChartLine, ...]
    along: str = ""
    """What a curve's categories are."""
    ticks: tuple[str, ...] = ()
    """A curve's labels, where they are not the categories. An empty one has no tick."""
    changes: tuple[int, ...] = ()
    """The categories that come first after a change."""
    share: bool = True
    """Its values go up to 1, and so does its axis."""
    positions: tuple[float, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.lines)


def groups(scores: Scores, *path: str) -> dict[str, Scores]:
    """The groups of a breakdown, at a path such as `("scenarios", "a", "windows")`."""
    for kind, name in zip(path[:-1:2], path[1::2], strict=True):
        scores = scores.by.get(kind, {}).get(name, Scores())
    return scores.by.get(path[-1], {})


def names(runs: Sequence[ChartedRun], *path: str) -> tuple[str, ...]:
    """The groups that any of the runs has at a path, in the order of the run with the most."""
    found = sorted((groups(run.score, *path) for run in runs), key=len, reverse=True)
    return tuple(dict.fromkeys(name for each in found for name in each))


def by_group(
    runs: Sequence[ChartedRun], path: Sequence[str], categories: Sequence[str], metric: str
) -> tuple[ChartLine, ...]:
    """One metric in several groups."""

    def pick(score: RunScore, category: str) -> Estimate | None:
        return groups(score, *path).get(category, Scores()).metrics.get(metric)

    return _lines(runs, categories, pick)


def metrics_chart(
    runs: Sequence[ChartedRun], title: str, note: str, measure: str, *metrics: str, share: bool = True
) -> Chart:
    """Several metrics of the whole run, a row each."""
    lines = _lines(runs, metrics, lambda score, metric: score.metrics.get(metric))
    return Chart("dots", title, note, measure, tuple(map(words, metrics)), lines, share=share)


def breakdown_chart(runs: Sequence[ChartedRun], kind: str, metric: str, title: str, note: str = "") -> Chart:
    """One metric, with a row for each group. It is empty where there is only one group."""
    categories = names(runs, kind)
    lines = by_group(runs, [kind], categories, metric) if len(categories) > 1 else ()
    return Chart("dots", title, note, words(metric), categories, lines)


def words(name: str) -> str:
    return name.replace("_", " ")


def _lines(
    runs: Sequence[ChartedRun], categories: Sequence[str], pick: Callable[[RunScore, str], Estimate | None]
) -> tuple[ChartLine, ...]:
    lines = (
        ChartLine(e.name, e.colour, tuple(pick(e.score, category) or Estimate() for category in categories))
        for e in runs
    )
    return tuple(line for line in lines if any(each.value is not None for each in line.estimates))
