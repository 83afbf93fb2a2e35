"""Model selection by minimum description length: the cost of a hypothesis's errors and numbers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ....compiler.explore.mechanism import Ints
from .fit_additive import additive_hypotheses
from .fit_lexicographic import fit_gate
from .fit_threshold import LineCover
from .hypothesis import Hypothesis, Kind, Line, refine
from .observations import Observations

_KINDS: tuple[Kind, ...] = ("additive", "conjunctive", "disjunctive", "lexicographic")
_NUMBER_COST = 3.5
"""The cost of one free number, in nats."""
_FIELD_COST = 2.5
_SEARCH_SAMPLE = 40
"""Lines are sought among this many observations, and then judged on all."""
_MAX_OBSERVATIONS = 200
_SEEDS_PER_FAMILY = 8
_REFINED_PER_FAMILY = 3
_FITS_KEPT = 8
_SETTLED_MARGIN = 20
"""By how many nats the observations must outweigh a hypothesis's complexity to settle it."""
_DOUBT = 0.15
"""How often the true rule is left unsettled because the noise happens to be above its average."""
_COST = attrgetter("cost")


class Fit(NamedTuple):
    cost: float
    hypothesis: Hypothesis


@dataclass(frozen=True)
class Fitter:
    """Proposes hypotheses and ranks them.

    `past` are the hypotheses that held before earlier changes. `equal_slopes` is as in `LineCover`.
    `open_ended` says that the rule may be a formula, so curved hypotheses are tried too. `noise` is the
    share of observations that are random.
    """

    past: tuple[Hypothesis, ...]
    equal_slopes: bool
    open_ended: bool
    noise: float = 0.0

    def fit(self, observations: Observations, current: Hypothesis | None) -> list[Fit]:
        """The best hypotheses, best first. The search ends early at one that is settled."""
        observations = observations[np.arange(len(observations))[-_MAX_OBSERVATIONS:]]
        fits: list[Fit] = []
        for hypothesis in self._candidates(observations, current):
            fits.append(self._pruned(hypothesis, observations))
            if self.is_settled(fits[-1].hypothesis, observations):
                break
        return sorted(dict.fromkeys(fits), key=_COST)[:_FITS_KEPT]

    @property
    def _last(self) -> Hypothesis | None:
        return self.past[-1] if self.past else None

    def is_settled(self, hypothesis: Hypothesis, observations: Observations) -> bool:
        """Whether a hypothesis explains all but the noise, and far more than luck could account for."""
        is_beyond_luck = observations.surprise.sum() > self._complexity(hypothesis) + _SETTLED_MARGIN
        allowed = _accountable(len(observations), self.noise)
        return is_beyond_luck and len(hypothesis.unexplained(observations)) <= allowed

    def _candidates(self, observations: Observations, current: Hypothesis | None) -> Iterator[Hypothesis]:
        """Hypotheses to try, those that are cheapest to produce first."""
        if current:
            current = self._refined(current, observations)
            yield current
        yield from self.past
        # Once a formula has beaten the four families on many observations, they are not searched again.
        is_formula = current and current.kind == "curved" and len(observations) > 2 * _SEARCH_SAMPLE
        if not is_formula:
            yield from self._family_candidates(observations, current)
        if self.open_ended:
            kink = current.kink if current else 1.0
            yield from self._ranked(additive_hypotheses(observations, "curved", kink), observations)

    def _family_candidates(
        self, observations: Observations, current: Hypothesis | None
    ) -> Iterator[Hypothesis]:
        last = self._last
        # A seed that depends only on the observations lets an agent that is built afresh fit the same way.
        rng = np.random.default_rng(len(observations))
        sample = observations[self._most_informative(observations, current, rng)]
        search = LineCover(sample, last, rng, equal_slopes=self.equal_slopes)

        def with_gate(hypothesis: Hypothesis) -> Hypothesis:
            return fit_gate(hypothesis, observations, last, reorder=True)

        if current and not current.is_additive:
            yield self._refined(with_gate(search.grown(current)), observations)
        likely = current or last
        for kind in sorted(_KINDS, key=lambda kind: not likely or kind != likely.kind):
            if kind == "additive":
                kink = last.kink if last else 1.0
                yield from self._ranked(additive_hypotheses(observations, kind, kink), observations)
                continue
            candidates = map(with_gate, search.hypotheses(kind, _SEEDS_PER_FAMILY))
            for candidate in self._ranked(candidates, observations)[:_REFINED_PER_FAMILY]:
                refined = self._refined(candidate, observations)
                yield refined
                # With more exact numbers, a line that was too weak to see may now stand out.
                grown = search.grown(refined)
                if len(grown.lines) > len(refined.lines):
                    yield self._refined(with_gate(grown), observations)

    def _scored(self, hypothesis: Hypothesis, observations: Observations) -> Fit:
        return Fit(hypothesis.misfit(observations) + self._complexity(hypothesis), hypothesis)

    def _pruned(self, hypothesis: Hypothesis, observations: Observations) -> Fit:
        """The hypothesis without the lines that cost more than they explain."""
        fit = self._scored(hypothesis, observations)
        if hypothesis.is_additive:
            return fit  # Stepwise regression has already tried it with fewer terms.
        for line in hypothesis.lines:
            others = tuple(each for each in fit.hypothesis.lines if each is not line)
            if others:
                fit = min(fit, self._scored(replace(hypothesis, lines=others), observations), key=_COST)
        return fit

    def _ranked(self, hypotheses: Iterable[Hypothesis], observations: Observations) -> list[Hypothesis]:
        return sorted(hypotheses, key=lambda hypothesis: self._scored(hypothesis, observations).cost)

    def _refined(self, hypothesis: Hypothesis, observations: Observations) -> Hypothesis:
        refined = refine(hypothesis, observations, equal_slopes=self.equal_slopes)
        return fit_gate(refined, observations, self._last, reorder=False)

    def _most_informative(
        self, observations: Observations, current: Hypothesis | None, rng: np.random.Generator
    ) -> Ints:
        """The rows to search among: the most precise, and some that the current hypothesis gets wrong."""
        information = observations.surprise + rng.random(len(observations))
        if current:
            information[current.unexplained(observations)[: _SEARCH_SAMPLE // 3]] += 2
        return np.argsort(-information)[:_SEARCH_SAMPLE]

    def _complexity(self, hypothesis: Hypothesis) -> float:
        """The nats that describe a hypothesis. What it shares with the last one costs little."""
        if hypothesis in self.past:
            return _NUMBER_COST
        last = self._last
        if last and last.kind == hypothesis.kind and _close(last.kink, hypothesis.kink, 0.15):
            cost, old_lines = 0.0, last.lines
        else:
            numbers = 3 if hypothesis.kind == "lexicographic" else 2
            cost, old_lines = _NUMBER_COST * numbers, ()
        for line in hypothesis.lines:
            old = next((each for each in old_lines if each.field == line.field), None)
            cost += self._line_complexity(hypothesis, line, old)
        return cost

    def _line_complexity(self, hypothesis: Hypothesis, line: Line, old: Line | None) -> float:
        if old and _close(abs(old.slope), abs(line.slope), 0.05):
            same = hypothesis.is_additive or (
                old.slope * line.slope > 0 and abs(old.offset - line.offset) < 0.03
            )
            return 0.5 if same else _NUMBER_COST
        if hypothesis.is_additive:
            return _NUMBER_COST + _FIELD_COST * (2 if hypothesis.kind == "curved" else 1)
        return _FIELD_COST + _NUMBER_COST * (1 if self.equal_slopes else 2)


def _accountable(reports: int, noise: float) -> int:
    """The most wrong ones that noise gives among some reports, except with the probability `_DOUBT`."""
    if noise in (0, 1):
        return int(reports * noise)
    # The binomial terms are kept as logarithms, since with many reports the first ones underflow.
    log_term, below = reports * math.log1p(-noise), 0.0
    for wrong in range(reports):
        below += math.exp(log_term)
        if below >= 1 - _DOUBT:
            return wrong
        log_term += math.log((reports - wrong) / (wrong + 1) * noise / (1 - noise))
    return reports


def _close(one: float, other: float, share: float) -> bool:
    return abs(one - other) <= share * max(one, other)
