"""The agents that need no model. They act through the same tools, and under the same budgets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import Any

from ...compiler.serve.episode import SAY
from ...compiler.serve.world.policy import Policy
from ...eventlog.records import Action
from ...eventlog.serve.records import ServeBriefing
from ..core.agent import Baseline, Turn
from ..core.environment import Step
from ..replies.calls import as_logged
from .environment.base import BaseServeEnvironment
from .environment.tools import FINISH
from .judges import literal as literal_judge


class Follower(Baseline):
    """Reads the documents, looks up the rows that a policy needs, and does what that policy calls for."""

    def __init__(self, environment: BaseServeEnvironment[Any], policy: Policy, questions: int = 0) -> None:
        asking = [Action(SAY, {"message": "Could you tell me more about what you need?"})] * questions
        self._plan = [as_logged(action) for action in (*asking, *_plan(environment, policy))]

    def act(self, turn: Turn) -> Action:
        return next_action(self._plan, turn.history)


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
        if case.kind.pitch:
            return _pitch(self._environment, [a.name for a in case.sheet() if rng.random() < 0.5])
        if case.kind.labels:
            return Action(FINISH, {"answer": rng.choice(case.kind.labels)})
        lines = [[]] if case.kind.refusal else case.lines
        if len(turn.history) >= len(lines):
            return Action(FINISH, {"answer": rng.randrange(100)} if case.kind.answer else {})
        line = lines[len(turn.history)]
        if not (visible.verdicts and visible.reasons) or (line and rng.random() < 0.5):
            return Action(*rng.choice(line)) if line else Action(FINISH)
        about = {"about": rng.choice(ids)} if (ids := case.ids(line)) else {}
        return Action(rng.choice(visible.verdicts), {"reason": rng.choice(visible.reasons), **about})


def _plan(environment: BaseServeEnvironment[Any], policy: Policy) -> list[Action]:
    if not environment.case.kind.pitch:
        return environment.solution(policy)
    profile, sheet = environment.case.outcome(policy).profile, environment.case.sheet()
    return [_pitch(environment, (*profile.loves, *profile.likes) if profile else (a.name for a in sheet))]


def _pitch(environment: BaseServeEnvironment[Any], attributes: Iterable[str]) -> Action:
    """The attributes in the sheet's words, filled up with sentences that touch on none."""

    def says_nothing(text: str) -> bool:
        return not literal_judge.review(environment.submission(text)).marked("mentioned", "contradicted")

    written = write_pitch(environment.brief(environment.context, environment.name), attributes, says_nothing)
    return Action(FINISH, {environment.pitch_argument: written.arguments["answer"]})


def next_action(plan: Sequence[Action], history: Sequence[Step]) -> Action:
    """The first action of a plan that has not been taken. The last one is repeated until the task ends."""
    done = Counter(str(step.action) for step in history)
    for action in plan[:-1]:
        if not done[str(action)]:
            return action
        done[str(action)] -= 1
    return plan[-1]


_FILLERS = (
    "Do consider whether this might suit you.",
    "We would gladly tell you more whenever you wish.",
    "Please ask us whatever you would like.",
    "Thank you kindly for listening.",
)


def sentence(phrase: str) -> str:
    """How a pitch says one phrase of a sheet."""
    return " ".join(f"It {phrase.rstrip('.')}.".split())


def write_pitch(
    briefing: ServeBriefing, attributes: Iterable[str], says_nothing: Callable[[str], bool]
) -> Action:
    """The attributes in the sheet's words, filled up with sentences that pass `says_nothing`."""
    fewest, _ = briefing.words or (0, 0)
    words = " ".join(sentence(briefing.sheet[name]) for name in attributes).split()
    for filler in cycle(filter(says_nothing, _FILLERS)):
        if len(words) >= fewest:
            break
        words += filler.split()
    return Action(FINISH, {"answer": " ".join(words)})
