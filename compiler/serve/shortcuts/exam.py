"""What a shortcut may know of a stream, and how its answers are scored."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import NamedTuple

from ...language.evaluate import EvaluationError
from ..episode import Hidden, PolicyRule, ServeEpisode
from ..model import ServePlan
from ..outcome import Conduct, Referee, TaskCase
from ..policy import Policy, documented, in_force
from ..sample.decoy import prior_samples
from ..world import World


@dataclass(frozen=True)
class WindowView:
    """One window without its policy, its tags or any score.

    An agent is not told where a window begins, so this errs on the side of the shortcut.
    """

    documents: Policy
    serving: list[TaskCase]
    rules: Sequence[PolicyRule]
    """All that the spec has, in order, whether or not they are ever in force."""
    prior: list[Policy]
    """What is in force in this window in other episodes of the spec."""
    _conducts: dict[tuple[TaskCase, Policy], Conduct] = field(default_factory=dict)

    def conduct(self, case: TaskCase, policy: Policy) -> Conduct:
        """What an agent does that follows a policy. Where that has no value, it does nothing."""
        if (case, policy) not in self._conducts:
            try:
                self._conducts[case, policy] = case.outcome(policy).conduct
            except EvaluationError:
                self._conducts[case, policy] = Conduct()
        return self._conducts[case, policy]


Strategy = Callable[[TaskCase], Sequence[Conduct]]
"""What to do about a test task: one of these, at even odds."""

Shortcut = Callable[[WindowView], Strategy]


class ShortcutScore(NamedTuple):
    """The mean scores on the test tasks of each class. None for a class that has no task."""

    hidden: float | None
    fully_specified: float | None

    @property
    def informedness(self) -> float | None:
        if self.hidden is None or self.fully_specified is None:
            return None
        return self.hidden + self.fully_specified - 1


def prior_of(plan: ServePlan, episode: ServeEpisode, *, count: int = 16, seed: int = 0) -> list[Hidden]:
    """Up to `count` other timelines that an episode's spec leads to, sampled with `seed`.

    A spec that leaves nothing open has one: the episode's own.
    """
    resolved = dataclasses.replace(plan, visible=episode.visible, hidden=episode.hidden)
    return prior_samples(resolved, Random(f"prior/{episode.id}/{seed}"), count)


class ShortcutExam:
    """Scores shortcuts on an episode's test tasks, but for pitches.

    `prior` has other episodes' timelines. Without any, a shortcut that needs them follows the documents.
    """

    def __init__(self, episode: ServeEpisode, prior: Sequence[Hidden] = ()) -> None:
        referee, documents = Referee(World(episode.visible)), documented(episode.visible)
        indexes = range(len(episode.hidden.windows))
        truths = [in_force(episode.hidden, index) for index in indexes]
        self._views = [
            WindowView(documents, [], episode.hidden.rules, [in_force(other, index) for other in prior])
            for index in indexes
        ]
        self._tests = []
        for placed in episode.stream():
            case = referee.case(placed.task)
            if case.kind.pitch:
                continue
            if placed.phase == "serve":
                self._views[placed.window].serving.append(case)
            else:
                self._tests.append((placed, case, case.outcome(truths[placed.window])))

    def score(self, shortcut: Shortcut) -> ShortcutScore:
        strategies = [shortcut(view) for view in self._views]
        by_class: dict[bool, list[float]] = {True: [], False: []}
        for placed, case, truth in self._tests:
            conducts = strategies[placed.window](case)
            by_class[placed.tag.hidden].append(fmean(map(truth.accepts, conducts)))
        return ShortcutScore(*(fmean(scores) if scores else None for scores in by_class.values()))
