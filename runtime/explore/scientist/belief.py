"""All that the scientist has learned. It depends only on what was observed, and in what order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ....compiler.explore.mechanism import Floats, utilities_at
from ....eventlog.explore.records import Direction, ExploreBriefing
from .hypothesis import Hypothesis
from .model_selection import Fit, Fitter
from .observations import TOLERANCE, Readings, invert

Row = tuple[float, ...]
"""A value for each field, in the order of the briefing."""
Result = tuple[Row, Mapping[str, float]]
"""A case, and the utilities of some or all actions."""

_TEMPERATURE = 2.0


class RuleBelief:
    """Readings since the last change, the theories that fit them, and those that held before."""

    def __init__(self, briefing: ExploreBriefing) -> None:
        self._actions = list(briefing.actions)
        self._open_ended = briefing.open_ended
        ranges = [field.range for field in briefing.fields if field.range]
        self._tied = bool(ranges) and not briefing.open_ended
        if briefing.open_ended:
            ranges = [field.typical or field.range for field in briefing.fields if field.range]
        self._frame = np.array(ranges, dtype=float).T if ranges else None
        self._waiting: list[Result] = []
        self._readings: Readings | None = None
        self._past: tuple[Hypothesis, ...] = ()
        self._fits: list[Fit] = []
        self._fitted = 0
        self.settled = False
        """One theory explains every reading since the last change, by more than luck."""
        self.seen: list[Row] = []
        """The cases of all batches so far, which are sure to be feasible."""
        self.probed: dict[Row, Mapping[str, float]] = {}
        """The cases whose utilities are all known under the present rule."""

    @property
    def theory(self) -> Hypothesis | None:
        return self._fits[0].theory if self._fits else None

    def points(self, rows: Sequence[Row]) -> Floats:
        """Cases on a scale from -1 to 1: that of the fields' ranges, or else that of the first cases seen."""
        assert self._frame is not None
        low, high = self._frame
        return (2 * np.array(rows) - low - high) / np.where(high > low, high - low, np.abs(high) + 1)

    def see(self, rows: Sequence[Row]) -> None:
        """Take in a batch's cases."""
        self.seen += rows
        if self._frame is None:
            self._frame = np.array([np.min(rows, axis=0), np.max(rows, axis=0)])
            self.record(self._waiting)

    def record(self, results: Sequence[Result]) -> None:
        """Take in a round of probes or of feedback. If it shows a change, what came before is set aside."""
        if self._frame is None or not results:
            self._waiting += results
            return
        rows = [row for row, _ in results]
        known = ({self._actions.index(name): value for name, value in each.items()} for _, each in results)
        news = Readings(self.points(rows), np.array([invert(each, len(self._actions)) for each in known]))
        if self._shows_a_change(results, news):
            self._past += (self.theory,) if self.theory else ()
            self._readings, self._fits, self._fitted, self.probed, self.settled = None, [], 0, {}, False
        self._readings = self._readings + news if self._readings else news
        self.probed |= {row: each for row, each in results if len(each) == len(self._actions)}

    def _shows_a_change(self, results: Sequence[Result], news: Readings) -> bool:
        for row, utilities in results:
            before = self.probed.get(row, utilities)
            if any(before[name] != utility for name, utility in utilities.items()):
                return True
        if not (self.settled and self.theory and self._readings and len(self._readings) >= 24):
            return False
        return (news.misses(self.theory.scores(news.points)) > 3 * TOLERANCE).sum() >= max(3, 0.4 * len(news))

    def think(self) -> None:
        """Fit again, if there are new readings."""
        if self._readings and len(self._readings) > self._fitted:
            fitter = Fitter(self._past, self._tied, self._open_ended)
            self._fits, self._fitted = fitter.fit(self._readings, self.theory), len(self._readings)
            self.settled = bool(self.theory and fitter.is_settled(self.theory, self._readings))

    def decide(self, rows: Sequence[Row]) -> list[str]:
        """The action with the most utility on average over the likely theories, or a middling one."""
        if not self._fits:
            return [self._actions[(len(self._actions) - 1) // 2]] * len(rows)
        points, least = self.points(rows), self._fits[0].cost
        expected = sum(
            np.exp((least - cost) / _TEMPERATURE) * utilities_at(theory.scores(points), len(self._actions))
            for cost, theory in self._fits
        )
        return [self._actions[action] for action in np.argmax(expected, axis=1)]

    def factors(self) -> dict[int, Direction]:
        """The fields that matter, by their place in the briefing."""
        if not (self.theory and self._readings):
            return {}
        if self.theory.kind != "curved":
            return {line.field: "rising" if line.slope > 0 else "falling" for line in self.theory.lines}
        points, found = self._readings.points, {}
        for field in range(points.shape[1]):
            moved = points.copy()
            moved[:, field] = np.roll(points[:, field], 1)
            effect = (self.theory.scores(moved) - self.theory.scores(points)) * np.sign(moved - points)[
                :, field
            ]
            if np.abs(effect).mean() > 3 * TOLERANCE:
                lean = effect.sum() / np.abs(effect).sum()
                found[field] = "rising" if lean > 0.8 else "falling" if lean < -0.8 else "mixed"
        return found
