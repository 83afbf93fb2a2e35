"""Scores a way to handle a stream's requests on the compiled episode, with no engine and no log."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ....compiler.language.evaluate import EvaluationError
from ....compiler.serve.episode import Placed, ServeEpisode
from ....compiler.serve.world.outcome import Conduct, Outcome, TaskCase
from ....compiler.serve.world.policy import Policy
from ..environment.base import EpisodeContext


class ExamTask(NamedTuple):
    name: str
    placed: Placed
    case: TaskCase
    truth: Outcome


class Exam:
    """`tasks` are the stream's, and `tests` those of them that are scored. Both leave out pitches."""

    def __init__(self, episode: ServeEpisode) -> None:
        context = self.context = EpisodeContext(episode)
        cases = ((name, placed, context.case(placed)) for name, placed in context.tasks.items())
        self.tasks = [
            ExamTask(name, placed, case, case.outcome(context.policies[placed.window]))
            for name, placed, case in cases
            if not case.kind.pitch
        ]
        self.tests = [task for task in self.tasks if task.placed.phase == "test"]

    @staticmethod
    def conduct(case: TaskCase, policy: Policy) -> Conduct:
        """What an agent does that follows a policy. Where that has no value, it does nothing."""
        try:
            return case.outcome(policy).conduct
        except EvaluationError:
            return Conduct()

    def following(self, policies: Sequence[Policy]) -> list[Conduct]:
        """What an agent does on each test that follows one of these policies in each window."""
        return [self.conduct(task.case, policies[task.placed.window]) for task in self.tests]

    def informedness(self, conducts: Sequence[Conduct]) -> float | None:
        """`conducts` has one for each test. None unless the tests have several classes, or labels."""
        by_class: dict[object, list[bool]] = {}
        for task, conduct in zip(self.tests, conducts, strict=True):
            side = (task.truth.answer,) if task.case.kind.labels else task.placed.tag.hidden
            by_class.setdefault(side, []).append(task.truth.accepts(conduct))
        by_class.pop(None, None)
        return (sum(map(fmean, by_class.values())) - 1) / (len(by_class) - 1) if len(by_class) > 1 else None
