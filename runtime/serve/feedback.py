"""What a method is told of the serving tasks' scores, which may be late, missing or random."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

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
