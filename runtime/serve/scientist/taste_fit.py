"""The taste with the shortest description of some pitches' scores.

A *taste* has one liking for each attribute. It does not say how much an attribute is liked, nor whether the
others are disliked or merely idle. So it predicts an exact score only for a pitch with nothing that is liked,
or with just that, and a range for any other. Costs are in nats, as for a policy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .likings import ALWAYS, NEVER, Liking, likings_by_value

Taste = dict[str, Liking]

_TOLERANCE = 0.01
"""Scores are rounded."""
_BY_VALUE = 5.0
"""The cost of a liking that depends on the value."""
_IN_RANGE, _IDLE, _UNEXPLAINED = 2.5, 2.0, 6.5
"""The cost of a score that only lies in a range, that needs an idle attribute, or that does not fit."""


class ScoredPitch(NamedTuple):
    """`score` is from 0 to 1."""

    sheet: Mapping[str, str]
    pitched: frozenset[str]
    score: float


class TasteFitter:
    def __init__(self, pitches: Sequence[ScoredPitch]) -> None:
        self._pitches = pitches
        self._scores = np.array([pitch.score for pitch in pitches])
        self._sizes = np.array([len(pitch.pitched) for pitch in pitches])
        names = dict.fromkeys(name for pitch in pitches for name in pitch.sheet)
        self._pitched = {name: np.array([name in pitch.pitched for pitch in pitches]) for name in names}
        self._choices: dict[str, tuple[list[Liking], np.ndarray, np.ndarray]] = {}
        """For each attribute its likings, whether each holds on each sheet, and their costs."""
        self._held: dict[tuple[str, Liking], np.ndarray] = {}

    def best(self, starts: Sequence[Taste]) -> Taste:
        """The best that changing one liking at a time leads to, from any of some tastes."""
        return min(map(self._descended, starts), key=self._cost)

    def centred(self, taste: Taste) -> Taste:
        """The taste with each limit in the middle of those that still fit."""
        for name in [name for name, liking in taste.items() if liking not in (NEVER, ALWAYS)]:
            taste = self._with_best_liking(taste, name)[1]
        return taste

    def unexplained(self, taste: Taste) -> np.ndarray:
        """Whether each score contradicts a taste."""
        return self._score_costs(*self._counts(taste)) == _UNEXPLAINED

    def _descended(self, taste: Taste) -> Taste:
        cost = self._cost(taste)
        while True:
            neighbours = (self._with_best_liking(taste, name) for name in self._pitched)
            least, neighbour = min(neighbours, key=lambda pair: pair[0])
            if least >= cost:
                return taste
            cost, taste = least, neighbour

    def _with_best_liking(self, taste: Taste, name: str) -> tuple[float, Taste]:
        """The cost and the taste. Of the likings that do equally well, it takes the middle one."""
        others = {other: liking for other, liking in taste.items() if other != name}
        hit, liked = self._counts(others)
        likings, holds, own_costs = self._choices_for(name)
        if_liked = self._score_costs(hit + self._pitched[name], liked + 1)
        costs = np.where(holds, if_liked, self._score_costs(hit, liked)).sum(axis=1) + own_costs
        best = np.flatnonzero(costs == costs.min())
        chosen = likings[best[(len(best) - 1) // 2]]
        return costs.min() + sum(map(_cost_of, others.values())), {**taste, name: chosen}

    def _choices_for(self, name: str) -> tuple[list[Liking], np.ndarray, np.ndarray]:
        if name not in self._choices:
            phrases = [pitch.sheet[name] for pitch in self._pitches if name in pitch.sheet]
            likings = [NEVER, ALWAYS, *likings_by_value(phrases)]
            holds = np.array([self._holds(name, liking) for liking in likings])
            self._choices[name] = likings, holds, np.array([_cost_of(liking) for liking in likings])
        return self._choices[name]

    def _holds(self, name: str, liking: Liking) -> np.ndarray:
        if (name, liking) not in self._held:
            sheets = (pitch.sheet for pitch in self._pitches)
            holds = [name in sheet and liking.holds(sheet[name]) for sheet in sheets]
            self._held[name, liking] = np.array(holds)
        return self._held[name, liking]

    def _counts(self, taste: Taste) -> tuple[np.ndarray, np.ndarray]:
        """For each pitch, how many liked attributes it mentions, and how many its sheet has."""
        hit, liked = np.zeros((2, len(self._pitches)), int)
        for name, liking in taste.items():
            if liking != NEVER and name in self._pitched:
                holds = self._holds(name, liking)
                hit += holds & self._pitched[name]
                liked += holds
        return hit, liked

    def _cost(self, taste: Taste) -> float:
        return self._score_costs(*self._counts(taste)).sum() + sum(map(_cost_of, taste.values()))

    def _score_costs(self, hit: np.ndarray, liked: np.ndarray) -> np.ndarray:
        """What is loved weighs twice what is liked, and anything disliked at least halves the score."""
        scores, missed = self._scores, liked - hit
        least = hit / np.maximum(hit + 2 * missed, 1)
        most = 2 * hit / np.maximum(2 * hit + missed, 1)
        is_its_share = (least - _TOLERANCE <= scores) & (scores <= most + _TOLERANCE)
        may_offend = (hit > 0) & (hit < self._sizes)
        as_share = np.where(least < most, _IN_RANGE, 0) + np.where(may_offend, _IDLE, 0)
        is_penalized = may_offend & (scores > 0) & (scores <= most / 2 + _TOLERANCE)
        return np.where(is_penalized, _IN_RANGE, np.where(is_its_share, as_share, _UNEXPLAINED))


def _cost_of(liking: Liking) -> float:
    return 0.0 if liking in (NEVER, ALWAYS) else _BY_VALUE
