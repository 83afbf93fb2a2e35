"""The sums over some cases that explore's accuracies and regret are made of.

Scoring a large run is mostly this. So each case is read once, and an episode's sums are its batches'.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import fmean

from msgspec import Struct
from msgspec.structs import astuple

from ..metrics.scorer import MetricTerm
from .records import CaseResult


class CaseTally(Struct, frozen=True, gc=False):
    before: int
    """The cases before the change. After it, a case's best action either `flips` or `stays`."""
    flips: int
    stays: int
    right_before: int
    right_flips: int
    right_stays: int
    by_old_rule: int
    """The flips that were given the action that used to be best."""
    regret: float
    regret_at_random: float
    telling: int
    """The cases whose actions differ in utility. With two actions, one on the boundary tells nothing."""
    earned: float
    """Their utilities, each scaled from 0 for its case's worst action to 1 for its best."""
    expected_at_random: float

    @classmethod
    def of(cls, cases: Iterable[CaseResult]) -> CaseTally:
        before = flips = stays = right_before = right_flips = right_stays = by_old_rule = telling = 0
        regret = regret_at_random = earned = expected_at_random = 0.0
        for case in cases:
            utilities, best, chosen, old_best = case.utilities, case.best, case.chosen, case.old_best
            if old_best is None:
                before += 1
                right_before += chosen == best
            elif old_best == best:
                stays += 1
                right_stays += chosen == best
            else:
                flips += 1
                right_flips += chosen == best
                by_old_rule += chosen == old_best
            utility = 0.0 if chosen is None else utilities[chosen]
            mean, low, spread, scaled_mean = _scale(utilities)
            regret += utilities[best] - utility
            regret_at_random += utilities[best] - mean
            if spread:
                telling += 1
                earned += (utility - low) / spread
                expected_at_random += scaled_mean
        counts = (before, flips, stays, right_before, right_flips, right_stays, by_old_rule)
        return cls(*counts, regret, regret_at_random, telling, earned, expected_at_random)

    @classmethod
    def total(cls, tallies: Sequence[CaseTally]) -> CaseTally:
        return cls(*map(sum, zip(*map(astuple, tallies), strict=True)))

    def calibrated_accuracy(self) -> float:
        """1 for best actions throughout, and 0 in expectation for random ones.

        A case left out has utility 0 before it is scaled. That is about what a random action earns.
        """
        if not self.telling:
            return 0.0
        return (self.earned - self.expected_at_random) / (self.telling - self.expected_at_random)

    def terms(self) -> list[MetricTerm]:
        """An accuracy has a term only if some case counts in it."""
        after, right_after = self.flips + self.stays, self.right_flips + self.right_stays
        cases = self.before + after
        terms = [
            MetricTerm("calibrated_accuracy", self.calibrated_accuracy()),
            MetricTerm("regret", self.regret / cases),
            MetricTerm("exact_accuracy", (self.right_before + right_after) / cases),
        ]
        if self.before:
            terms.append(MetricTerm("accuracy_before_change", self.right_before / self.before))
        if after:
            terms.append(MetricTerm("accuracy_after_change", right_after / after))
        if self.flips:
            terms.append(MetricTerm("flip_accuracy", self.right_flips / self.flips))
        if self.stays:
            terms.append(MetricTerm("non_flip_accuracy", self.right_stays / self.stays))
        if self.flips:
            terms.append(MetricTerm("old_rule_rate", self.by_old_rule / self.flips))
        return terms

    def floor_terms(self, actions: int) -> list[MetricTerm]:
        """What choosing among so many actions at random is expected to earn."""
        floors = {
            "calibrated_accuracy": 0.0,
            "regret": self.regret_at_random / (self.before + self.flips + self.stays),
        }
        metrics = [term.metric for term in self.terms() if term.metric != "old_rule_rate"]
        return [MetricTerm(metric, floors.get(metric, 1 / actions)) for metric in metrics]


@lru_cache(maxsize=16384)  # utilities are rounded, so that many cases have the same ones
def _scale(utilities: tuple[float, ...]) -> tuple[float, float, float, float]:
    """Their mean, the lowest, their spread, and the mean on a scale from the lowest to the highest."""
    mean, low = fmean(utilities), min(utilities)
    spread = max(utilities) - low
    return mean, low, spread, (mean - low) / spread if spread else 0.0
