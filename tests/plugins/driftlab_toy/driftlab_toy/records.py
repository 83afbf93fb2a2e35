"""What the agent is told, and how a round is judged."""

from typing import Literal

from driftlab.eventlog.records import BaseJudgement, ProtocolRecord

Hint = Literal["higher", "lower", "invalid"]


class ToyBriefing(ProtocolRecord, frozen=True, kw_only=True, tag="toy"):
    highest: int
    tries: int

    def __str__(self) -> str:
        return f"a code from 1 to {self.highest}, in {self.tries} tries"


class ToyObservation(ProtocolRecord, frozen=True, kw_only=True, tag="toy"):
    hint: Hint | None = None

    def __str__(self) -> str:
        return self.hint or "guess"


class ToyJudgement(BaseJudgement, frozen=True, kw_only=True, tag="toy"):
    window: str
    code: int
    guesses: tuple[int | None, ...]
    """None stands for a reply that held no valid guess."""

    @property
    def opened(self) -> bool:
        return self.code in self.guesses

    def __str__(self) -> str:
        return f"{'opened' if self.opened else 'still locked'}: the code was {self.code}"
