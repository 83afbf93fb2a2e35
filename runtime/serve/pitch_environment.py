"""The environment of a pitch: one turn, then a judge's review, from which the score is computed."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import msgspec

from ...compiler.serve.policy import Policy, appeal
from ...eventlog.records import Action
from ...eventlog.serve.records import Review, ServeJudgement, ServeObservation
from ..core.environment import TimeStep
from .base_environment import BaseServeEnvironment
from .model_judge import Submission
from .tools import FINISH, PITCH_TOOL

SPARE_WORDS = 10
"""How far a pitch may miss its length before its score is capped."""

_CAP = Decimal("0.25")
_MAX_INVENTED = 5


class PitchEnvironment(BaseServeEnvironment[None]):
    def start(self) -> TimeStep[None]:
        return TimeStep(None, self._place(1), ServeObservation(), (PITCH_TOOL,))

    def query(self, state: None, action: Action) -> Submission | None:
        pitch = pitch_of(action)
        return self.submission(pitch) if pitch else None

    def submission(self, pitch: str) -> Submission:
        """All that a judge is given. The profile is no part of it."""
        fewest, _ = self.case.kind.pitch.words if self.case.kind.pitch else (0, 0)
        return Submission(self.placed.task.text, self.case.sheet(), pitch, fewest - SPARE_WORDS)

    def step(self, state: None, action: Action, answer: Any = None) -> ServeJudgement:
        pitch = pitch_of(action)
        if not pitch:
            why = action.fault.kind if action.fault else "invalid"
            return self._judgement([why], 0.0, f"no pitch ({why})", ended=why)
        review, words = msgspec.convert(answer, Review), len(pitch.split())
        appeal_now = self._appeal(review, self.policy)
        false_claims = len(review.marked("contradicted")) + min(len(review.invented), _MAX_INVENTED)
        score = appeal_now / 2**false_claims
        is_too_long = self.case.kind.pitch and words > self.case.kind.pitch.words[1] + SPARE_WORDS
        if is_too_long or review.flaw:
            score = min(score, _CAP)
        stale = self.placed.tag.changed and self._appeal(review, self.previous) > appeal_now
        return self._judgement((), float(score), f"{words} words: {review}", stale=stale, review=review)

    def _appeal(self, review: Review, policy: Policy) -> Decimal:
        profile = self.case.outcome(policy).profile
        assert profile, "a true policy has a profile for each mechanism"
        return appeal(profile, review.marked("mentioned"), review.marked("mentioned", "contradicted"))


def pitch_of(action: Action) -> str:
    """The text given to `finish`, under any name, or else a reply of plain text. Empty if there is none."""
    texts = [value for value in action.arguments.values() if isinstance(value, str)]
    if action.tool != FINISH:
        return action.text.strip()
    answer = texts[0] if len(texts) == 1 else action.arguments.get("answer")
    return answer.strip() if isinstance(answer, str) else ""
