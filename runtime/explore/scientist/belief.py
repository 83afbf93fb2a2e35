"""All that the scientist has learned. It depends only on what was observed, and in what order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Floats, utilities_at
from ....eventlog.explore.records import Direction, ExploreBriefing
from .hypothesis import Hypothesis
from .model_selection import Fit, Fitter
from .observations import TOLERANCE, Observations, Spans, invert

Row = tuple[float, ...]
"""A value for each field, in the order of the briefing."""
Result = tuple[Row, Mapping[str, float]]
"""A case, and the utilities of some or all actions."""

_TEMPERATURE = 2.0
"""A hypothesis that costs this many nats more than the best has 1/e of its weight in a decision."""
_CLEAR_ERROR = 3 * TOLERANCE
_CHANGED_SHARE = 0.75
"""The share of cases whose score a change is expected to alter."""
_CHANGE_ODDS = 4.0
"""In nats: how much likelier a change must make the results to be believed."""
_ABSORBED = 0.6
"""The errors that each free number of a hypothesis has hidden, and that new cases will show."""
_LOOK_BACK = 8
"""In rounds."""
_MONOTONE_SHARE = 0.8
"""How one-sided a field's effects must be for it to count as rising or falling."""


class _Round(NamedTuple):
    """Results that came together, and the best hypothesis before they did."""

    results: Sequence[Result]
    observations: Observations
    held: Hypothesis | None


class RuleBelief:
    """Observations since the last change, the hypotheses that fit them, and those that held before."""

    def __init__(self, briefing: ExploreBriefing) -> None:
        self._actions = list(briefing.actions)
        self._open_ended = briefing.open_ended
        self._noise = briefing.feedback.noise if briefing.feedback else 0.0
        ranges = [field.range for field in briefing.fields if field.range]
        self._equal_slopes = bool(ranges) and not briefing.open_ended
        if briefing.open_ended:
            ranges = [field.typical or field.range for field in briefing.fields if field.range]
        self._scale = np.array(ranges, dtype=float).T if ranges else None
        """The values of each field that map to -1 and to 1. None until some are known."""
        self._pending: list[Result] = []
        """Results that came before there was a scale to put them on."""
        self._rounds: list[_Round] = []
        self._observations: Observations | None = None
        """Those of all the rounds."""
        self._past: tuple[Hypothesis, ...] = ()
        self._fits: list[Fit] = []
        self._fitted_count = 0
        self.settled = False
        """One hypothesis explains the observations since the last change, by more than luck."""
        self.seen: list[Row] = []
        """The cases of all batches so far, which are sure to be feasible."""

    @property
    def probed(self) -> dict[Row, Mapping[str, float]]:
        """The cases whose utilities are all known under the present rule."""
        results = (result for each in self._rounds for result in each.results)
        return {row: utilities for row, utilities in results if len(utilities) == len(self._actions)}

    @property
    def hypothesis(self) -> Hypothesis | None:
        return self._fits[0].hypothesis if self._fits else None

    def points(self, rows: Sequence[Row]) -> Floats:
        """Cases on a scale from -1 to 1: that of the fields' ranges, or else that of the first cases seen."""
        assert self._scale is not None
        low, high = self._scale
        width = np.where(high > low, high - low, np.abs(high) + 1)  # A field may have shown only one value.
        return (2 * np.array(rows) - low - high) / width

    def add_cases(self, rows: Sequence[Row]) -> None:
        """Take in a batch's cases."""
        self.seen += rows
        if self._scale is None:
            self._scale = np.array([np.min(rows, axis=0), np.max(rows, axis=0)])
            self.record(self._pending)

    def record(self, results: Sequence[Result]) -> None:
        """Take in a round of probes or of feedback. If it shows a change, what came before is set aside."""
        if self._scale is None or not results:
            self._pending += results
            return
        points = self.points([row for row, _ in results])
        new = Observations(points, np.array([self._spans(utilities) for _, utilities in results]))
        # Without noise, one case with two different answers is proof of a change.
        probed = {} if self._noise else self.probed
        differ = any(not now.items() <= probed[row].items() for row, now in results if row in probed)
        self._rounds.append(_Round(results, new, self.hypothesis))
        self._observations = self._observations + new if self._observations else new
        # A few results may be noise, so it can take several rounds to see a change.
        odds = {first: self._odds_of_a_change(first) for first in range(len(self._rounds))[-_LOOK_BACK:]}
        first = len(self._rounds) - 1 if differ else max(odds, key=odds.__getitem__)
        if differ or odds[first] > _CHANGE_ODDS:
            self._start_over(first)
            self._observations = reduce(add, (each.observations for each in self._rounds))

    def _spans(self, utilities: Mapping[str, float]) -> Spans:
        by_index = {self._actions.index(name): utility for name, utility in utilities.items()}
        return invert(by_index, len(self._actions))

    def _start_over(self, first: int) -> None:
        """Forget the rounds before one, but for the hypothesis that they led to."""
        if held := self._rounds[first].held:
            self._past += (held,)
        self._rounds = [each._replace(held=None) for each in self._rounds[first:]]
        self._fits = []
        self._fitted_count = 0
        self.settled = False

    def _odds_of_a_change(self, first: int) -> float:
        """In nats: that the hypothesis which was held before a round errs more from then on."""
        held, observations = self._rounds[first].held, self._observations
        if not (held and observations):
            return 0.0
        known = sum(len(each.results) for each in self._rounds[:first])
        fails = observations.errors(held.scores(observations.points)) > _CLEAR_ERROR
        rate = (fails[:known].sum() + _ABSORBED * (len(held.lines) + 2)) / known
        # A wide span seldom shows that a score is wrong.
        visible = 1 - np.exp(-observations.surprise[known:])
        same, changed = min(max(rate, self._noise), _CHANGED_SHARE) * visible, _CHANGED_SHARE * visible
        return float(np.log(np.where(fails[known:], changed / same, (1 - changed) / (1 - same))).sum())

    def refit(self) -> None:
        """Fit again, if there are new observations."""
        if not self._observations or len(self._observations) <= self._fitted_count:
            return
        fitter = Fitter(self._past, self._equal_slopes, self._open_ended, self._noise)
        self._fits = fitter.fit(self._observations, self.hypothesis)
        self._fitted_count = len(self._observations)
        self.settled = bool(self.hypothesis and fitter.is_settled(self.hypothesis, self._observations))

    def decide(self, rows: Sequence[Row]) -> list[str]:
        """For each case, the action with the best expected utility. With no hypothesis, the middle one."""
        if not self._fits:
            return [self._actions[(len(self._actions) - 1) // 2]] * len(rows)
        points = self.points(rows)
        best_cost = self._fits[0].cost
        expected = np.zeros((len(rows), len(self._actions)))
        for cost, hypothesis in self._fits:
            weight = np.exp((best_cost - cost) / _TEMPERATURE)
            expected += weight * utilities_at(hypothesis.scores(points), len(self._actions))
        return [self._actions[action] for action in np.argmax(expected, axis=1)]

    def factors(self) -> dict[int, Direction]:
        """The fields that matter, by their index in the briefing."""
        hypothesis = self.hypothesis
        if not (hypothesis and self._observations):
            return {}
        if hypothesis.kind == "curved":
            return _measured_directions(hypothesis, self._observations.points)
        return {line.field: "rising" if line.slope > 0 else "falling" for line in hypothesis.lines}


def _measured_directions(hypothesis: Hypothesis, points: Floats) -> dict[int, Direction]:
    """A curved hypothesis has no slope for a field. So vary each field, and measure the effect."""
    directions: dict[int, Direction] = {}
    for field in range(points.shape[1]):
        moved = points.copy()
        moved[:, field] = np.roll(points[:, field], 1)
        score_change = hypothesis.scores(moved) - hypothesis.scores(points)
        effects = score_change * np.sign(moved[:, field] - points[:, field])
        if np.abs(effects).mean() <= _CLEAR_ERROR:
            continue
        balance = effects.sum() / np.abs(effects).sum()
        if balance > _MONOTONE_SHARE:
            directions[field] = "rising"
        elif balance < -_MONOTONE_SHARE:
            directions[field] = "falling"
        else:
            directions[field] = "mixed"
    return directions
