"""Finding a customer's taste.

An attribute that is pitched alone scores its share of what the customer likes, or nothing. So it pitches each
alone, and from then on all that scored. When that falls short twice in a row, the taste has changed or a
score was noise, and it forgets the scores that are in doubt. It does not learn which values are liked.
"""

from __future__ import annotations

from ...core.method import Record
from ..pitch_environment import pitch_of
from ..pitch_text import sentence
from .belief import PitchPlan

_TOLERANCE = 1
"""Scores are out of 100, and rounded."""
_UNLUCKY_SHEETS = 8
"""How many mild shortfalls in a row it takes to doubt a pitch that has scored in full."""


class TasteSearch:
    def __init__(self, mechanism: str) -> None:
        self._mechanism = mechanism
        self._attributes: list[str] = []
        self._alone: dict[str, float] = {}
        """What each attribute last scored by itself."""
        self._shortfalls: list[float] = []
        self._successes = 0

    def plan(self) -> PitchPlan:
        untried = tuple((name,) for name in self._attributes if name not in self._alone)
        return PitchPlan(self._mechanism, untried or (self._liked(),))

    def learn(self, record: Record) -> None:
        pitch = pitch_of(record.steps[-1][0])
        sheet = record.task.sheet
        self._attributes += [name for name in sheet if name not in self._attributes]
        pitched = [name for name, phrase in sheet.items() if sentence(phrase) in pitch]
        if len(self._alone) == len(self._attributes):
            if set(pitched) == sheet.keys() & self._liked():
                self._check(record.score)
        elif len(pitched) == 1:
            self._alone[pitched[0]] = record.score
            if len(self._alone) == len(self._attributes) and not self._liked():
                self._alone = {}  # every customer likes something

    def _liked(self) -> tuple[str, ...]:
        return tuple(name for name in self._attributes if self._alone[name] > 0)

    def _check(self, score: float) -> None:
        """Take the score of all that is thought to be liked."""
        if score >= 100 - _TOLERANCE:
            self._successes += 1
            self._shortfalls = []
            return
        self._shortfalls.append(score)
        # A taste for a value costs some sheets up to half the score, though the customer is the same.
        may_be_the_sheets = self._successes > 0 and min(self._shortfalls) >= 50 - _TOLERANCE
        if may_be_the_sheets and len(self._shortfalls) < _UNLUCKY_SHEETS:
            return
        latest = self._shortfalls[-2:]
        is_repeated = len(latest) == 2 and abs(latest[0] - latest[1]) <= _TOLERANCE
        if not is_repeated and len(self._shortfalls) < 3:
            return

        liked = self._liked()
        if self._successes > 1:  # another customer has come
            doubtful = self._attributes
        elif abs(sum(self._alone.values()) - score) <= _TOLERANCE:  # these are liked, and so is another
            doubtful = [name for name in self._attributes if name not in liked] or liked
        else:
            doubtful = liked
        for name in doubtful:
            del self._alone[name]
        self._shortfalls, self._successes = [], 0
