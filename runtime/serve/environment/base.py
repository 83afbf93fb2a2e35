"""What the environments of requests and of pitches share: a stream, and one task at its place in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from ....compiler.language.evaluate import written
from ....compiler.serve.episode import Placed, ServeEpisode
from ....compiler.serve.world.outcome import Referee, TaskCase, describe_outcome
from ....compiler.serve.world.policy import Policy, documented, in_force, notices
from ....compiler.serve.world.workspace import World
from ....eventlog.records import Action, FaultKind
from ....eventlog.serve.records import ServeBriefing, ServeJudgement
from ...core.environment import Environment
from ..judges.model import Submission
from ..request_data import Handbook, RequestData, lookups, request_data
from .tools import READ_DOCS, Toolbox, actions_for


class EpisodeContext:
    """What all tasks of one stream share. It is worked out once, so that a task costs the same in any stream.

    `tasks` are in stream order, by names such as `w1/serve/24` and `w1/test/0`.
    """

    _in_use: ClassVar[WeakValueDictionary[int, EpisodeContext]] = WeakValueDictionary()
    _latest: ClassVar[EpisodeContext | None] = None

    def __init__(self, episode: ServeEpisode) -> None:
        self.episode = episode
        self.windows = episode.hidden.windows
        self.tasks: dict[str, Placed] = {
            f"{self.windows[placed.window].name}/{placed.phase}/{placed.position}": placed
            for placed in episode.stream()
        }
        self.positions = {name: position for position, name in enumerate(self.tasks)}
        self.talks = bool(episode.hidden.briefs) or any(task.tell for task in episode.visible.tasks)

    @classmethod
    def of(cls, episode: ServeEpisode) -> EpisodeContext:
        """The episode's context. It is cached while anyone holds it, and while it is the latest."""
        context = cls._in_use.get(id(episode)) or cls(episode)
        cls._in_use[id(episode)] = cls._latest = context
        return context

    @cached_property
    def referee(self) -> Referee:
        return Referee(World(self.episode.visible))

    @cached_property
    def toolbox(self) -> Callable[[bool], Toolbox]:
        """For a run with or without the former rule `literal_cells`."""
        return cache(partial(Toolbox, self.referee.world, self.talks))

    @cached_property
    def handbook(self) -> Handbook:
        return Handbook(self.episode.visible)

    def case(self, placed: Placed) -> TaskCase:
        """A task in the world of its window."""
        return self.referee.case(placed.task).under(self.policies[placed.window])

    def request(self, task: str) -> RequestData:
        return request_data(self.handbook, self.referee, self.tasks[task].task)

    def reported_score(self, task: str, score: float) -> float | None:
        """The score that is reported for a serving task, if any. A random one is one that it could have."""
        feedback = self.episode.feedback
        if not feedback.is_reported(task):
            return None
        value = feedback.random_value(task)
        if value is None:
            return score
        return value if self.referee.kinds[self.tasks[task].task.kind].pitch else float(value >= 0.5)

    @cached_property
    def documented(self) -> Policy:
        return documented(self.episode.visible)

    @cached_property
    def notices(self) -> list[str]:
        """What is on show in each window."""
        return notices(self.episode.hidden)

    @cached_property
    def policies(self) -> list[Policy]:
        """The truth in each window."""
        return [in_force(self.episode.hidden, window) for window in range(len(self.windows))]


S = TypeVar("S")

SPARE_WORDS = 10
"""How far a pitch may miss its length before its score is capped."""


class BaseServeEnvironment(Environment[S]):
    """`policy` and `previous` are hidden: they serve the judgement, the oracle and an action's params."""

    pitch_argument = "answer"
    """The argument of `finish` that takes a pitch."""

    def __init__(self, context: EpisodeContext, name: str, literal_cells: bool = False) -> None:
        self.context, self.name, self.literal_cells = context, name, literal_cells
        self.placed = placed = context.tasks[name]
        self.case = context.case(placed)
        self.policy = context.policies[placed.window]
        self.previous = context.policies[max(0, placed.window - 1)]
        self.briefing = self.brief(context, name)

    @staticmethod
    def brief(context: EpisodeContext, name: str) -> ServeBriefing:
        """All that an agent, or a method, is told of a task."""
        visible, placed = context.episode.visible, context.tasks[name]
        briefing = ServeBriefing(
            role=visible.role, text=placed.task.text, time=placed.time, notice=context.notices[placed.window]
        )
        if pitch := context.referee.kinds[placed.task.kind].pitch:
            sheet = {each.name: each.phrase for each in context.referee.case(placed.task).sheet()}
            return replace(briefing, sheet=sheet, words=pitch.words)
        reads = {tool.name: tool.table for tool in visible.tools}
        reads |= {action.name: "" for action in visible.actions if action.only_reads}
        return replace(briefing, verdicts=visible.verdicts, reads=reads, talks=context.talks)

    def solution(self, policy: Policy) -> list[Action]:
        """The calls of an agent that settles a request by a policy."""
        calls = lookups(self.context.referee, self.placed.task, policy)
        return [
            Action(READ_DOCS),
            *(Action(*call) for call in calls),
            *actions_for(self.case.outcome(policy)),
        ]

    def request(self) -> RequestData:
        return self.context.request(self.name)

    def submission(self, pitch: str) -> Submission:
        """All that a judge is given. The profile is no part of it."""
        wanted = self.case.kind.pitch
        fewest = wanted.words[0] - SPARE_WORDS if wanted else 0
        return Submission(self.placed.task.text, self.case.sheet(), pitch, fewest)

    def _place(self, turn: int) -> str:
        return f"{self.name}/turn/{turn}"

    def judgement(self, faults: Iterable[FaultKind], score: float, did: str, **more: Any) -> ServeJudgement:
        placed = self.placed
        wrong: list[FaultKind] = ["wrong"] if score < 1 and not more.get("ended") else []
        if placed.tag.changed is None:
            more["stale"] = None
        outcome = self.case.outcome(self.policy)
        if placed.task.is_replayed or self.case.kind.labels:
            more["by_documents"] = None
        if self.case.kind.labels:
            more["label"] = written(outcome.answer)
        return ServeJudgement(
            faults=dict(Counter([*faults, *wrong])),
            window=self.context.windows[placed.window].name,
            phase=placed.phase,
            position=placed.position,
            hidden=placed.tag.hidden,
            changed=placed.tag.changed,
            components=placed.tag.components,
            score=score,
            did=did,
            intended=describe_outcome(outcome),
            **more,
        )
