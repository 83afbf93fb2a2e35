"""Additive and curved hypotheses, by stepwise regression: forward selection, then backward elimination."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ....compiler.explore.mechanism import Floats
from .hypothesis import Hypothesis, Line, curves, refine, uncalibrated
from .observations import Observations

_MAX_TERMS = 12


def additive_hypotheses(
    observations: Observations, kind: Literal["additive", "curved"], kink: float
) -> Iterator[Hypothesis]:
    """Hypotheses with fewer and fewer terms. `kink` is a guess to start from."""
    columns = curves(observations.points) if kind == "curved" else observations.points
    low, high = observations.spans[:, 0], observations.spans[:, 3]
    # The narrower the span of a score, the more its observation counts.
    weights = 1 / (high - low + np.where(observations.precise[0], 0.05, 0.4))
    target = uncalibrated((low + high) / 2, kink)
    max_terms = min(_MAX_TERMS, max(1, int(observations.precise.any(axis=0).sum()) - 4))
    chosen = _forward_select(columns * weights[:, None], target * weights, weights, max_terms)
    while chosen:
        design = np.column_stack([columns[:, chosen], np.ones(len(observations))]) * weights[:, None]
        *slopes, offset = np.linalg.lstsq(design, target * weights)[0].tolist()
        lines = tuple(Line(*term, offset / len(chosen)) for term in zip(chosen, slopes, strict=True))
        hypothesis = refine(Hypothesis(kind, lines, kink), observations, equal_slopes=False)
        yield hypothesis
        # What a term alone contributes is its slope times the part of its column that the others lack.
        alone = 1 / np.sqrt(np.diag(np.linalg.pinv(design.T @ design))[:-1])
        del chosen[int((np.abs([line.slope for line in hypothesis.lines]) * alone).argmin())]


def _forward_select(columns: Floats, target: Floats, constant: Floats, max_terms: int) -> list[int]:
    """Columns in the order in which they reduce the squared error, until almost none is left."""
    chosen: list[int] = []
    last_column = constant
    small_enough = 0.01 * float(np.linalg.norm(constant))
    while True:
        # Project out the last column, so that each other one is judged by what it would add.
        unit = last_column / np.linalg.norm(last_column)
        columns = columns - np.outer(unit, unit @ columns)
        target = target - unit * (unit @ target)
        sizes = np.square(columns).sum(axis=0)
        is_explained = chosen and np.linalg.norm(target) < small_enough
        if is_explained or len(chosen) == max_terms or sizes.max() < 1e-6:
            return chosen
        gains = np.where(sizes < 1e-6, -1.0, np.square(target @ columns) / np.maximum(sizes, 1e-6))
        chosen.append(int(gains.argmax()))
        last_column = columns[:, chosen[-1]]
