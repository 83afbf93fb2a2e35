"""The order of a lexicographic hypothesis's lines, and the gate within which each defers to the next."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....compiler.explore.mechanism import Floats
from .hypothesis import Hypothesis, calibrated, penalties
from .observations import TOLERANCE, Observations


class _GateFit(NamedTuple):
    cost: float
    gate: tuple[float, float]


def fit_gate(
    hypothesis: Hypothesis, observations: Observations, past: Hypothesis | None, *, reorder: bool
) -> Hypothesis:
    """A lexicographic hypothesis with the gate that fits best. Any other is returned as it is.

    With `reorder`, the best order of its lines is sought too. `past` held before the last change.
    """
    if hypothesis.kind != "lexicographic" or len(hypothesis.lines) == 1:
        return hypothesis
    # A row for each line: its height at each case, and the cost of the error if it decided that case.
    heights = hypothesis.heights(hypothesis.inputs(observations.points)).T
    costs = penalties(observations.errors(calibrated(heights, hypothesis.kink)))
    orders = _likely_orders(heights, costs) if reorder else [list(range(len(heights)))]
    fits = [_best_gate(heights[order], costs[order], past) for order in orders]
    best = min(range(len(orders)), key=lambda index: fits[index].cost)
    lines = tuple(hypothesis.lines[index] for index in orders[best])
    return replace(hypothesis, lines=lines, gate=fits[best].gate)


def _likely_orders(heights: Floats, costs: Floats) -> list[list[int]]:
    """The likeliest lines first. The last two leave too few observations to tell, so both ways are tried."""
    hits = costs < penalties(np.array(TOLERANCE))
    order: list[int] = []
    rest = list(range(len(heights)))
    unassigned = hits.any(axis=0)
    while len(rest) > 2:
        overlaps = [_overlap(heights[line][unassigned], hits[line][unassigned]) for line in rest]
        order.append(rest.pop(int(np.argmin(overlaps))))
        unassigned = unassigned & ~hits[order[-1]]
    return [[*order, *last] for last in permutations(rest)]


def _overlap(heights: Floats, hits: NDArray[np.bool_]) -> float:
    """How badly a line would do as the first. Lower is better.

    The first line defers exactly the cases within the gate, so none that it explains lies among those it does
    not.
    """
    passed = heights[~hits]
    inside = (heights > passed.min(initial=np.inf)) & (heights < passed.max(initial=-np.inf))
    return float((hits & inside).sum() - 0.01 * hits.sum())


def _best_gate(heights: Floats, costs: Floats, past: Hypothesis | None) -> _GateFit:
    """Each end goes to the middle of the gap where it costs least, or stays as it was before a change."""
    # Start from the span of the cases that a later line explains better than the first does.
    deferred = heights[0][costs[0] > costs.min(axis=0) + 1]
    gate = [0.0, 0.0]
    if len(deferred):
        gate = [float(deferred.min()) - 1e-6, float(deferred.max()) + 1e-6]
    # The cost only changes where an end crosses a height, so one cut between each two is enough.
    edges = np.sort(heights[:-1], axis=None)
    edges = np.concatenate([edges[:1] - 0.2, edges, edges[-1:] + 0.2])
    cuts = (edges[1:] + edges[:-1]) / 2
    least = 0.0
    for end in (0, 1):
        low, high = (cuts[:, None], gate[1]) if end == 0 else (gate[0], cuts[:, None])
        totals = _gate_costs(heights, costs, low, high)
        least = float(totals.min())
        best = np.flatnonzero(totals < least + 0.3)
        first, last = edges[best[0]], edges[best[-1] + 1]
        preferred = (first + last) / 2
        if past and past.kind == "lexicographic" and first - 0.03 < past.gate[end] < last + 0.03:
            preferred = past.gate[end]
        nearest = best[np.abs(cuts[best] - preferred).argmin()]
        is_in_best_gap = edges[nearest] < preferred < edges[nearest + 1]
        gate[end] = float(preferred if is_in_best_gap else cuts[nearest])
    return _GateFit(least, (gate[0], gate[1]))


def _gate_costs(heights: Floats, costs: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """The total cost of each of many gates. Lines are applied last to first, so that the earliest wins."""
    by_case = costs[-1]
    for height, cost in zip(heights[-2::-1], costs[-2::-1], strict=True):
        by_case = np.where((height < low) | (height > high), cost, by_case)
    return by_case.sum(axis=1)
