"""Why an agent did what it did, in terms that all protocols share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Mistake = Literal[
    "invalid_reply", "followed_old_rule", "followed_documents", "never_probed", "never_asked", "other"
]
"""Each wrong decision gets the first kind that fits it. A kind says what the decision matches, not why."""


class Decision(Struct, frozen=True):
    """One batch, request or question. `score` is from 0 to 1, and the texts are for a person."""

    task: str
    place: str
    rule: str
    evidence: str
    did: str
    score: float
    mistakes: dict[Mistake, int]


class WindowSpan(Struct, frozen=True):
    """A window, and the rule that held in it. `first` and `last` count the explainer's `unit` from 1."""

    name: str
    first: int
    last: int
    rule: str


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
        """One for each change."""
