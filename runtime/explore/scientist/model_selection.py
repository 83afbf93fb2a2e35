"""Choosing among theories: the best is the one that, with its misses, takes the fewest nats to describe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Ints
from .fit_additive import sums
from .fit_lexicographic import gated
from .fit_threshold import Coverer
from .hypothesis import Hypothesis, Kind, Line, polished
from .observations import Readings

_KINDS: tuple[Kind, ...] = ("additive", "conjunctive", "disjunctive", "lexicographic")
_NUMBER = 3.5
"""The price of one free number."""
_FIELD = 2.5
_SEARCHED = 40
"""Lines are sought among this many readings, and then judged on all."""
_REMEMBERED = 200
_SEEDS = 8
_POLISHED = 3
_KEPT = 8
_COST = attrgetter("cost")


class Fit(NamedTuple):
    cost: float
    theory: Hypothesis


@dataclass(frozen=True)
class Fitter:
    """`past` are the theories that held before earlier changes. See `Coverer` for `tied`."""

    past: tuple[Hypothesis, ...]
    tied: bool
    open_ended: bool

    def fit(self, readings: Readings, standing: Hypothesis | None) -> list[Fit]:
        """The best theories, best first. One that explains everything with room to spare ends the search."""
        readings = readings[np.arange(len(readings))[-_REMEMBERED:]]
        fits: list[Fit] = []
        for theory in self._candidates(readings, standing):
            fits.append(self._pruned(theory, readings))
            if self.is_settled(fits[-1].theory, readings):
                break
        return sorted(dict.fromkeys(fits), key=_COST)[:_KEPT]

    @property
    def _last(self) -> Hypothesis | None:
        return self.past[-1] if self.past else None

    def is_settled(self, theory: Hypothesis, readings: Readings) -> bool:
        """Whether a theory explains every reading, and far more than its free numbers could by luck."""
        return readings.surprise.sum() > self._price(theory) + 20 and not len(theory.unexplained(readings))

    def _candidates(self, readings: Readings, standing: Hypothesis | None) -> Iterator[Hypothesis]:
        if standing:
            yield (standing := self._refined(standing, readings))
        yield from self.past
        if not (standing and standing.kind == "curved" and len(readings) > 2 * _SEARCHED):
            yield from self._of_the_families(readings, standing)
        if self.open_ended:
            yield from self._ranked(sums(readings, "curved", standing.kink if standing else 1.0), readings)

    def _of_the_families(self, readings: Readings, standing: Hypothesis | None) -> Iterator[Hypothesis]:
        last = self._last
        # Any seed that depends only on the readings lets an agent that is built afresh reach the same theory.
        rng = np.random.default_rng(len(readings))
        coverer = Coverer(readings[self._telling(readings, standing, rng)], last, rng, tied=self.tied)
        if standing and not standing.adds:
            yield self._refined(gated(coverer.grown(standing), readings, last, reorder=True), readings)
        likely = standing or last
        for kind in sorted(_KINDS, key=lambda kind: not likely or kind != likely.kind):
            if kind == "additive":
                yield from self._ranked(sums(readings, kind, last.kink if last else 1.0), readings)
                continue
            drafts = [gated(each, readings, last, reorder=True) for each in coverer.theories(kind, _SEEDS)]
            for draft in self._ranked(drafts, readings)[:_POLISHED]:
                yield (theory := self._refined(draft, readings))
                if len((grown := coverer.grown(theory)).lines) > len(theory.lines):
                    yield self._refined(gated(grown, readings, last, reorder=True), readings)

    def _judged(self, theory: Hypothesis, readings: Readings) -> Fit:
        return Fit(theory.misfit(readings) + self._price(theory), theory)

    def _pruned(self, theory: Hypothesis, readings: Readings) -> Fit:
        """The theory without the lines that do not pay for themselves. Sums come pruned already."""
        fit = self._judged(theory, readings)
        for line in () if theory.adds else theory.lines:
            if lines := tuple(each for each in fit.theory.lines if each is not line):
                fit = min(fit, self._judged(replace(theory, lines=lines), readings), key=_COST)
        return fit

    def _ranked(self, theories: Iterable[Hypothesis], readings: Readings) -> list[Hypothesis]:
        return sorted(theories, key=lambda theory: self._judged(theory, readings).cost)

    def _refined(self, theory: Hypothesis, readings: Readings) -> Hypothesis:
        return gated(polished(theory, readings, tied=self.tied), readings, self._last, reorder=False)

    def _telling(self, readings: Readings, standing: Hypothesis | None, rng: np.random.Generator) -> Ints:
        """The rows to search among: the sharpest, and those that the standing theory gets wrong."""
        worth = readings.surprise + rng.random(len(readings))
        if standing:
            worth[standing.unexplained(readings)[: _SEARCHED // 3]] += 2
        return np.argsort(-worth)[:_SEARCHED]

    def _price(self, theory: Hypothesis) -> float:
        """What a theory shares with the one before the last change comes cheap."""
        if theory in self.past:
            return _NUMBER
        last = self._last
        akin = last if last and last.kind == theory.kind and _close(last.kink, theory.kink, 0.15) else None
        price = 0.0 if akin else _NUMBER * (2 + (theory.kind == "lexicographic"))
        for line in theory.lines:
            old = next((each for each in akin.lines if each.field == line.field), None) if akin else None
            price += self._line_price(theory, line, old)
        return price

    def _line_price(self, theory: Hypothesis, line: Line, old: Line | None) -> float:
        if old and _close(abs(old.slope), abs(line.slope), 0.05):
            same = theory.adds or (old.slope * line.slope > 0 and abs(old.offset - line.offset) < 0.03)
            return 0.5 if same else _NUMBER
        if theory.adds:
            return _NUMBER + _FIELD * (2 if theory.kind == "curved" else 1)
        return _FIELD + _NUMBER * (1 if self.tied else 2)


def _close(one: float, other: float, share: float) -> bool:
    return abs(one - other) <= share * max(one, other)
