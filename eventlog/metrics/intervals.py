"""Estimates and their 95% intervals.

A unit is an episode with all its tasks and repeats. The jackknife leaves out each unit in turn, which gives
the variance of any ratio of sums, within strata, and needs no seed. The interval is Student's on that
variance, with two amendments wherever the metric has limits.

**Pseudo-units.** Five right of five have no variance, yet say little of the sixth, and five good episodes
do not show that the agent never collapses. So every sample gets two more units at each limit, as Agresti and
Coull give yes/no data, and a paired difference gets one, as in Bonett and Price. Their effect fades as 1/n.
A signed metric has chance at 0, which is as far as a collapse goes, so its pseudo-units lie only halfway
from its value to each limit.

**Caps.** One outstanding score can add more to the margin than to the mean, and so pull the lower end down.
Such a score is capped where it stops helping, and likewise for the upper end. So each end is continuous in
the scores, and never falls when one of them rises. No valid interval can do that without limits.

`docs/results.md` has the coverage, and `tests/eventlog/metrics/test_intervals.py` checks it.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from msgspec import Struct

from .scorer import UNBOUNDED, Limits, Stratum
from .series import Sample, Series

MIN_UNITS = 5
CONFIDENCE = 0.95
LEAD_CONFIDENCE = 0.96
"""For the difference that `--until` watches. The other metrics of a comparison share the last hundredth."""
POWER = 0.8

_PSEUDO_UNITS = 2.0
_PSEUDO_PAIRS = 1.0
_DIGITS = 12
_MOST_UNITS = 10**9


class Estimate(Struct, frozen=True):
    """A value over `n` units. Whatever is unknown is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


def rounded(value: float, low: float | None = None, high: float | None = None, *, n: int) -> Estimate:
    """The value and any interval, without the noise of floating point."""
    return Estimate(
        *(None if each is None else round(each, _DIGITS) + 0.0 for each in (value, low, high)), n=n
    )


def estimate(
    series: Series, strata: Sequence[Stratum], limits: Limits, confidence: float = CONFIDENCE
) -> Estimate:
    """A metric with its interval, kept within `limits`. `strata` has each unit's."""
    return _with_interval(series.sample(), strata, _Prior(limits, _PSEUDO_UNITS, reach(limits)), confidence)


def difference(
    first: Series,
    second: Series,
    strata: Sequence[Stratum],
    limits: Limits = UNBOUNDED,
    confidence: float = CONFIDENCE,
) -> Estimate:
    """The second minus the first, where the two share their units. `limits` are those of the metric."""
    return _with_interval(_paired(first, second), strata, _Prior.of_pairs(limits), confidence)


def units_needed(
    first: Series, second: Series, strata: Sequence[Stratum], limits: Limits, gap: float, confidence: float
) -> int | None:
    """With how many units a true difference of `gap` gets a verdict with probability `POWER`.

    The two series are a pilot. None if it has no interval or no variance, or if the metric has no such gap.
    """
    sample, prior = _paired(first, second), _Prior.of_pairs(limits)
    if sample is None or gap > prior.limits[1] or not _has_interval(sample):
        return None
    variance = _variance(_grouped(sample.influence, strata)) * len(sample.influence)
    if variance < 10**-_DIGITS:
        return None

    def is_enough(count: int) -> bool:
        error = math.sqrt(variance / count)
        unlucky = gap - NormalDist().inv_cdf(POWER) * error
        return prior.low(unlucky, count, _student(min(count - 1, 200), confidence), error, confidence)[0] > 0

    return bisect_left(range(_MOST_UNITS), True, lo=MIN_UNITS, key=is_enough)


def joint_confidence(intervals: int) -> float:
    """Bonferroni's level for each of several intervals, so that all hold together at `CONFIDENCE`."""
    return 1 - (1 - CONFIDENCE) / max(1, intervals)


def reach(limits: Limits) -> float:
    """What share of the way to a limit an unseen score must be allowed to lie."""
    return 0.5 if limits[0] < 0 < limits[1] else 1.0


class _Prior(NamedTuple):
    """The pseudo-units: so many `units` towards each of the `limits`."""

    limits: Limits
    units: float
    reach: float

    @classmethod
    def of_pairs(cls, limits: Limits) -> _Prior:
        span = limits[1] - limits[0]
        return cls((-span, span), _PSEUDO_PAIRS, reach(limits))

    def low(
        self, value: float, size: float, t: float, error: float, confidence: float
    ) -> tuple[float, float]:
        """The lower end, and the influence at which a unit starts to do it more harm than good."""
        lowest, highest = self.limits
        if not math.isfinite(highest - lowest):
            return value - t * error, math.inf
        added = 2 * self.units / (size + 2 * self.units)
        real = 1 - added
        pull, spread = self.reach * ((lowest + highest) / 2 - value), self.reach * (highest - lowest) / 2
        scale = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 * added * real / size
        margin = math.sqrt((real * t * error) ** 2 + scale * (real * pull**2 + spread**2))
        # At this influence, the derivative of the lower end by the unit's score is 0.
        cap = ((1 - added * self.reach) * margin + scale * real * self.reach * pull) / (real * t) ** 2
        return value + added * pull - margin, cap


def _paired(first: Series, second: Series) -> Sample | None:
    before, after = first.sample(), second.sample()
    if before is None or after is None:
        return None
    influence = {
        unit: after.influence.get(unit, 0.0) - before.influence.get(unit, 0.0)
        for unit in before.influence | after.influence
    }
    return Sample(after.value - before.value, influence, min(before.size, after.size))


def _has_interval(sample: Sample) -> bool:
    return len(sample.influence) >= MIN_UNITS and not any(map(math.isnan, sample.influence.values()))


def _with_interval(
    sample: Sample | None, strata: Sequence[Stratum], prior: _Prior, confidence: float
) -> Estimate:
    if sample is None:
        return Estimate()
    value, units = sample.value, len(sample.influence)
    if not _has_interval(sample):
        return rounded(value, n=units)
    groups, (lowest, highest) = _grouped(sample.influence, strata), prior.limits
    low = _lower_end(value, sample.size, groups, prior, confidence)
    mirrored = [[-each for each in group] for group in groups]
    high = -_lower_end(-value, sample.size, mirrored, prior._replace(limits=(-highest, -lowest)), confidence)
    return rounded(value, min(value, max(lowest, low)), max(value, min(highest, high)), n=units)


def _lower_end(
    value: float, size: float, groups: list[list[float]], prior: _Prior, confidence: float
) -> float:
    """The highest lower end that capping the units' influences can give. Mostly, none needs a cap."""
    # Strata differ in variance, so only half their degrees of freedom count. An estimate of those would not
    # be monotone. Past 200 the quantile falls by less than 1%, and its sum grows long.
    freedom = (sum(map(len, groups)) - len(groups)) // min(2, len(groups))
    t = _student(min(max(3, freedom), 200), confidence)
    capped, lost, best = groups, 0.0, -math.inf
    while True:
        low, cap = prior.low(value - lost, size, t, math.sqrt(_variance(capped)), confidence)
        caps = [math.fsum(group) / len(group) + max(0, cap) * (1 - 1 / len(group)) for group in capped]
        if low <= best or all(max(group) <= most for group, most in zip(groups, caps, strict=True)):
            return max(low, best)
        best = low
        capped = [[min(each, most) for each in group] for group, most in zip(groups, caps, strict=True)]
        lost = math.fsum(map(math.fsum, groups)) - math.fsum(map(math.fsum, capped))


def _grouped(influence: dict[int, float], strata: Sequence[Stratum]) -> list[list[float]]:
    """The influences by stratum: of all factors, or else of the first that has two units in each.

    A stratum of one unit shows no variance. Ignoring a factor errs on the wide side.
    """
    factors = len(strata[next(iter(influence))])
    for used in (slice(None), *(slice(index, index + 1) for index in range(factors))):
        groups = defaultdict(list)
        for unit, each in influence.items():
            groups[strata[unit][used]].append(each)
        if min(map(len, groups.values())) > 1:
            return list(groups.values())
    return [list(influence.values())]


def _variance(groups: list[list[float]]) -> float:
    squares = (math.dist(group, [math.fsum(group) / len(group)] * len(group)) ** 2 for group in groups)
    return math.fsum(each / (1 - 1 / len(group)) for each, group in zip(squares, groups, strict=True))


@cache
def _student(freedom: int, confidence: float) -> float:
    """The t within which Student's distribution has this much of its mass, by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        if _student_mass(freedom, angle) < confidence:
            low = angle
        else:
            high = angle
    return math.sqrt(freedom) * math.tan(high)


def _student_mass(freedom: int, angle: float) -> float:
    """The mass within t = √freedom · tan(angle), as a finite sum (Abramowitz and Stegun, 26.7.3 and 4)."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total
