"""Observations: what the utilities that were shown say about each case's score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from ....compiler.explore.mechanism import Floats, Ints, utilities_at

TOLERANCE = 0.02
"""A prediction this near to an observation explains it."""

_SCORES = np.linspace(-1, 1, 2001)
_PRECISE_RADIUS = 0.03

Spans = tuple[float, float, float, float]
"""The low and high ends of two spans of scores. They are the same span unless one utility fits two."""


@cache
def _utility_table(actions: int) -> Floats:
    return np.ascontiguousarray(utilities_at(_SCORES, actions).T)


def invert(utilities: Mapping[int, float], actions: int) -> Spans:
    """The scores at which these actions have these utilities, to two decimals."""
    table = _utility_table(actions)
    error = np.max([np.abs(table[action] - utility) for action, utility in utilities.items()], axis=0)
    fitting = np.flatnonzero(error <= max(0.005, error.min() + 0.002))
    first, last = fitting[0], fitting[-1]
    # A utility that peaks inside the scale is reached on both sides, which leaves a gap in `fitting`.
    steps = np.diff(fitting, append=last)
    gap = int(steps.argmax())
    ends = (first, fitting[gap], fitting[gap + 1], last) if steps[gap] > 1 else (first, last, first, last)
    low, high, other_low, other_high = _SCORES[list(ends)].tolist()
    return low, high, other_low, other_high


@dataclass(frozen=True)
class Observations:
    """Cases on a common scale, a row each, and the `Spans` in which each one's score lies."""

    points: Floats
    spans: Floats

    def __len__(self) -> int:
        return len(self.points)

    def __add__(self, other: Observations) -> Observations:
        return Observations(
            np.concatenate([self.points, other.points]), np.concatenate([self.spans, other.spans])
        )

    def __getitem__(self, rows: Ints) -> Observations:
        return Observations(self.points[rows], self.spans[rows])

    @cached_property
    def centres(self) -> Floats:
        """A row for each of the two spans."""
        return np.ascontiguousarray(((self.spans[:, 0::2] + self.spans[:, 1::2]) / 2).T)

    @cached_property
    def radii(self) -> Floats:
        return np.ascontiguousarray(((self.spans[:, 1::2] - self.spans[:, 0::2]) / 2).T)

    @cached_property
    def precise(self) -> NDArray[np.bool_]:
        """Which spans pin a score down. One at an end of the scale only bounds the evidence."""
        return (self.radii < _PRECISE_RADIUS) & (np.abs(self.centres) + self.radii < 0.999)

    @cached_property
    def single(self) -> NDArray[np.bool_]:
        """Which observations have only one span."""
        return self.centres[0] == self.centres[1]

    @cached_property
    def surprise(self) -> Floats:
        """How unlikely a wrong rule is to explain each observation, in nats."""
        # Scores are clipped, so a wrong rule lands on an end of the scale more often than anywhere else.
        at_an_end = np.abs(self.centres) + self.radii >= 0.999
        by_span = self.radii + TOLERANCE + 0.15 * at_an_end
        probability = np.where(self.single, by_span[0], by_span.sum(axis=0))
        return -np.log(np.minimum(probability, 0.9))

    def errors(self, scores: Floats) -> Floats:
        """How far predictions lie outside the nearer span. `scores` may have a row for each of many rules."""
        first, second = (np.abs(scores - self.centres[n]) - self.radii[n] for n in (0, 1))
        return np.maximum(np.minimum(first, second), 0)
