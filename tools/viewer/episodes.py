"""A run's episodes: as a list, and one at a time with the transcript beside the truth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from ...eventlog.metrics.aggregate import judged, only, values
from ...eventlog.registry import scorer_of
from ...runtime.commands.explain import explainer
from ...runtime.core.explainer import Decision, Explainer
from ..transcript import TranscriptEntry, transcripts
from .charts.protocol import charts_of
from .filters import Filter, ranked
from .log_index import CellView, NotFound, Plan, RunView
from .rule_changes import Words, marked


class EpisodeRow(NamedTuple):
    """An episode's `metrics`, and how many of its tasks are `judged`."""

    shown: RunView
    plan: Plan
    metrics: dict[str, float]
    judged: int


def rows(cell: CellView, chosen: Filter, order: str = "", metric: str = "") -> list[EpisodeRow]:
    """As they were played, unless they are ranked by a metric. That is the leading one by default."""
    scorer = scorer_of(cell.protocol)

    def measured(shown: RunView) -> Iterator[tuple[Plan, dict[str, float], int]]:
        for plan in shown.plans(chosen):
            tasks = judged(shown.log, plan.run, plan)
            yield plan, values(scorer, tasks), len(tasks)

    found = ((shown, shown.remember(("rows", chosen), partial(list, measured(shown)))) for shown in cell.runs)
    every = [EpisodeRow(shown, *row) for shown, own in found for row in own]
    if order not in ("lowest first", "highest first"):
        return every
    metric = metric or scorer.leading({name for row in every for name in row.metrics})[0]
    return ranked(every, lambda row: row.metrics.get(metric), order)


def decision_scores(shown: RunView, plan: Plan) -> dict[str, list[float]]:
    """The score of each decision, for each task of a whole episode that is judged."""
    decisions = charts_of(shown.protocol).decisions

    def read() -> dict[str, list[float]]:
        tasks = judged(shown.log, shown.run.name, shown.plan(plan.episode, plan.repeat))
        return {task.task: [each.score or 0.0 for each in decisions(task)] for task in tasks}

    return shown.remember(("scores", plan.episode, plan.repeat), read)


def played(shown: RunView, plan: Plan, task: str) -> Plan:
    """The play that a task is part of: its own branch, or else the whole episode."""
    return only(plan, task) if scorer_of(shown.protocol).has_branches else plan


def explained(shown: RunView, play: Plan) -> tuple[Explainer, list[str]]:
    """The explainer, and the tasks that it knows to be finished."""
    key = ("explainer", play.episode, play.repeat, play.data.tasks[0])
    return shown.remember(key, lambda: explainer(shown.log, shown.run, play), bulky=True)


class Passage(NamedTuple):
    """The turns that belong to a decision. There is no `decision` until the task is judged."""

    entries: list[TranscriptEntry]
    decision: Decision | None


@dataclass(frozen=True)
class TaskView:
    """One task of an episode. `scores` has the mean score of each task that is judged."""

    shown: RunView
    plan: Plan
    task: str
    passages: list[Passage]
    scores: dict[str, float]
    judgement: Any

    @property
    def contrast(self) -> tuple[Words, Words] | None:
        texts = charts_of(self.shown.protocol).contrast(self.judgement)
        return texts and marked(*texts)

    @property
    def next_mistake(self) -> str | None:
        later = self.plan.data.tasks[self.plan.data.tasks.index(self.task) + 1 :]
        return next((task for task in later if self.scores.get(task, 1) < 1), None)


def task_view(shown: RunView, plan: Plan, task: str) -> TaskView:
    if task not in plan.data.tasks:
        raise NotFound(f"The episode {plan.episode} of {shown.name} has no task {task}.")
    scores = {name: fmean(each) for name, each in decision_scores(shown, plan).items()}

    def read() -> list[Passage]:
        entries = entries_of(shown, plan, task)
        own, finished = explained(shown, played(shown, plan, task))
        return _passages(entries, list(own.decisions(task)) if task in finished else [])

    passages = shown.remember(("task_view", plan.episode, plan.repeat, task), read, bulky=True)
    judgement = next((e.record for each in passages for e in each.entries if e.speaker == "judgement"), None)
    return TaskView(shown, plan, task, passages, scores, judgement)


def entries_of(shown: RunView, plan: Plan, task: str) -> list[TranscriptEntry]:
    return [entry for entry in transcripts(shown.log, plan, task).get(task, []) if entry.text or entry.call]


def _passages(entries: list[TranscriptEntry], decisions: Sequence[Decision]) -> list[Passage]:
    if len(decisions) < 2:
        return [Passage(entries, next(iter(decisions), None))] if entries else []
    by_place, place = defaultdict(list), decisions[0].place
    for entry in entries:
        place = next((d.place for d in decisions if f"{entry.place}/".startswith(f"{d.place}/")), place)
        by_place[place].append(entry)
    return [Passage(by_place[decision.place], decision) for decision in decisions]
