"""What a method is told of the serving tasks' scores, which may be late, missing or random."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

from ...prompts import Prompts
from ..core.view import TaskResult
from .episode_context import EpisodeContext


def reported_score(context: EpisodeContext, task: str, score: float) -> float | None:
    """The score that is reported for a serving task, if any. A random one is a score that it could have."""
    feedback = context.episode.reporting
    if not feedback.is_reported(task):
        return None
    value = feedback.random_value(task)
    if value is None:
        return score
    is_pitch = context.referee.kinds[context.tasks[task].task.kind].pitch
    return value if is_pitch else float(value >= 0.5)


class ScoreReports:
    """Holds each result back until its score is due. It is given every serving task, in stream order."""

    def __init__(self, context: EpisodeContext) -> None:
        self._context = context
        self._waiting: deque[tuple[str, TaskResult]] = deque()

    def after(self, block: Mapping[str, TaskResult]) -> dict[str, TaskResult]:
        """The results that are reported once this block is served, each with its reported score."""
        self._waiting.extend(block.items())
        due = {}
        while len(self._waiting) > self._context.episode.reporting.delay:
            task, result = self._waiting.popleft()
            score = reported_score(self._context, task, result.judgement.score)
            if score is not None:
                due[task] = dataclasses.replace(result, judgement=replace(result.judgement, score=score))
        return due


class ScoreMessages:
    """The same reports, for an agent that owns its loop. It gets each as a serving task ends."""

    def __init__(self, context: EpisodeContext, prompts: Prompts) -> None:
        self.results: dict[str, TaskResult] = {}
        """The serving tasks that are finished. Under a delay, they must be played in order."""
        self._context = context
        self._prompts = prompts
        self._serving = [task for task, placed in context.tasks.items() if placed.phase == "serve"]

    def at_end_of(self, task: str, result: TaskResult) -> str:
        """The score that is due once this task is served, in words. It is empty if none is."""
        delay = self._context.episode.reporting.delay
        time = self._context.tasks[task].time - delay
        if time < 0:
            return ""
        scored = self._serving[time]
        due = self.results.get(scored) if delay else result
        score = None if due is None else reported_score(self._context, scored, due.judgement.score)
        if score is None:
            return ""
        return self._prompts.render(
            "serve/score.j2", score=round(score * 100, 2), time=time, is_late=delay > 0
        )
