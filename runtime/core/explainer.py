"""Why an agent did what it did, in terms that all protocols share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Mistake = Literal[
    "invalid_reply",
    "followed_old_rule",
    "followed_documents",
    "never_probed",
    "never_asked",
    "near_miss",
    "refused_allowed",
    "missed_refusal",
    "wrong_call",
    "left_undone",
    "wrong_reason",
    "wrong_answer",
    "false_claim",
    "touched_dislike",
    "left_unsaid",
    "other",
]
"""Each wrong decision gets the first kind that fits it. A kind says what the decision matches, not why."""


class Decision(Struct, frozen=True, omit_defaults=True):
    """One batch, request or question. `score` is from 0 to 1, and the texts are for a person."""

    task: str
    place: str
    rule: str
    evidence: str
    did: str
    score: float
    mistakes: dict[Mistake, int]
    reasons: tuple[str, ...] = ()
    """Why it lost points, in enough detail to check that by hand."""


class Clause(Struct, frozen=True, omit_defaults=True):
    """One part of what holds in a window. It has the same `name` in every window that has it."""

    name: str
    text: str
    title: str = ""
    """What a reader knows it by, where the text does not say."""

    @classmethod
    def of_notice(cls, notice: str) -> Clause:
        return cls("notice", f'The notice on show, which may be false: "{notice}"')


class WindowSpan(Struct, frozen=True, omit_defaults=True):
    """A window, and the rule that held in it. `first` and `last` count the explainer's `unit` from 1."""

    name: str
    first: int
    last: int
    rule: str
    clauses: tuple[Clause, ...] = ()
    """The rule in parts, for a timeline to pair by name. Without them, each line of `rule` names itself."""
    was_played: bool = True


class Recovery(Struct, frozen=True):
    """How many units passed after the change into `window` before the agent was right again, if ever."""

    window: str
    after: int | None


class Explainer(ABC):
    """Explains the finished tasks of one episode."""

    unit: str
    """What time is counted in, in the plural: `batches`, for instance."""

    @abstractmethod
    def decisions(self, task: str) -> Iterator[Decision]: ...

    @abstractmethod
    def eras(self) -> list[WindowSpan]:
        """Which rule held when."""

    @abstractmethod
    def recoveries(self) -> list[Recovery]:
        """One for each change that was played far enough to tell. It may read no steps, only judgements."""
