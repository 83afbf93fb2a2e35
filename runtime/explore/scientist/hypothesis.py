"""A guess at the hidden rule, in a form that needs no field's range.

In every family a factor is a straight line from one field to the evidence, and the families differ only in
how they combine their lines. Evidence is measured so that it equals the score wherever that is positive.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Floats, Ints
from .observations import TOLERANCE, Observations

Kind = Literal["additive", "conjunctive", "disjunctive", "lexicographic", "curved"]

KINK_RANGE = (0.04, 25.0)

_NOISE = 0.006
_DAMPING = 50
_KNOTS = (-0.6, -0.3, 0.0, 0.3, 0.6)
_MAX_PAIRED_FIELDS = 12


class Line(NamedTuple):
    field: int
    slope: float
    offset: float


@dataclass(frozen=True)
class Hypothesis:
    """A family of rule (`kind`) and its lines.

    Negative evidence is multiplied by `kink`, since the two halves of the score can be scaled differently. A
    lexicographic line leaves a case to the next line if its height is within `gate`. A `curved` hypothesis
    approximates a formula: it is additive, but over the columns of `curves` instead of the fields.
    """

    kind: Kind
    lines: tuple[Line, ...]
    kink: float = 1.0
    gate: tuple[float, float] = (0.0, 0.0)

    @property
    def is_additive(self) -> bool:
        return self.kind in ("additive", "curved")

    def inputs(self, points: Floats) -> Floats:
        """The column that each line reads."""
        columns = [line.field for line in self.lines]
        return curves(points, columns) if self.kind == "curved" else points[:, columns]

    def heights(self, inputs: Floats) -> Floats:
        """The value of each line, with a row for each case."""
        _, slopes, offsets = np.array(self.lines).T
        return inputs * slopes + offsets

    def deciders(self, heights: Floats) -> Ints:
        """Which line gives each case its evidence, in a hypothesis that does not add."""
        if self.kind == "lexicographic":
            decides = (heights < self.gate[0]) | (heights > self.gate[1])
            decides[:, -1] = True
            return decides.argmax(axis=1)
        return heights.argmin(axis=1) if self.kind == "conjunctive" else heights.argmax(axis=1)

    def scores(self, points: Floats) -> Floats:
        heights = self.heights(self.inputs(points))
        if self.is_additive:
            return calibrated(heights.sum(axis=1), self.kink)
        return calibrated(heights[np.arange(len(points)), self.deciders(heights)], self.kink)

    def misfit(self, observations: Observations) -> float:
        """The cost in nats of the hypothesis's errors."""
        return float(penalties(observations.errors(self.scores(observations.points))).sum())

    def unexplained(self, observations: Observations) -> Ints:
        """The indexes of the observations that the hypothesis gets wrong."""
        return np.flatnonzero(observations.errors(self.scores(observations.points)) > TOLERANCE)


def calibrated(evidence: Floats, kink: float | Floats) -> Floats:
    """The score for some evidence: scaled by `kink` where it is negative, and clipped to -1..1."""
    return np.minimum(np.maximum(np.where(evidence < 0, evidence * kink, evidence), -1.0), 1.0)


def uncalibrated(scores: Floats, kink: float | Floats) -> Floats:
    return np.where(scores < 0, scores / kink, scores)


def penalties(errors: Floats) -> Floats:
    """The cost of errors, in nats. It grows slowly, so one outlier cannot outweigh many exact fits."""
    return np.log1p(np.square(errors / _NOISE)) / 2


def curves(points: Floats, columns: Sequence[int] | slice = slice(None)) -> Floats:
    """Columns to build a formula from: fields, their steps and hinges, and products with a field."""
    shapes = [points, *(points > knot for knot in _KNOTS), *(np.abs(points - knot) for knot in _KNOTS)]
    first, second = _products(points.shape[1])
    plain = np.column_stack([np.ones(len(points)), *shapes])
    return plain[:, first[columns]] * plain[:, second[columns]]


@cache
def _products(fields: int) -> Ints:
    """Which two plain columns make each curve. Column 0 is the constant, and the fields follow it."""
    pairs = [(shape, 0) for shape in range(1, 1 + fields * (1 + 2 * len(_KNOTS)))]
    if fields <= _MAX_PAIRED_FIELDS:
        shapes = range(1, 1 + fields * (1 + len(_KNOTS)))
        pairs += [(shape, field) for shape in shapes for field in range(1, 1 + min(shape, fields))]
    return np.array(pairs).T


def refine(hypothesis: Hypothesis, observations: Observations, *, equal_slopes: bool) -> Hypothesis:
    """The hypothesis with its numbers improved by iteratively reweighted least squares.

    Each round treats smaller errors as outliers. With `equal_slopes`, the lines of a hypothesis that does not
    add stay equally steep.
    """
    inputs = hypothesis.inputs(observations.points)
    equal_slopes = equal_slopes and not hypothesis.is_additive
    outlier_scales = (0.3, 0.1, 0.03, 0.01) if hypothesis.is_additive else (0.04, 0.015, 0.008)
    for outlier_scale in outlier_scales:
        hypothesis = _gauss_newton_step(hypothesis, inputs, observations, outlier_scale, equal_slopes)
    return hypothesis


def _gauss_newton_step(
    hypothesis: Hypothesis,
    inputs: Floats,
    observations: Observations,
    outlier_scale: float,
    equal_slopes: bool,
) -> Hypothesis:
    """One damped step in the slopes, the offsets and the logarithm of the kink."""
    count = len(hypothesis.lines)
    heights = hypothesis.heights(inputs)
    # Which lines contribute to each case: all of them, or only the one that decides it.
    used = np.ones_like(heights) if hypothesis.is_additive else np.eye(count)[hypothesis.deciders(heights)]
    evidence = (heights * used).sum(axis=1)
    gain = np.where(evidence < 0, hypothesis.kink, 1.0)
    error, weight = _weighted_errors(evidence * gain, observations, outlier_scale)

    fields, slopes, offsets = np.array(hypothesis.lines).T
    by_slope = inputs * used
    if equal_slopes:
        by_slope = by_slope @ np.sign(slopes)[:, None]
    by_kink = np.minimum(evidence, 0)[:, None]
    jacobian = np.concatenate([by_slope, used, by_kink], axis=1) * (gain * weight)[:, None]
    # The damping leaves alone the numbers that the observations say nothing about.
    damping = _DAMPING * np.eye(jacobian.shape[1])
    step = np.linalg.solve(jacobian.T @ jacobian + damping, jacobian.T @ (error * weight))

    slopes = slopes + (step[0] * np.sign(slopes) if equal_slopes else step[:count])
    offsets = offsets + step[-count - 1 : -1]
    kink = hypothesis.kink * float(np.exp(np.clip(step[-1], -1, 1)))
    lines = map(Line, fields.astype(int).tolist(), slopes.tolist(), offsets.tolist())
    return replace(hypothesis, lines=tuple(lines), kink=min(max(kink, KINK_RANGE[0]), KINK_RANGE[1]))


def _weighted_errors(
    scores: Floats, observations: Observations, outlier_scale: float
) -> tuple[Floats, Floats]:
    """Each prediction's distance to the centre of the nearer span, and its weight in the regression."""
    errors = observations.centres - np.clip(scores, -1, 1)
    nearer = (np.abs(errors) - observations.radii).argmin(axis=0), np.arange(len(observations))
    error = observations.centres[nearer] - scores
    radius = observations.radii[nearer]
    # A wide span only bounds the score, so it has no pull on a prediction that is already inside it.
    informative = observations.precise[nearer] | (np.abs(errors[nearer]) > radius)
    return error, informative / (radius + 0.003) / (1 + np.square(error / outlier_scale))
