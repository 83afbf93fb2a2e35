"""All the decisions of a cell in one list, to find those of one window, class or outcome."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...eventlog.metrics.aggregate import judged
from ...eventlog.registry import scorer_of
from .charts.protocol import DecisionSummary, charts_of
from .filters import Choices, Filter
from .log_index import CellView, Plan, RunView
from .progress import STATES, progress

OUTCOMES = ("wrong", "right", *(state for state in STATES if state != "scored"))


class DecisionRow(NamedTuple):
    """The decision with this `number` in its task, from 1. A task without a score is one row, numbered 0."""

    plan: Plan
    task: str
    number: int
    outcome: str
    summary: DecisionSummary


Listed = list[tuple[RunView, DecisionRow]]


def rows(cell: CellView, chosen: Filter) -> Listed:
    def own(shown: RunView) -> list[DecisionRow]:
        found = (row for plan in shown.plans(chosen) for row in _episode_rows(shown, plan))
        return shown.remember(("decisions", chosen), lambda: list(found), bulky=True)

    return [(shown, row) for shown in cell.runs for row in own(shown)]


def label_choices(found: Listed) -> Choices:
    """The values of each label, such as `window`, in the order in which they were played."""
    values: dict[str, dict[str, None]] = {}
    for _, row in found:
        for name, value in row.summary.labels.items():
            values.setdefault(name, {})[value] = None
    return {name: list(each) for name, each in values.items()}


def matching(found: Listed, outcome: str, episode: str, labels: Mapping[str, str]) -> Listed:
    """An empty `outcome`, `episode` or label lets everything through."""
    wanted = {(name, value) for name, value in labels.items() if value}
    return [
        (shown, row)
        for shown, row in found
        if outcome in ("", row.outcome)
        and episode in ("", row.plan.episode)
        and wanted <= row.summary.labels.items()
    ]


def _episode_rows(shown: RunView, plan: Plan) -> Iterator[DecisionRow]:
    charts, standing = charts_of(shown.protocol), progress(shown)
    scored = {each.task: each for each in judged(shown.log, shown.run.name, plan)}
    has_branches = scorer_of(shown.protocol).has_branches
    for task in plan.data.tasks:
        if task in scored:
            for number, summary in enumerate(charts.decisions(scored[task]), 1):
                if has_branches:
                    summary = summary._replace(name=f"{task}, {summary.name}")
                yield DecisionRow(plan, task, number, "right" if summary.score == 1 else "wrong", summary)
        else:
            error = standing.errors.get((plan.episode, plan.repeat, task))
            summary = DecisionSummary(
                task, None, charts.task_labels(task), error.data.message if error else ""
            )
            yield DecisionRow(plan, task, 0, standing.of_task(plan, task), summary)
