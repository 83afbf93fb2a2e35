"""Recovery after each change, as `explain` measures it, in charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from ...eventlog import Estimate
from ...eventlog.metrics.aggregate import Units, only
from ...eventlog.metrics.scorer import MetricTerm
from ...eventlog.metrics.series import Series
from ...runtime.commands.explain import explainer
from .charts.data import Chart, ChartLine
from .charts.protocol import charts_of
from .filters import Filter
from .log_index import CellView, Plan, RunView
from .progress import progress

_MOST_ROWS = 16


class _Met(NamedTuple):
    """A change that an episode met, and how many `unit` passed before the agent was right again, if ever."""

    plan: Plan
    window: str
    unit: str
    after: int | None


def recovery_charts(cells: Sequence[tuple[str, CellView]], chosen: Filter) -> list[Chart]:
    """A row for each change of each scenario. Where that makes too many, windows of one name share a row."""
    met = [[each for shown in cell.runs for each in _changes_met(shown, chosen)] for _, cell in cells]
    every = [each for found in met for each in found]
    if not every:
        return []
    changes = {(each.plan.data.scenario, each.window) for each in every}
    by_scenario = len({scenario for scenario, _ in changes}) > 1 and len(changes) <= _MOST_ROWS

    def row(each: _Met) -> str:
        return f"{each.plan.data.scenario}: {each.window}" if by_scenario else f"window {each.window}"

    rows = tuple(dict.fromkeys(map(row, every)))

    def lines(measure: Callable[[CellView, list[_Met]], Estimate]) -> tuple[ChartLine, ...]:
        made = (
            ChartLine(
                label, cell.colour, tuple(measure(cell, [e for e in own if row(e) == name]) for name in rows)
            )
            for (label, cell), own in zip(cells, met, strict=True)
        )
        return tuple(line for line in made if any(each.value is not None for each in line.estimates))

    share_note = "The share of finished episodes in which the agent was right again before the window ended."
    time_note = "Only episodes that recovered count, so read it beside their share."
    time_measure = f"median {every[0].unit} until recovery"
    return [
        Chart("dots", "Recovery after each change", share_note, "share recovered", rows, lines(_share)),
        Chart("dots", "Time to recover", time_note, time_measure, rows, lines(_median_time), share=False),
    ]


def _changes_met(shown: RunView, chosen: Filter) -> list[_Met]:
    """An unfinished episode is left out, since it has not had its time to recover."""

    def read() -> list[_Met]:
        charts, standing, found = charts_of(shown.protocol), progress(shown), []
        for plan in shown.plans(chosen):
            play = only(plan, plan.data.tasks[0]) if charts.scorer.has_branches else plan
            if charts.timeline(play.data.tasks) and standing.of_episode(play) == "scored":
                own, _ = explainer(shown.log, shown.run, play, in_full=False)
                found += (_Met(plan, each.window, own.unit, each.after) for each in own.recoveries())
        return found

    return shown.remember(("recoveries", chosen), read)


def _share(cell: CellView, met: list[_Met]) -> Estimate:
    units, series = Units(*cell.played()), Series()
    for each in met:
        series.add(units.of(each.plan), MetricTerm("recovered", each.after is not None))
    return units.estimate(series, (0.0, 1.0))


def _median_time(_: CellView, met: list[_Met]) -> Estimate:
    times = [each.after for each in met if each.after is not None]
    return Estimate(median(times), n=len(times)) if times else Estimate()
