"""A run's episodes: as a list, and one at a time with the transcript beside the truth."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ...eventlog.metrics.aggregate import judged, only, values
from ...eventlog.registry import scorer_of
from ...runtime.commands.explain import explainer
from ...runtime.core.explainer import Decision, Explainer
from ..transcript import TranscriptEntry, transcripts
from .charts.protocol import charts_of
from .filters import Filter
from .log_index import NotFound, Plan, RunView

ORDERS = ("as played", "lowest first", "highest first")


class EpisodeRow(NamedTuple):
    """An episode's headline `metrics`, and how many of its tasks are `judged`."""

    plan: Plan
    metrics: dict[str, float]
    judged: int


def rows(shown: RunView, chosen: Filter, order: str) -> list[EpisodeRow]:
    """Episodes without a score come last in either ranking."""
    scorer = scorer_of(shown.protocol)

    def row(plan: Plan) -> EpisodeRow:
        tasks = judged(shown.log, shown.run.name, plan)
        found = values(scorer, tasks)
        return EpisodeRow(plan, {name: found[name] for name in scorer.headline if name in found}, len(tasks))

    def ranked() -> list[EpisodeRow]:
        every = rows(shown, chosen, ORDERS[0])
        lead = scorer.leading({name for each in every for name in each.metrics})[0]
        sign = 1 if order == "lowest first" else -1
        return sorted(every, key=lambda each: sign * each.metrics.get(lead, sign * math.inf))

    if order == ORDERS[0]:
        return shown.remember(("rows", chosen), lambda: [row(plan) for plan in shown.plans(chosen)])
    return shown.remember(("rows", chosen, order), ranked)


def decision_scores(shown: RunView, plan: Plan) -> dict[str, list[float]]:
    """The score of each decision, for each task of a whole episode that is judged."""

    def read() -> dict[str, list[float]]:
        tasks = judged(shown.log, shown.run.name, shown.plan(plan.episode, plan.repeat))
        return {task.task: charts_of(shown.protocol).decision_scores(task) for task in tasks}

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
    return TaskView(shown, plan, task, passages, scores)


def entries_of(shown: RunView, plan: Plan, task: str) -> list[TranscriptEntry]:
    return [entry for entry in transcripts(shown.log, plan, task).get(task, []) if entry.text]


def _passages(entries: list[TranscriptEntry], decisions: Sequence[Decision]) -> list[Passage]:
    if len(decisions) < 2:
        return [Passage(entries, next(iter(decisions), None))] if entries else []
    by_place, place = defaultdict(list), decisions[0].place
    for entry in entries:
        place = next((d.place for d in decisions if f"{entry.place}/".startswith(f"{d.place}/")), place)
        by_place[place].append(entry)
    return [Passage(by_place[decision.place], decision) for decision in decisions]
