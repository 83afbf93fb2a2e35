"""Conjunctive, disjunctive and lexicographic hypotheses, by greedy set cover.

In these families each observation lies exactly on one factor's line. So many lines are fitted through a few
random observations each, and those that explain the most others are collected until all are covered.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Floats, Ints
from .hypothesis import KINK_RANGE, Hypothesis, Kind, Line, calibrated, uncalibrated
from .observations import Observations

_TRIPLES = 2500
_PAIRS = 500
_MAX_LINES = 6
_NEAR = 0.03
# The cost of a line, in nats, grows with how much of it is fitted to the observations that it then explains.
_KNOWN_FIELD, _KNOWN_SLOPE, _FREE_LINE, _GUESSED_KINK, _FREE_KINK = 2.0, 3.0, 5.0, 7.0, 8.0
_VIOLATION_COST = 4.0
"""The cost of an observation on the side of a line where its family allows none."""

_LineArrays = tuple[Floats | Ints | float, ...]
"""The five parts of `_LineBatch`, in any shapes that broadcast together."""


class _LineBatch(NamedTuple):
    """Many lines at once, each with its kink and with the cost of believing in it, in nats."""

    fields: Floats
    slopes: Floats
    offsets: Floats
    kinks: Floats
    complexities: Floats

    @classmethod
    def joined(cls, *parts: _LineArrays) -> _LineBatch:
        """One batch from several, without the lines that no rule could have."""
        tables = [np.empty((5, *np.broadcast(*part).shape)) for part in parts]
        for table, part in zip(tables, parts, strict=True):
            table[0], table[1], table[2], table[3], table[4] = part  # far quicker than `broadcast_arrays`
        table = np.concatenate([table.reshape(5, -1) for table in tables], axis=1)
        _, slopes, _, kinks, _ = table
        usable = np.isfinite(table).all(axis=0)
        usable &= (kinks >= KINK_RANGE[0]) & (kinks <= KINK_RANGE[1])
        usable &= (np.abs(slopes) > 0.05) & (np.abs(slopes) < 1000)
        return cls(*table[:, usable])

    def line(self, row: int) -> Line:
        return Line(int(self.fields[row]), float(self.slopes[row]), float(self.offsets[row]))


class _Support(NamedTuple):
    """For each line, what it leaves unexplained of each observation, and how many lie above and below it."""

    residual: Floats
    above: Floats
    below: Floats

    def violation_cost(self, kind: Kind) -> Floats | float:
        """A minimum of lines is never above any of them, and a maximum is never below."""
        if kind == "conjunctive":
            return _VIOLATION_COST * self.above
        if kind == "disjunctive":
            return _VIOLATION_COST * self.below
        return 0.0


class LineCover:
    """The search for lines that cover some observations.

    `past` is the hypothesis before the last change, whose lines are tried again. With `equal_slopes`, the
    fields are on the rule's own scale, where all lines are equally steep and one observation fixes a line.
    """

    def __init__(
        self,
        observations: Observations,
        past: Hypothesis | None,
        rng: np.random.Generator,
        *,
        equal_slopes: bool,
    ) -> None:
        self._observations = observations
        self._past = past if past and not past.is_additive else None
        self._rng = rng
        self._equal_slopes = equal_slopes
        self._columns = np.ascontiguousarray(observations.points.T)
        # Lines are fitted through precise spans only. A second span counts if it is not the first again.
        distinct = np.stack([np.ones(len(observations), bool), ~observations.single])
        span, self._rows = np.nonzero(observations.precise & distinct)
        self._scores = observations.centres[span, self._rows]
        with np.errstate(all="ignore"):  # Two equal values give an infinite slope, which `joined` drops.
            self._seeds = _LineBatch.joined(*self._first_lines()) if len(self._rows) else None
        self._support = self._seeds and self._measure(self._seeds)

    def hypotheses(self, kind: Kind, count: int) -> Iterator[Hypothesis]:
        """Hypotheses grown from the `count` most promising first lines."""
        if not (self._seeds and self._support):
            return
        seeds, support = self._seeds, self._support
        costs = support.residual.sum(axis=1) + support.violation_cost(kind) + seeds.complexities
        tried: list[tuple[int, set[int]]] = []
        for row in np.argsort(costs)[: 30 * count].tolist():
            line = seeds.line(row)
            covered = set(np.flatnonzero(support.residual[row] < self._observations.surprise / 2).tolist())
            if any(field == line.field and covered <= others for field, others in tried):
                continue
            tried.append((line.field, covered))
            yield self.grown(Hypothesis(kind, (line,), float(seeds.kinks[row])))
            if len(tried) == count:
                return

    def grown(self, hypothesis: Hypothesis) -> Hypothesis:
        """The hypothesis with more lines, for as long as one explains more than it costs."""
        residual = self._measure(
            _LineBatch.joined((*np.array(hypothesis.lines).T, hypothesis.kink, 0.0))
        ).residual
        residual = residual.min(axis=0, initial=np.inf)
        while len(hypothesis.lines) < _MAX_LINES and residual.sum() > _KNOWN_SLOPE:
            with np.errstate(all="ignore"):
                lines = _LineBatch.joined(*self._next_lines(hypothesis, residual))
            support = self._measure(lines)
            costs = (
                np.minimum(support.residual, residual).sum(axis=1)
                + support.violation_cost(hypothesis.kind)
                + lines.complexities
            )
            for line in hypothesis.lines:
                costs[lines.fields == line.field] = np.inf
            if not len(costs) or costs.min() >= residual.sum():
                break
            row = int(costs.argmin())
            hypothesis = replace(hypothesis, lines=(*hypothesis.lines, lines.line(row)))
            residual = np.minimum(residual, support.residual[row])
        return hypothesis

    def _measure(self, lines: _LineBatch) -> _Support:
        """How well each line explains each observation."""
        observations = self._observations
        evidence = self._columns[lines.fields.astype(int)] * lines.slopes[:, None] + lines.offsets[:, None]
        scores = calibrated(evidence, lines.kinks[:, None])
        residual = np.minimum(np.square(observations.errors(scores) / _NEAR), 1) * observations.surprise
        above = np.count_nonzero(scores < observations.spans[:, 0] - 2 * _NEAR, axis=1)
        below = np.count_nonzero(scores > observations.spans[:, 3] + 2 * _NEAR, axis=1)
        return _Support(residual, above, below)

    def _first_lines(self) -> Iterator[_LineArrays]:
        """Lines through two observations on one side of the kink. One on the other side fixes the kink."""
        scores, all_rows = self._scores, np.arange(len(self._rows))
        if self._past:
            yield self._through_pairs(all_rows, self._past.kink, _FREE_LINE)
            yield from self._inherited(all_rows, self._past.kink)
        else:
            yield self._through_pairs(all_rows, 1.0, _GUESSED_KINK)
        up, down = np.flatnonzero(scores > 0), np.flatnonzero(scores < 0)
        for side, other in ((up, down), (down, up)):
            if len(side) > 1 and len(other):
                count = min(_TRIPLES // 2, len(side) ** 2 * len(other) * len(self._columns))
                fields, slopes, offsets = self._random_lines(side, scores, count)
                third = self._rng.choice(other, count)
                ratio = scores[third] / (self._columns[fields, self._rows[third]] * slopes + offsets)
                if side is down:
                    slopes, offsets, ratio = slopes * ratio, offsets * ratio, 1 / ratio
                yield fields, slopes, offsets, ratio, _FREE_KINK

    def _next_lines(self, hypothesis: Hypothesis, residual: Floats) -> Iterator[_LineArrays]:
        """Lines through the observations that the hypothesis does not explain yet."""
        uncovered = np.flatnonzero(residual[self._rows] > self._observations.surprise[self._rows] / 2)
        if self._equal_slopes:
            fields = np.arange(len(self._columns))
            yield self._through_one(
                uncovered, fields, abs(hypothesis.lines[0].slope), hypothesis.kink, _KNOWN_SLOPE
            )
        else:
            yield self._through_pairs(uncovered, hypothesis.kink, _FREE_LINE)
        if self._past and abs(np.log(hypothesis.kink / self._past.kink)) < 0.1:
            yield from self._inherited(uncovered, hypothesis.kink)

    def _inherited(self, among: Ints, kink: float) -> Iterator[_LineArrays]:
        """A change leaves most lines as they were, or reverses them."""
        assert self._past is not None
        fields, slopes, offsets = np.array(self._past.lines).T
        yield fields, slopes, offsets, kink, 0.0
        for line in self._past.lines:
            yield self._through_one(among, np.array([line.field]), abs(line.slope), kink, _KNOWN_FIELD)
        if self._equal_slopes:
            yield self._through_one(among, np.arange(len(self._columns)), abs(slopes[0]), kink, _KNOWN_SLOPE)

    def _through_one(
        self, among: Ints, fields: Ints, steepness: float, kink: float, complexity: float
    ) -> _LineArrays:
        """Lines of a known steepness, rising and falling, through each observation in each field."""
        slopes = np.array([steepness, -steepness])[:, None, None]
        offsets = (
            uncalibrated(self._scores[among], kink) - slopes * self._columns[fields][:, self._rows[among]]
        )
        return fields[:, None], slopes, offsets, kink, complexity

    def _through_pairs(self, among: Ints, kink: float, complexity: float) -> _LineArrays:
        count = min(_PAIRS, len(among) ** 2 * len(self._columns))
        return *self._random_lines(among, uncalibrated(self._scores, kink), count), kink, complexity

    def _random_lines(self, among: Ints, heights: Floats, count: int) -> tuple[Ints, Floats, Floats]:
        """Lines through two observations in one field, all three chosen at random."""
        first, second = among[self._rng.integers(max(len(among), 1), size=(2, count))]
        fields = self._rng.integers(len(self._columns), size=count)
        start, end = self._columns[fields, self._rows[first]], self._columns[fields, self._rows[second]]
        slopes = (heights[second] - heights[first]) / (end - start)
        return fields, slopes, heights[first] - slopes * start
