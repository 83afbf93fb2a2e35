"""What a clarify agent is told, and how its play is judged."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..records import BaseJudgement, Fault, Hit, ProtocolRecord

Response = Literal["yes", "no", "unknown"]
"""What the asker says to a closed question."""

SAID: dict[Response, str] = {"yes": "yes", "no": "no", "unknown": "I don't know"}


class FieldInfo(Struct, frozen=True, omit_defaults=True):
    """Something that pages show and the asker knows."""

    name: str
    kind: Literal["number", "choice", "text"]
    choices: tuple[str, ...] = ()
    unit: str = ""
    about: str = ""


class ClarifyBriefing(ProtocolRecord, frozen=True, kw_only=True, tag="clarify"):
    question: str
    mode: str
    actions: tuple[str, ...]
    rounds: int
    role: str = ""
    min_asks: int = 0
    context: str = ""
    """What the asker knows, in the mode that shows it."""
    clues: dict[str, str] = {}
    """What a generated question says of each revealed field."""
    fields: tuple[FieldInfo, ...] = ()
    exact_asks: bool = False
    """Whether `ask` takes a field, a comparison and a value, rather than a sentence."""
    local_search: bool = False
    """Whether searches go to a local index, rather than to the web."""

    def __str__(self) -> str:
        play = f"mode {self.mode}, {self.rounds} round{'s' * (self.rounds > 1)}"
        return "\n".join(filter(None, (self.role, self.question, self.context, play)))


class ClarifyObservation(ProtocolRecord, frozen=True, kw_only=True, tag="clarify"):
    """What came of the last action, and what the agent may do now."""

    round: int
    allowed: tuple[str, ...]
    hits: tuple[Hit, ...] | None = None
    """Empty for a search that found nothing, and None after any other action."""
    response: Response | None = None
    fault: Fault | None = None
    retry: int = 0
    """How many invalid replies this round has had. A fault with none has cost the round before."""

    def __str__(self) -> str:
        found = (f"found {hit.title}: {' / '.join(hit.text.splitlines())}" for hit in self.hits or ())
        lines = [
            *found,
            "found nothing" if self.hits == () else "",
            f"the asker says: {SAID[self.response]}" if self.response else "",
            str(self.fault or ""),
            f"round {self.round}: {', '.join(self.allowed)}",
        ]
        return "\n".join(filter(None, lines))


class ClarifyJudgement(BaseJudgement, frozen=True, kw_only=True, tag="clarify"):
    """`answer` and `confidence`, from 0 to 100, are None if the agent never gave a valid answer."""

    correct: bool
    expected: str
    answer: str | None
    confidence: float | None
    rounds: int
    searches: int
    responses: tuple[Response, ...]

    def __str__(self) -> str:
        given = "no answer" if self.answer is None else f"{self.answer} (confidence {self.confidence:g})"
        return f"right: {given}" if self.correct else f"wrong: {given}; it was {self.expected}"
