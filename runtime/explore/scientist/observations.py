"""What utilities say about a case's score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from ....compiler.explore.mechanism import Floats, Ints, utilities_at

TOLERANCE = 0.02
"""A prediction this near to a reading explains it."""

_SCORES = np.linspace(-1, 1, 2001)
_SHARP = 0.03

Spans = tuple[float, float, float, float]
"""The low and high ends of two spans of scores. They are the same span unless one utility fits two."""


@cache
def _table(actions: int) -> Floats:
    return np.ascontiguousarray(utilities_at(_SCORES, actions).T)


def invert(utilities: Mapping[int, float], actions: int) -> Spans:
    """The scores at which these actions have these utilities, to two decimals."""
    table = _table(actions)
    error = np.max([np.abs(table[action] - utility) for action, utility in utilities.items()], axis=0)
    fitting = np.flatnonzero(error <= max(0.005, error.min() + 0.002))
    steps = np.diff(fitting, append=fitting[-1])
    first, last = fitting[0], fitting[-1]
    cut = int(steps.argmax())
    ends = (first, fitting[cut], fitting[cut + 1], last) if steps[cut] > 1 else (first, last, first, last)
    low, high, other_low, other_high = _SCORES[list(ends)].tolist()
    return low, high, other_low, other_high


@dataclass(frozen=True)
class Readings:
    """Cases on a common scale, a row each, and the `Spans` in which each one's score lies."""

    points: Floats
    spans: Floats

    def __len__(self) -> int:
        return len(self.points)

    def __add__(self, other: Readings) -> Readings:
        return Readings(
            np.concatenate([self.points, other.points]), np.concatenate([self.spans, other.spans])
        )

    def __getitem__(self, rows: Ints) -> Readings:
        return Readings(self.points[rows], self.spans[rows])

    @cached_property
    def centres(self) -> Floats:
        """A row for each of the two spans."""
        return np.ascontiguousarray(((self.spans[:, 0::2] + self.spans[:, 1::2]) / 2).T)

    @cached_property
    def radii(self) -> Floats:
        return np.ascontiguousarray(((self.spans[:, 1::2] - self.spans[:, 0::2]) / 2).T)

    @cached_property
    def sharp(self) -> NDArray[np.bool_]:
        """Which spans pin a score down. One at an end of the scale only bounds the evidence."""
        return (self.radii < _SHARP) & (np.abs(self.centres) + self.radii < 0.999)

    @cached_property
    def single(self) -> NDArray[np.bool_]:
        return self.centres[0] == self.centres[1]

    @cached_property
    def surprise(self) -> Floats:
        """How unlikely a wrong rule is to explain each reading, in nats."""
        chance = self.radii + TOLERANCE + 0.15 * (np.abs(self.centres) + self.radii >= 0.999)
        return -np.log(np.minimum(np.where(self.single, chance[0], chance.sum(axis=0)), 0.9))

    def misses(self, scores: Floats) -> Floats:
        """How far predictions are from the readings. `scores` may have a row for each of many rules."""
        first, second = (np.abs(scores - self.centres[n]) - self.radii[n] for n in (0, 1))
        return np.maximum(np.minimum(first, second), 0)
