"""Finding the order of a lexicographic theory's lines, and the gate within which each passes a case on."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ....compiler.explore.mechanism import Floats
from .hypothesis import Hypothesis, calibrated, penalties
from .observations import TOLERANCE, Readings


def gated(theory: Hypothesis, readings: Readings, past: Hypothesis | None, *, reorder: bool) -> Hypothesis:
    """A lexicographic theory with the gate, and if asked the order, that explains the readings best."""
    if theory.kind != "lexicographic" or len(theory.lines) == 1:
        return theory
    heights = theory.heights(theory.inputs(readings.points)).T
    costs = penalties(readings.misses(calibrated(heights, theory.kink)))
    orders = _orders(heights, costs) if reorder else [list(range(len(heights)))]
    order, (_, gate) = min(
        ((each, _gate(heights[each], costs[each], past)) for each in orders), key=lambda found: found[1][0]
    )
    return replace(theory, lines=tuple(theory.lines[place] for place in order), gate=gate)


def _orders(heights: Floats, costs: Floats) -> list[list[int]]:
    """The likeliest lines first. The last two leave too few readings to tell, so both ways are tried."""
    hits = costs < penalties(np.array(TOLERANCE))
    order, rest, waiting = [], list(range(len(heights))), hits.any(axis=0)
    while len(rest) > 2:
        overlaps = [_overlap(heights[line][waiting], hits[line][waiting]) for line in rest]
        order.append(rest.pop(int(np.argmin(overlaps))))
        waiting = waiting & ~hits[order[-1]]
    return [[*order, *last] for last in permutations(rest)]


def _overlap(heights: Floats, hits: NDArray[np.bool_]) -> float:
    """The first line passes on just what lies within the gate, so none of its hits lies among its misses."""
    passed = heights[~hits]
    inside = (heights > passed.min(initial=np.inf)) & (heights < passed.max(initial=-np.inf))
    return float((hits & inside).sum() - 0.01 * hits.sum())


def _gate(heights: Floats, costs: Floats, past: Hypothesis | None) -> tuple[float, tuple[float, float]]:
    """Each end goes to the middle of the gap where it costs least, or stays as it was before a change."""
    passed = heights[0][costs[0] > costs.min(axis=0) + 1]
    gate = [float(passed.min()) - 1e-6, float(passed.max()) + 1e-6] if len(passed) else [0.0, 0.0]
    marks = np.sort(heights[:-1], axis=None)
    marks = np.concatenate([marks[:1] - 0.2, marks, marks[-1:] + 0.2])
    cuts, least = (marks[1:] + marks[:-1]) / 2, 0.0
    for end in (0, 1):
        low, high = (cuts[:, None], gate[1]) if end == 0 else (gate[0], cuts[:, None])
        total = costs[-1]
        for height, cost in zip(heights[-2::-1], costs[-2::-1], strict=True):
            total = np.where((height < low) | (height > high), cost, total)
        totals = total.sum(axis=1)
        least = float(totals.min())
        best = np.flatnonzero(totals < least + 0.3)
        first, last = marks[best[0]], marks[best[-1] + 1]
        wish = past.gate[end] if past and past.kind == "lexicographic" else np.inf
        wish = wish if first - 0.03 < wish < last + 0.03 else (first + last) / 2
        nearest = best[np.abs(cuts[best] - wish).argmin()]
        gate[end] = float(wish if marks[nearest] < wish < marks[nearest + 1] else cuts[nearest])
    return least, (gate[0], gate[1])
