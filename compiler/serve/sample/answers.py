"""Counts the answers that a phase's tasks call for, so that no constant one scores well."""

from __future__ import annotations

from collections import Counter
from decimal import Decimal

from ..world.labeling import constant_answers
from ..world.outcome import Outcome


class AnswerCounts:
    """How many of a phase's tasks each constant answer gets right, over the stream so far."""

    def __init__(self, bound: Decimal) -> None:
        self._bound = bound
        self.right: Counter[str] = Counter()
        self.planned = 0

    def has_room_for(self, outcome: Outcome, *, balanced: bool) -> bool:
        """Whether every constant answer would stay within the bound if a task were added.

        With `balanced`, the bound is at most a half: a wider one is no reason to stop balancing.
        """
        share = min(self._bound, Decimal("0.5")) if balanced else self._bound
        return all(self.right[answer] + 1 <= share * self.planned for answer in constant_answers(outcome))
