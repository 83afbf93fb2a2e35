"""Finding conjunctive, disjunctive and lexicographic theories.

In these families each reading lies exactly on one factor's line. So lines are drawn through a few readings
at a time, and those that pass through the most others are collected until all are covered.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Floats, Ints
from .hypothesis import KINKS, Hypothesis, Kind, Line, calibrated, uncalibrated
from .observations import Readings

_TRIPLES = 2500
_PAIRS = 500
_MOST_LINES = 6
_NEAR = 0.03
# The price of a line, in nats, grows with how much of it is fitted to the readings that it then explains.
_KNOWN_FIELD, _KNOWN_SLOPE, _FREE_LINE, _GUESSED_KINK, _FREE_KINK = 2.0, 3.0, 5.0, 7.0, 8.0
_BREACH = 4.0
"""The cost of a reading on the side of a line where its family allows none."""

_Bundle = tuple[Floats | Ints | float, ...]
"""The five parts of `_Lines`, in any shapes that broadcast together."""


class _Lines(NamedTuple):
    """Many lines at once, each with its kink and with the price of believing in it, in nats."""

    fields: Floats
    slopes: Floats
    offsets: Floats
    kinks: Floats
    prices: Floats

    @classmethod
    def joined(cls, *parts: _Bundle) -> _Lines:
        table = np.concatenate(
            [np.stack(np.broadcast_arrays(*part)).reshape(5, -1) for part in parts], axis=1
        )
        sound = np.isfinite(table).all(axis=0) & (table[3] >= KINKS[0]) & (table[3] <= KINKS[1])
        return cls(*table[:, sound & (np.abs(table[1]) > 0.05) & (np.abs(table[1]) < 1000)])

    def line(self, row: int) -> Line:
        return Line(int(self.fields[row]), float(self.slopes[row]), float(self.offsets[row]))


class _Support(NamedTuple):
    """For each line, what it leaves unexplained of each reading, and how many lie above and below it."""

    left: Floats
    above: Floats
    below: Floats

    def breaches(self, kind: Kind) -> Floats | float:
        return _BREACH * {"conjunctive": self.above, "disjunctive": self.below}.get(kind, 0.0)


class Coverer:
    """With `tied`, fields are on the rule's own scale, where all lines are as steep."""

    def __init__(
        self, readings: Readings, past: Hypothesis | None, rng: np.random.Generator, *, tied: bool
    ) -> None:
        self._readings = readings
        self._past = past if past and not past.adds else None
        self._rng = rng
        self._tied = tied
        self._columns = np.ascontiguousarray(readings.points.T)
        span, self._rows = np.nonzero(
            readings.sharp & np.stack([np.ones(len(readings), bool), ~readings.single])
        )
        self._scores = readings.centres[span, self._rows]
        with np.errstate(all="ignore"):
            self._seeds = _Lines.joined(*self._first_lines()) if len(self._rows) else None
        self._support = self._seeds and self._measure(self._seeds)

    def theories(self, kind: Kind, count: int) -> Iterator[Hypothesis]:
        """Theories grown from the `count` most promising first lines."""
        if not (self._seeds and self._support):
            return
        seeds, support = self._seeds, self._support
        costs = support.left.sum(axis=1) + support.breaches(kind) + seeds.prices
        tried: list[tuple[int, set[int]]] = []
        for row in np.argsort(costs)[: 30 * count].tolist():
            line = seeds.line(row)
            on = set(np.flatnonzero(support.left[row] < self._readings.surprise / 2).tolist())
            if any(field == line.field and on <= others for field, others in tried):
                continue
            tried.append((line.field, on))
            yield self.grown(Hypothesis(kind, (line,), float(seeds.kinks[row])))
            if len(tried) == count:
                return

    def grown(self, theory: Hypothesis) -> Hypothesis:
        """The theory with more lines, for as long as one explains more than it costs."""
        left = self._measure(_Lines.joined((*np.array(theory.lines).T, theory.kink, 0.0))).left
        left = left.min(axis=0, initial=np.inf)
        while len(theory.lines) < _MOST_LINES and left.sum() > _KNOWN_SLOPE:
            with np.errstate(all="ignore"):
                lines = _Lines.joined(*self._next_lines(theory, left))
            support = self._measure(lines)
            costs = np.minimum(support.left, left).sum(axis=1) + support.breaches(theory.kind) + lines.prices
            for line in theory.lines:
                costs[lines.fields == line.field] = np.inf
            if not len(costs) or costs.min() >= left.sum():
                break
            row = int(costs.argmin())
            theory = replace(theory, lines=(*theory.lines, lines.line(row)))
            left = np.minimum(left, support.left[row])
        return theory

    def _measure(self, lines: _Lines) -> _Support:
        readings = self._readings
        evidence = self._columns[lines.fields.astype(int)] * lines.slopes[:, None] + lines.offsets[:, None]
        scores = calibrated(evidence, lines.kinks[:, None])
        left = np.minimum(np.square(readings.misses(scores) / _NEAR), 1) * readings.surprise
        above = np.count_nonzero(scores < readings.spans[:, 0] - 2 * _NEAR, axis=1)
        below = np.count_nonzero(scores > readings.spans[:, 3] + 2 * _NEAR, axis=1)
        return _Support(left, above, below)

    def _first_lines(self) -> Iterator[_Bundle]:
        """Through two readings on one side of the kink, with one on the other side to fix the kink."""
        scores, everyone = self._scores, np.arange(len(self._rows))
        if self._past:
            yield self._through_pairs(everyone, self._past.kink, _FREE_LINE)
            yield from self._inherited(everyone, self._past.kink)
        else:
            yield self._through_pairs(everyone, 1.0, _GUESSED_KINK)
        up, down = np.flatnonzero(scores > 0), np.flatnonzero(scores < 0)
        for side, other in ((up, down), (down, up)):
            if len(side) > 1 and len(other):
                count = min(_TRIPLES // 2, len(side) ** 2 * len(other) * len(self._columns))
                fields, slopes, offsets = self._chords(side, scores, count)
                third = self._rng.choice(other, count)
                ratio = scores[third] / (self._columns[fields, self._rows[third]] * slopes + offsets)
                if side is down:
                    slopes, offsets, ratio = slopes * ratio, offsets * ratio, 1 / ratio
                yield fields, slopes, offsets, ratio, _FREE_KINK

    def _next_lines(self, theory: Hypothesis, left: Floats) -> Iterator[_Bundle]:
        open_ = np.flatnonzero(left[self._rows] > self._readings.surprise[self._rows] / 2)
        if self._tied:
            fields = np.arange(len(self._columns))
            yield self._through_one(open_, fields, abs(theory.lines[0].slope), theory.kink, _KNOWN_SLOPE)
        else:
            yield self._through_pairs(open_, theory.kink, _FREE_LINE)
        if self._past and abs(np.log(theory.kink / self._past.kink)) < 0.1:
            yield from self._inherited(open_, theory.kink)

    def _inherited(self, among: Ints, kink: float) -> Iterator[_Bundle]:
        """A change leaves most lines as they were, or turns them round."""
        assert self._past is not None
        fields, slopes, offsets = np.array(self._past.lines).T
        yield fields, slopes, offsets, kink, 0.0
        for line in self._past.lines:
            yield self._through_one(among, np.array([line.field]), abs(line.slope), kink, _KNOWN_FIELD)
        if self._tied:
            yield self._through_one(among, np.arange(len(self._columns)), abs(slopes[0]), kink, _KNOWN_SLOPE)

    def _through_one(self, among: Ints, fields: Ints, steepness: float, kink: float, price: float) -> _Bundle:
        slopes = np.array([steepness, -steepness])[:, None, None]
        offsets = (
            uncalibrated(self._scores[among], kink) - slopes * self._columns[fields][:, self._rows[among]]
        )
        return fields[:, None], slopes, offsets, kink, price

    def _through_pairs(self, among: Ints, kink: float, price: float) -> _Bundle:
        count = min(_PAIRS, len(among) ** 2 * len(self._columns))
        return *self._chords(among, uncalibrated(self._scores, kink), count), kink, price

    def _chords(self, among: Ints, heights: Floats, count: int) -> tuple[Ints, Floats, Floats]:
        """Lines through two readings in one field, all three chosen at random."""
        first, second = among[self._rng.integers(max(len(among), 1), size=(2, count))]
        fields = self._rng.integers(len(self._columns), size=count)
        start, end = self._columns[fields, self._rows[first]], self._columns[fields, self._rows[second]]
        slopes = (heights[second] - heights[first]) / (end - start)
        return fields, slopes, heights[first] - slopes * start
