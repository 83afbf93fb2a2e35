"""Finding additive and curved theories: add the column that helps most, then drop those that do not pay."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ....compiler.explore.mechanism import Floats
from .hypothesis import Hypothesis, Line, curves, polished, uncalibrated
from .observations import Readings

_MOST_TERMS = 12


def sums(readings: Readings, kind: Literal["additive", "curved"], kink: float) -> Iterator[Hypothesis]:
    """Theories with fewer and fewer terms. `kink` is a guess to start from."""
    columns = curves(readings.points) if kind == "curved" else readings.points
    low, high = readings.spans[:, 0], readings.spans[:, 3]
    weights = 1 / (high - low + np.where(readings.sharp[0], 0.05, 0.4))
    target = uncalibrated((low + high) / 2, kink)
    most = min(_MOST_TERMS, max(1, int(readings.sharp.any(axis=0).sum()) - 4))
    chosen = _select(columns * weights[:, None], target * weights, weights, most)
    while chosen:
        design = np.column_stack([columns[:, chosen], np.ones(len(readings))]) * weights[:, None]
        *slopes, offset = np.linalg.lstsq(design, target * weights)[0].tolist()
        lines = tuple(Line(*term, offset / len(chosen)) for term in zip(chosen, slopes, strict=True))
        theory = polished(Hypothesis(kind, lines, kink), readings, tied=False)
        yield theory
        # What a term alone contributes is its slope times the part of its column that the others lack.
        alone = 1 / np.sqrt(np.diag(np.linalg.pinv(design.T @ design))[:-1])
        del chosen[int((np.abs([line.slope for line in theory.lines]) * alone).argmin())]


def _select(columns: Floats, target: Floats, constant: Floats, most: int) -> list[int]:
    """Columns in the order in which they reduce the squared error, until next to none is left."""
    chosen: list[int] = []
    taken, enough = constant, 0.01 * float(np.linalg.norm(constant))
    while True:
        unit = taken / np.linalg.norm(taken)
        columns, target = columns - np.outer(unit, unit @ columns), target - unit * (unit @ target)
        sizes = np.square(columns).sum(axis=0)
        if len(chosen) == most or sizes.max() < 1e-6 or (chosen and np.linalg.norm(target) < enough):
            return chosen
        gains = np.where(sizes < 1e-6, -1.0, np.square(target @ columns) / np.maximum(sizes, 1e-6))
        chosen.append(int(gains.argmax()))
        taken = columns[:, chosen[-1]]
