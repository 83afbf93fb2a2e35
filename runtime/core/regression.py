"""Two textbook learners, from which the ladders build their references.

Each is fitted to inputs, targets and weights that have a row for each example, and gives a function from
inputs to predictions. Far from every example, or with few of them, a prediction tends to 0.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Predict = Callable[[Array], Array]
Fit = Callable[[Array, Array, Array], Predict]

_NEIGHBOURS = 3
_RIDGE = 2


def nearest_neighbours(inputs: Array, targets: Array, weights: Array) -> Predict:
    """The mean target of the nearest examples. An input counts by how much it says of the targets alone."""
    scaled = _standardizer(inputs)
    known = scaled(inputs)
    centred = targets - weights @ targets / weights.sum()
    relevance = np.linalg.norm((known.T * weights) @ centred, axis=1)
    relevance /= np.linalg.norm(relevance) or 1

    def predict(queries: Array) -> Array:
        distances = (((scaled(queries)[:, None] - known) * relevance) ** 2).sum(axis=2)
        votes = weights / (distances + 0.05)
        votes *= votes >= np.sort(votes)[:, -min(_NEIGHBOURS, len(known)), None]
        return votes @ targets / (votes.sum(axis=1, keepdims=True) + 0.1)

    return predict


def linear_fit(inputs: Array, targets: Array, weights: Array) -> Predict:
    """Ridge regression."""
    scaled = _standardizer(inputs)

    def design(rows: Array) -> Array:
        return np.column_stack([scaled(rows), np.ones(len(rows))])

    known = design(inputs)
    weighted = known.T * weights
    slopes = np.linalg.solve(weighted @ known + _RIDGE * np.eye(len(weighted)), weighted @ targets)
    return lambda queries: design(queries) @ slopes


def _standardizer(inputs: Array) -> Predict:
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread[spread < 1e-9] = np.inf
    return lambda rows: (rows - mean) / spread


REFERENCES: dict[str, tuple[Fit, str]] = {
    "nearest_neighbours": (nearest_neighbours, "does what worked on the most similar recent cases"),
    "linear_fit": (linear_fit, "fits a linear model to its recent feedback"),
}
"""Each with what it does."""
