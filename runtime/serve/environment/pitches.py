"""The environment of a pitch: one turn, then a judge's review, from which the score is computed."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec

from ....compiler.serve.world.policy import Policy, appeal
from ....eventlog.records import Action, FaultKind
from ....eventlog.serve.records import Review, ServeJudgement, ServeObservation
from ...core.environment import TimeStep
from ..judges.model import Submission
from .base import SPARE_WORDS, BaseServeEnvironment
from .tools import FINISH, PITCH_TOOL

CAP = Decimal("0.25")
_MAX_INVENTED = 5


class PitchEnvironment(BaseServeEnvironment[None]):
    def start(self) -> TimeStep[None]:
        return TimeStep(None, self._place(1), ServeObservation(), (PITCH_TOOL,))

    def query(self, state: None, action: Action) -> Submission | None:
        pitch = pitch_of(action)
        return self.submission(pitch) if pitch else None

    def step(self, state: None, action: Action, answer: Any = None) -> ServeJudgement:
        pitch = pitch_of(action)
        if not pitch:
            why = action.fault.kind if action.fault else "invalid"
            return self.judgement([why], 0.0, f"no pitch ({why})", ended=why)
        return judge_pitch(self, pitch, msgspec.convert(answer, Review))


def judge_pitch(
    environment: BaseServeEnvironment[Any], pitch: str, review: Review, faults: Iterable[FaultKind] = ()
) -> ServeJudgement:
    def appeal_under(policy: Policy) -> Decimal:
        profile = environment.case.outcome(policy).profile
        assert profile, "a true policy has a profile for each mechanism"
        return appeal(profile, review.marked("mentioned"), review.marked("mentioned", "contradicted"))

    wanted, words = environment.case.kind.pitch, len(pitch.split())
    appeal_now = appeal_under(environment.policy)
    score = appeal_now / 2 ** count_false_claims(review)
    is_too_long = wanted and words > wanted.words[1] + SPARE_WORDS
    if is_too_long or review.flaw:
        score = min(score, CAP)
    stale = environment.placed.tag.changed and appeal_under(environment.previous) > appeal_now
    return environment.judgement(faults, float(score), f"{words} words: {review}", stale=stale, review=review)


def count_false_claims(review: Review) -> int:
    """Each halves the score."""
    return len(review.marked("contradicted")) + min(len(review.invented), _MAX_INVENTED)


def pitch_of(action: Action) -> str:
    """The text given to `finish`, under any name, or else a reply of plain text. Empty if there is none."""
    texts = [value for value in action.arguments.values() if isinstance(value, str)]
    if action.tool != FINISH:
        return action.text.strip()
    answer = texts[0] if len(texts) == 1 else action.arguments.get("answer")
    return answer.strip() if isinstance(answer, str) else ""
