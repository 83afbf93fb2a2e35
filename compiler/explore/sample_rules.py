"""Sampling the first rule of an episode, and fitting any rule to the population."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ..language.diagnostics import Span
from ..language.ir import variables
from ..timeline.model import RejectedSample
from .episode import Direction, Factor, Family, HiddenRule
from .mechanism import Floats, evidence, scaled
from .model import MAX_WEIGHT, CaseSpace, Mechanism
from .population import Population

_BANDS = (0.05, 0.75)
_SUCCESSOR_CORRELATION = (0.1, 0.9)
_UNFITTED = (-0.5, 0.0, 0.5)


@dataclass(frozen=True)
class RuleSampler:
    """Samples what a mechanism leaves open, on the scale of one population, so that most rules certify.

    With `prefers_correlated`, `replace any` swaps a factor for a correlated one where there is such a pair.
    """

    world: CaseSpace
    mechanism: Mechanism
    population: Population
    rng: random.Random
    prefers_correlated: bool

    def first(self, family: Family, *, replaceable: bool) -> HiddenRule:
        """A calibrated rule to start with. With `replaceable`, a `replace any` is to follow."""
        if formula := self.mechanism.formula:
            params = {name: param.first(self.rng) for name, param in self.mechanism.params.items()}
            rule = HiddenRule(
                family, (), _UNFITTED, evidence=formula.term, text=formula.span.text, params=params
            )
            return self.fitted(rule, self.mechanism.span, recalibrate=True)
        directed: list[tuple[str, Direction]] = [
            (name, self.direction(name)) for name in self._initial_factors(replaceable)
        ]
        return self.fitted(self.uncalibrated(family, directed), self.mechanism.span, recalibrate=True)

    def uncalibrated(self, family: Family, directed: Sequence[tuple[str, Direction]]) -> HiddenRule:
        """A rule of a family over these factors, not yet calibrated."""
        if family == "additive":
            weights = self._weights([name for name, _ in directed])
            factors = tuple(weighted(Factor(*each), weights[each[0]]) for each in directed)
        else:
            factors = tuple(Factor(name, way, threshold=self.threshold(name)) for name, way in directed)
        return HiddenRule(
            family, factors, _UNFITTED, band=self._band(factors) if family == "lexicographic" else 0.0
        )

    def fitted(self, rule: HiddenRule, span: Span, *, recalibrate: bool) -> HiddenRule:
        """The rule with a formula's factors found, a sum centred, and new knots if they are asked for."""
        if rule.family not in ("additive", "formula") and not recalibrate:
            return rule
        found = evidence(replace(rule, bias=0.0), self.world.fields, self.population.cases)
        if rule.family == "formula":
            self._check_defined(rule, found, span)
            rule = replace(rule, factors=self._formula_factors(rule, found))
            if not recalibrate:
                return rule
        low, middle, high = _quartiles(found, span)
        bias = -middle if rule.family == "additive" else 0.0
        if recalibrate:
            return replace(rule, bias=bias, knots=(low + bias, middle + bias, high + bias))
        return replace(rule, bias=bias + rule.knots[1])

    def direction(self, name: str) -> Direction:
        return self.mechanism.candidates[name].direction or self.rng.choice(("rising", "falling"))

    def threshold(self, name: str) -> float:
        """Near the middle of the population, where a factor matters whichever way it points."""
        if stated := self.mechanism.candidates[name].threshold:
            return stated.sample(self.rng)
        field = self.world.field(name)
        value = self.population.quantile(field, self.rng.uniform(0.3, 0.7))
        if field.type == "integer":
            value = self.rng.uniform(max(value - 0.5, field.low), min(value + 0.5, field.high))
        return round(value, 2)

    def same_direction(self, first: str, second: str) -> bool:
        """Whether two factors are declared with the same direction, or can be."""
        one, other = (self.mechanism.candidates[name].direction for name in (first, second))
        return one == other or None in (one, other)

    def correlated(self, first: str, second: str) -> bool:
        """Whether one factor is the kind of successor to the other that the published benchmark uses."""
        correlation = self.world.correlations.get(frozenset((first, second)), 0.0)
        return _SUCCESSOR_CORRELATION[0] <= correlation <= _SUCCESSOR_CORRELATION[1] and self.same_direction(
            first, second
        )

    def _initial_factors(self, replaceable: bool) -> list[str]:
        candidates = self.mechanism.candidates
        fixed = [name for name, candidate in candidates.items() if candidate.active]
        free = [name for name, candidate in candidates.items() if candidate.active is None]
        least, most = self.mechanism.active
        count = self.rng.randint(max(least, len(fixed)), min(most, len(fixed) + len(free)))
        chosen = fixed
        for _ in range(20 if replaceable and self.prefers_correlated else 1):
            chosen = fixed + self.rng.sample(free, count - len(fixed))
            if any(
                self.correlated(one, other) for one in chosen for other in candidates if other not in chosen
            ):
                break
        return [name for name in candidates if name in chosen]

    def _weights(self, names: Sequence[str]) -> dict[str, float]:
        """Stated weights are kept, and the others share the rest. A narrow field needs more to be felt."""
        ranges = {name: self.mechanism.candidates[name].weight for name in names}
        stated = {name: weight.sample(self.rng) for name, weight in ranges.items() if weight}
        sampled = {
            name: self.rng.uniform(0.5, 1.5) / max(self.population.spread(self.world.field(name)), 0.01)
            for name in names
            if name not in stated
        }
        if not sampled:
            return normalized(stated, 1.0)
        rest = 1 - math.fsum(stated.values())
        if rest <= 0:
            message = f"the weights of {', '.join(stated)} leave nothing for {', '.join(sampled)}"
            raise RejectedSample(
                "bad-weights", self.mechanism.span, message, "Lower them: all must add up to 1."
            )
        sampled = normalized(sampled, rest)
        top = max(sampled, key=sampled.__getitem__)
        if sampled[top] > MAX_WEIGHT and len(sampled) > 1:
            del sampled[top]
            sampled = {top: MAX_WEIGHT, **normalized(sampled, rest - MAX_WEIGHT)}
        return stated | sampled

    def _band(self, factors: Sequence[Factor]) -> float:
        """Wide enough for one of the earlier factors to pass a good part of the cases on."""
        if self.mechanism.band:
            return self.mechanism.band.sample(self.rng)
        factor = self.rng.choice(factors[:-1] or factors)
        field = self.world.field(factor.field)
        margins = scaled(field, self.population.columns[field.name]) - scaled(field, factor.threshold or 0.0)
        band = np.sort(np.abs(margins))[int(self.rng.uniform(0.4, 0.85) * len(margins))]
        # A little wider, so that rounding does not decide the cases that lie on the very edge.
        return min(max(round(float(band) + 0.001, 3), _BANDS[0]), _BANDS[1])

    def _check_defined(self, rule: HiddenRule, found: Floats, span: Span) -> None:
        undefined = np.flatnonzero(~(np.abs(found) < 1e300))
        if len(undefined):
            read = [(name, self.population.columns[name][undefined[0]]) for name in self._read(rule)]
            example = ", ".join(f"{name} = {value:g}" for name, value in [*read, *rule.params.items()])
            message = (
                f"the formula has no value for {len(undefined) / len(found):.1%} of cases, as at {example}"
            )
            hint = "Guard a division, as in `a / max(b, 1)`, or rule such cases out with `require`."
            raise RejectedSample("no-value", span, message, hint)

    def _read(self, rule: HiddenRule) -> list[str]:
        assert rule.evidence is not None
        return [name for name in variables(rule.evidence) if name in self.population.columns]

    def _formula_factors(self, rule: HiddenRule, found: Floats) -> tuple[Factor, ...]:
        """The fields that move the evidence, each with the way that it does so, if there is just one."""
        factors = []
        for name in self._read(rule):
            values = self.population.columns[name]
            moved = evidence(rule, self.world.fields, self.population.scrambled(name))
            with np.errstate(all="ignore"):
                slopes = np.where(np.abs(moved - found) > 1e-9 * np.abs(found), moved - found, 0.0)
                slopes *= np.sign(np.roll(values, 1) - values)
            rises, falls = bool((slopes > 0).any()), bool((slopes < 0).any())
            if rises and falls:
                factors.append(Factor(name, None))
            elif rises or falls:
                factors.append(Factor(name, "rising" if rises else "falling"))
        return tuple(factors)


def weighted(factor: Factor, size: float) -> Factor:
    """The factor with a weight of this size, signed by its direction."""
    return replace(factor, weight=round(-size if factor.direction == "falling" else size, 6))


def normalized(sizes: dict[str, float], total: float) -> dict[str, float]:
    """The sizes in the same proportions, adding up to a total."""
    whole = math.fsum(sizes.values())
    return {name: total * (size / whole if whole else 1 / len(sizes)) for name, size in sizes.items()}


def _quartiles(found: Floats, span: Span) -> tuple[float, float, float]:
    """Each lies in the nearest gap between two values, so that no clump of equal cases sits on a boundary."""
    ordered = np.sort(found)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-9 * np.abs(ordered[1:]) + 1e-12)
    if not len(gaps):
        hint = "Let it depend on fields whose values vary."
        raise RejectedSample("constant", span, "the rule gives every case the same evidence", hint)

    def gap_near(quarter: int) -> int:
        distances = np.abs(gaps + 1 - len(found) * quarter // 4)
        return int(gaps[distances.argmin()])

    def midpoint(gap: int) -> float:
        return float((ordered[gap] + ordered[gap + 1]) / 2)

    low, middle, high = gap_near(1), gap_near(2), gap_near(3)
    # Where two quartiles share a gap, the outer one moves to its edge, so that the knots still ascend.
    first = float(ordered[low]) if low == middle else midpoint(low)
    third = float(ordered[high + 1]) if high == middle else midpoint(high)
    return first, midpoint(middle), third
