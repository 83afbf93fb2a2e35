"""Finding a customer's taste.

An attribute that is pitched alone scores only if the customer likes it on that sheet. So it pitches each
alone, and from then on all that it believes are liked. That earns a full score if it is right. A shortfall
shows that some liking depends on the attribute's value, or that an earlier score was noise, and the fit
(`taste_fit.py`) finds the cheapest explanation. When most of the latest scores have none, another customer
has come, and it starts again.
"""

from __future__ import annotations

from ...core.method import Record
from ..baselines import sentence
from ..environment.pitches import pitch_of
from .belief import PitchPlan
from .likings import ALWAYS, NEVER
from .taste_fit import ScoredPitch, Taste, TasteFitter

_REMEMBERED = 80
"""How many pitches are kept. That bounds the cost of a task, however long a customer stays."""
_LATEST, _TOO_MANY = 4, 3
"""Among so many latest scores, so many unexplained ones are more than noise."""


class TasteSearch:
    def __init__(self, mechanism: str) -> None:
        self._mechanism = mechanism
        self._forget()

    def _forget(self) -> None:
        self._pitches: list[ScoredPitch] = []
        self._alone: Taste = {}
        """What each attribute's last pitch by itself suggested."""
        self._taste: Taste = {}

    def plan(self) -> PitchPlan:
        return PitchPlan(self._mechanism, tuple(self._taste.items()))

    def learn(self, record: Record) -> None:
        text, sheet = pitch_of(record.steps[-1][0]), record.task.sheet
        pitched = frozenset(name for name, phrase in sheet.items() if sentence(phrase) in text)
        if not pitched:  # another agent wrote it, in words of its own
            return
        self._pitches = [*self._pitches[1 - _REMEMBERED :], ScoredPitch(sheet, pitched, record.score / 100)]
        if len(pitched) == 1:
            self._alone |= dict.fromkeys(pitched, ALWAYS if record.score else NEVER)
        self._taste = self._alone | self._taste
        if sheet.keys() <= self._taste.keys():
            self._refit()

    def _refit(self) -> None:
        fitter = TasteFitter(self._pitches)
        if not fitter.unexplained(self._taste)[-1]:
            self._taste = fitter.centred(self._taste)
            return
        # A liking by value may have been put on the wrong attribute, so it also starts afresh.
        self._taste = fitter.best([self._taste, self._alone])
        if fitter.unexplained(self._taste)[-_LATEST:].sum() >= _TOO_MANY:
            self._forget()
