"""What the environments of requests and of pitches share: one task at its place in a stream."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from ...compiler.serve.describe import describe_outcome
from ...eventlog.records import FaultKind
from ...eventlog.serve.records import ServeBriefing, ServeJudgement
from ..core.environment import Environment
from .episode_context import EpisodeContext
from .model_judge import Submission
from .request_data import RequestData

S = TypeVar("S")

SPARE_WORDS = 10
"""How far a pitch may miss its length before its score is capped."""


class BaseServeEnvironment(Environment[S]):
    """`policy` and `previous` are hidden: they serve only the judgement and the oracle."""

    pitch_argument = "answer"
    """The argument of `finish` that takes a pitch."""

    def __init__(self, context: EpisodeContext, name: str) -> None:
        self.context, self.name = context, name
        self.placed = placed = context.tasks[name]
        self.case = context.referee.case(placed.task)
        self.policy = context.policies[placed.window]
        self.previous = context.policies[max(0, placed.window - 1)]
        self.briefing = brief(context, name)

    def request(self) -> RequestData:
        return self.context.request(self.name)

    def submission(self, pitch: str) -> Submission:
        """All that a judge is given. The profile is no part of it."""
        wanted, is_published = self.case.kind.pitch, self.context.episode.visible.published
        # A published pitch has no least length.
        fewest = wanted.words[0] - SPARE_WORDS if wanted and not is_published else 0
        return Submission(self.placed.task.text, self.case.sheet(), pitch, fewest)

    def _place(self, turn: int) -> str:
        return f"{self.name}/turn/{turn}"

    def judgement(self, faults: Iterable[FaultKind], score: float, did: str, **more: Any) -> ServeJudgement:
        placed = self.placed
        wrong: list[FaultKind] = ["wrong"] if score < 1 and not more.get("ended") else []
        if placed.tag.changed is None:
            more["stale"] = None
        if placed.task.is_replayed:
            more["by_documents"] = None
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
            intended=describe_outcome(self.case.outcome(self.policy)),
            **more,
        )


def brief(context: EpisodeContext, name: str) -> ServeBriefing:
    """All that an agent, or a method, is told of a task."""
    visible, placed = context.episode.visible, context.tasks[name]
    role, text, time = visible.role, placed.task.text, placed.time
    notice = context.notices[placed.window]
    pitch = context.referee.kinds[placed.task.kind].pitch
    sheet = {each.name: each.phrase for each in context.referee.case(placed.task).sheet()} if pitch else {}
    if visible.published:
        words = pitch.words if pitch else None
        stamp = time if placed.task.time is None else placed.task.time
        return ServeBriefing(role=role, text=text, time=stamp, sheet=sheet, words=words, published=True)
    if pitch:
        return ServeBriefing(role=role, text=text, time=time, sheet=sheet, words=pitch.words, notice=notice)
    reads = {tool.name: tool.table for tool in visible.tools}
    reads |= {action.name: "" for action in visible.actions if action.only_reads}
    return ServeBriefing(
        role=role, text=text, time=time, verdicts=visible.verdicts, reads=reads, notice=notice
    )
