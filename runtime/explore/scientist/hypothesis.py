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
from .observations import TOLERANCE, Readings

Kind = Literal["additive", "conjunctive", "disjunctive", "lexicographic", "curved"]

KINKS = (0.04, 25.0)

_NOISE = 0.006
_KNOTS = (-0.6, -0.3, 0.0, 0.3, 0.6)
_MOST_PAIRED = 12


class Line(NamedTuple):
    field: int
    slope: float
    offset: float


@dataclass(frozen=True)
class Hypothesis:
    """Negative evidence is multiplied by `kink`. A lexicographic line passes on what falls within `gate`.

    A `curved` theory stands in for a formula: it is additive, but over the columns of `curves`.
    """

    kind: Kind
    lines: tuple[Line, ...]
    kink: float = 1.0
    gate: tuple[float, float] = (0.0, 0.0)

    @property
    def adds(self) -> bool:
        return self.kind in ("additive", "curved")

    def inputs(self, points: Floats) -> Floats:
        """The column that each line reads."""
        places = [line.field for line in self.lines]
        return curves(points, places) if self.kind == "curved" else points[:, places]

    def heights(self, inputs: Floats) -> Floats:
        _, slopes, offsets = np.array(self.lines).T
        return inputs * slopes + offsets

    def deciders(self, heights: Floats) -> Ints:
        """Which line gives each case its evidence, in a theory that does not add."""
        if self.kind == "lexicographic":
            decides = (heights < self.gate[0]) | (heights > self.gate[1])
            decides[:, -1] = True
            return decides.argmax(axis=1)
        return heights.argmin(axis=1) if self.kind == "conjunctive" else heights.argmax(axis=1)

    def scores(self, points: Floats) -> Floats:
        heights = self.heights(self.inputs(points))
        found = heights.sum(axis=1) if self.adds else heights[np.arange(len(points)), self.deciders(heights)]
        return calibrated(found, self.kink)

    def misfit(self, readings: Readings) -> float:
        return float(penalties(readings.misses(self.scores(readings.points))).sum())

    def unexplained(self, readings: Readings) -> Ints:
        return np.flatnonzero(readings.misses(self.scores(readings.points)) > TOLERANCE)


def calibrated(evidence: Floats, kink: float | Floats) -> Floats:
    return np.minimum(np.maximum(np.where(evidence < 0, evidence * kink, evidence), -1.0), 1.0)


def uncalibrated(scores: Floats, kink: float | Floats) -> Floats:
    return np.where(scores < 0, scores / kink, scores)


def penalties(misses: Floats) -> Floats:
    """In nats. They grow slowly, so that one wild miss does not outweigh many exact hits."""
    return np.log1p(np.square(misses / _NOISE)) / 2


def curves(points: Floats, places: Sequence[int] | slice = slice(None)) -> Floats:
    """Columns to build a formula from: fields, their steps and hinges, and products with a field."""
    shapes = [points, *(points > knot for knot in _KNOTS), *(np.abs(points - knot) for knot in _KNOTS)]
    first, second = _products(points.shape[1])
    plain = np.column_stack([np.ones(len(points)), *shapes])
    return plain[:, first[places]] * plain[:, second[places]]


@cache
def _products(fields: int) -> Ints:
    """Which two plain columns make each curve. Column 0 is the constant, and the fields follow it."""
    pairs = [(shape, 0) for shape in range(1, 1 + fields * (1 + 2 * len(_KNOTS)))]
    if fields <= _MOST_PAIRED:
        shapes = range(1, 1 + fields * (1 + len(_KNOTS)))
        pairs += [(shape, field) for shape in shapes for field in range(1, 1 + min(shape, fields))]
    return np.array(pairs).T


def polished(theory: Hypothesis, readings: Readings, *, tied: bool) -> Hypothesis:
    """The theory with its numbers refined by reweighted least squares. `tied` lines stay equally steep."""
    inputs, rows, count = theory.inputs(readings.points), np.arange(len(readings)), len(theory.lines)
    tied = tied and not theory.adds
    for reach in (0.3, 0.1, 0.03, 0.01) if theory.adds else (0.04, 0.015, 0.008):
        heights = theory.heights(inputs)
        used = np.ones_like(heights) if theory.adds else np.eye(count)[theory.deciders(heights)]
        evidence = (heights * used).sum(axis=1)
        gain = np.where(evidence < 0, theory.kink, 1.0)
        scores = evidence * gain
        errors = readings.centres - np.clip(scores, -1, 1)
        nearer = (np.abs(errors) - readings.radii).argmin(axis=0)
        error, radius = readings.centres[nearer, rows] - scores, readings.radii[nearer, rows]
        counts = readings.sharp[nearer, rows] | (np.abs(errors[nearer, rows]) > radius)
        weight = counts / (radius + 0.003) / (1 + np.square(error / reach))

        fields, slopes, offsets = np.array(theory.lines).T
        by_slope = (inputs * used) @ np.sign(slopes)[:, None] if tied else inputs * used
        by_kink = np.minimum(evidence, 0)[:, None]
        jacobian = np.concatenate([by_slope, used, by_kink], axis=1) * (gain * weight)[:, None]
        # The pull towards no step at all keeps what the readings say nothing about.
        step = np.linalg.solve(
            jacobian.T @ jacobian + 50 * np.eye(jacobian.shape[1]), jacobian.T @ (error * weight)
        )
        slopes = slopes + (step[0] * np.sign(slopes) if tied else step[:count])
        lines = zip(
            fields.astype(int).tolist(),
            slopes.tolist(),
            (offsets + step[-count - 1 : -1]).tolist(),
            strict=True,
        )
        kink = min(max(theory.kink * float(np.exp(np.clip(step[-1], -1, 1))), KINKS[0]), KINKS[1])
        theory = replace(theory, lines=tuple(Line(*line) for line in lines), kink=kink)
    return theory
