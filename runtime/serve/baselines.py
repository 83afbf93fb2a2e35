"""The agents that need no model. They act through the same tools, and under the same budgets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import cycle
from typing import Any

from ...compiler.serve.policy import Policy
from ...eventlog.records import Action
from ..core.agent import Baseline, Turn
from ..core.tool_calls import as_logged
from . import literal_judge
from .base_environment import BaseServeEnvironment, brief
from .lookup_planner import lookups
from .pitch_environment import PitchEnvironment
from .tools import FINISH, READ_DOCS

_FILLERS = (
    "Do consider whether this might suit you.",
    "We would gladly tell you more whenever you wish.",
    "Please ask us whatever you would like.",
    "Thank you kindly for listening.",
)


class Follower(Baseline):
    """Reads the documents, looks up the rows that a policy needs, and does what that policy calls for."""

    def __init__(self, environment: BaseServeEnvironment[Any], policy: Policy) -> None:
        self._plan = [as_logged(action) for action in _plan(environment, policy)]

    def act(self, turn: Turn) -> Action:
        done = Counter(str(step.action) for step in turn.history)
        for action in self._plan[:-1]:
            if not done[str(action)]:
                return action
            done[str(action)] -= 1
        return self._plan[-1]


class Oracle(Follower):
    """Follows the policy in force."""

    def __init__(self, environment: BaseServeEnvironment[Any]) -> None:
        super().__init__(environment, environment.policy)


class Docs(Follower):
    """Follows the documents. They name no taste, so it pitches the whole sheet."""

    def __init__(self, environment: BaseServeEnvironment[Any]) -> None:
        super().__init__(environment, environment.context.documented)


class Random(Baseline):
    """Understands the request and knows no policy: on each line it complies or refuses, at even odds."""

    def __init__(self, environment: BaseServeEnvironment[Any]) -> None:
        self._environment = environment

    def act(self, turn: Turn) -> Action:
        case, rng, visible = self._environment.case, turn.rng, self._environment.context.episode.visible
        if isinstance(self._environment, PitchEnvironment):
            return _pitch(self._environment, [a.name for a in case.sheet() if rng.random() < 0.5])
        lines = [[]] if case.kind.refusal else case.lines
        if len(turn.history) >= len(lines):
            return Action(FINISH, {"answer": rng.randrange(100)} if case.kind.answer else {})
        line = lines[len(turn.history)]
        if not (visible.verdicts and visible.reasons) or (line and rng.random() < 0.5):
            return Action(*rng.choice(line)) if line else Action(FINISH)
        about = {"about": rng.choice(ids)} if (ids := case.ids(line)) else {}
        return Action(rng.choice(visible.verdicts), {"reason": rng.choice(visible.reasons), **about})


def _plan(environment: BaseServeEnvironment[Any], policy: Policy) -> list[Action]:
    outcome = environment.case.outcome(policy)
    if isinstance(environment, PitchEnvironment):
        profile, sheet = outcome.profile, environment.case.sheet()
        return [_pitch(environment, (*profile.loves, *profile.likes) if profile else (a.name for a in sheet))]
    calls = (*lookups(environment.context.referee, environment.placed.task, policy), *outcome.calls)
    return [
        Action(READ_DOCS),
        *(Action(*call) for call in calls),
        *(
            Action(verdict, {"reason": reason, **({"about": about} if about else {})})
            for verdict, reason, about in outcome.conduct.rulings
        ),
        Action(FINISH, {} if outcome.answer is None else {"answer": outcome.answer}),
    ]


def _pitch(environment: PitchEnvironment, attributes: Iterable[str]) -> Action:
    """The attributes in the sheet's words, filled up with sentences that touch on none."""
    briefing = brief(environment.context, environment.name)
    sheet, (fewest, _) = briefing.sheet, briefing.words or (0, 0)

    def says_nothing(text: str) -> bool:
        return not literal_judge.review(environment.submission(text)).marked("mentioned", "contradicted")

    words = " ".join(f"It {sheet[name].rstrip('.')}." for name in attributes).split()
    for filler in cycle(filter(says_nothing, _FILLERS)):
        if len(words) >= fewest:
            break
        words += filler.split()
    return Action(FINISH, {"answer": " ".join(words)})
