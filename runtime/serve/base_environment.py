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

S = TypeVar("S")


class BaseServeEnvironment(Environment[S]):
    """`policy` and `previous` are hidden: they serve only the judgement and the oracle."""

    def __init__(self, scene: EpisodeContext, name: str) -> None:
        self.scene, self.name = scene, name
        self.placed = placed = scene.tasks[name]
        self.case = scene.referee.case(placed.task)
        self.policy = scene.policies[placed.window]
        self.previous = scene.policies[max(0, placed.window - 1)]
        self.briefing = brief(scene, name)

    def _place(self, turn: int) -> str:
        return f"{self.name}/turn/{turn}"

    def _judgement(self, faults: Iterable[FaultKind], score: float, did: str, **more: Any) -> ServeJudgement:
        placed = self.placed
        wrong: list[FaultKind] = ["wrong"] if score < 1 and not more.get("ended") else []
        return ServeJudgement(
            faults=dict(Counter([*faults, *wrong])),
            window=self.scene.windows[placed.window].name,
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


def brief(scene: EpisodeContext, name: str) -> ServeBriefing:
    """All that an agent, or a method, is told of a task."""
    visible, placed = scene.episode.visible, scene.tasks[name]
    role, text, time = visible.role, placed.task.text, placed.time
    pitch = scene.referee.kinds[placed.task.kind].pitch
    if pitch:
        sheet = {attribute.name: attribute.phrase for attribute in scene.referee.case(placed.task).sheet()}
        return ServeBriefing(role=role, text=text, time=time, sheet=sheet, words=pitch.words)
    reads = {tool.name: tool.table for tool in visible.tools}
    return ServeBriefing(role=role, text=text, time=time, verdicts=visible.verdicts, reads=reads)
