"""What makes a window's rule worth playing: every action is needed, every factor is felt, a change shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..language.diagnostics import Span
from ..timeline.model import RejectedSample
from .episode import HiddenRule
from .mechanism import Floats, Ints, best_at, scores
from .model import MAX_WEIGHT, ExplorePlan, Interval
from .population import Population

_NARROW = 0.2


class Certified(NamedTuple):
    """A rule, the population's best actions under it, and its figures as shares of the population."""

    rule: HiddenRule
    best: Ints
    action_shares: list[float]
    factor_shares: list[float]
    flips: float | None


class Certifier:
    """Holds rules to a scenario's bounds, on one population."""

    def __init__(self, plan: ExplorePlan, population: Population) -> None:
        self._plan = plan
        self._population = population
        # With four actions these are the published bounds. Unrelated rules disagree on `1 - 1/k` of cases.
        actions = len(plan.actions)
        self._action_share = plan.limits.action_share or Interval(0.6 / actions, 1.4 / actions)
        self._flips = plan.limits.flips or Interval(
            min(0.25, (1 - 1 / actions) / 3), max(0.75, 1 - 1 / actions)
        )

    def certify(self, rule: HiddenRule, window: str, span: Span, before: Certified | None) -> Certified:
        """Raises `RejectedSample` at the first bound that the rule misses. The cheap ones come first."""
        where = f"in window `{window}` of the {rule.family} rule"
        self._check_weights(rule, where, span)
        best = self._best(rule, self._population.cases)
        flips = None if before is None else self._flip_share(best, before.best, where, span)
        action_shares = self._action_shares(
            best, where, span, frozen=bool(before and before.rule.knots == rule.knots)
        )
        factor_shares = [self._factor_share(rule, factor.field, best, where, span) for factor in rule.factors]
        return Certified(rule, best, action_shares, factor_shares, flips)

    def _best(self, rule: HiddenRule, cases: Floats) -> Ints:
        return best_at(scores(rule, self._population.fields, cases), len(self._plan.actions))

    def _check_weights(self, rule: HiddenRule, where: str, span: Span) -> None:
        for factor in rule.factors:
            size = abs(factor.weight or 0.0)
            if size > MAX_WEIGHT and len(rule.factors) > 1:
                message = f"{where}, `{factor.field}` gets the weight {size:.2f}, above {MAX_WEIGHT}"
                hint = "Weights add up to 1. Raise the other factors' weights, or have more factors active."
                raise RejectedSample("bad-weights", span, message, hint, size - MAX_WEIGHT)

    def _flip_share(self, best: Ints, old: Ints, where: str, span: Span) -> float:
        share = _share(best != old)
        if gap := _outside(share, self._flips):
            remedy = "Change more" if share < self._flips.low else "Change less"
            message = f"{where}, {share:.1%} of cases flip, outside {_written(self._flips)}"
            hint = f"{remedy}, or widen the bound: {_widened('flips', self._flips, [share])}."
            raise RejectedSample("flips", span, message, hint, gap)
        return share

    def _action_shares(self, best: Ints, where: str, span: Span, *, frozen: bool) -> list[float]:
        actions, bound = self._plan.actions, self._action_share
        shares = (np.bincount(best, minlength=len(actions)) / len(best)).tolist()
        if gap := max(_outside(share, bound) for share in shares):
            found = ", ".join(f"{a.name} {share:.1%}" for a, share in zip(actions, shares, strict=True))
            message = f"{where}, the best actions are {found}, but each needs {_written(bound)}"
            remedy = "Let the evidence take more distinct values, have fewer actions"
            if frozen:
                remedy = "The change shifts the evidence. Add `recalibrate = true` to it, make it smaller"
            hint = f"{remedy}, or widen the bound: {_widened('action_share', bound, shares)}."
            raise RejectedSample("action-share", span, message, hint, gap)
        return shares

    def _factor_share(self, rule: HiddenRule, name: str, best: Ints, where: str, span: Span) -> float:
        """How often the best action changes when a case takes this field's value from another case."""
        least = self._plan.limits.factor_share
        if least is None:
            least = min(0.1, 0.3 / len(rule.factors)) * min(1, 4 / 3 * (1 - 1 / len(self._plan.actions)))
        share = _share(best != self._best(rule, self._population.scrambled(name)))
        if share >= least:
            return share
        remedy = "Give it more say in the rule"
        if rule.family != "formula" and self._population.spread(self._plan.world.field(name)) < _NARROW:
            remedy = "Its typical values are a sliver of its range: narrow the range"
        message = f"{where}, `{name}` decides the best action of {share:.1%} of cases, under {least:.1%}"
        hint = f"{remedy}, or lower the bound: `certificate {{ factor_share = {math.floor(share * 80)}% }}`."
        raise RejectedSample("factor-share", span, message, hint, least - share)


def figures(windows: Sequence[Certified]) -> dict[str, float]:
    """An episode's certificate: the extremes over its windows."""
    actions = [share for window in windows for share in window.action_shares]
    found = {
        "least_action_share": min(actions),
        "greatest_action_share": max(actions),
        "least_factor_share": min(share for window in windows for share in window.factor_shares or [0.0]),
    }
    if flips := [window.flips for window in windows if window.flips is not None]:
        found |= {"least_flips": min(flips), "greatest_flips": max(flips)}
    return {name: round(value, 4) for name, value in found.items()}


def _share(marks: np.ndarray) -> float:
    return int(np.count_nonzero(marks)) / len(marks)


def _outside(share: float, bound: Interval) -> float:
    return max(bound.low - share, share - bound.high, 0.0)


def _written(bound: Interval) -> str:
    return f"{bound.low * 100:.3g}%..{bound.high * 100:.3g}%"


def _widened(name: str, bound: Interval, shares: Sequence[float]) -> str:
    """A `certificate` block that admits these shares, with room for the next population to differ."""
    low = max(0, math.floor(100 * min(bound.low, min(shares) - 0.03)))
    high = min(100, math.ceil(100 * max(bound.high, max(shares) + 0.03)))
    return f"`certificate {{ {name} = {low}%..{high}% }}`"
