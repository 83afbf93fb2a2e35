"""Estimates and their 95% intervals.

A unit is an episode with all its tasks and repeats. The jackknife leaves out each unit in turn, which gives
the variance of any ratio of sums, within strata, and needs no seed. For graded scores, the interval is
Student's on that variance.

That interval fails where scores pile up on a limit: five right of five have no variance, yet say little of
the sixth. Agresti and Coull mend this for yes/no data by adding about two successes and two failures. Here,
a bounded metric gets such pseudo-units at both its limits, weighted by the share of its scores that lie on
a limit. So yes/no data get them in full, graded scores get none, and their effect fades as 1/n. Scores
with no variance at all get them in full too. A paired difference gets one at each end, as in Bonett and
Price's interval for paired proportions.

`docs/results.md` has the coverage, and `tests/eventlog/metrics/test_intervals.py` checks it.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

from msgspec import Struct

from .scorer import UNBOUNDED, Limits
from .series import Sample, Series

MIN_UNITS = 5
CONFIDENCE = 0.95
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


def estimate(
    series: Series, strata: Sequence[str], limits: Limits, confidence: float = CONFIDENCE
) -> Estimate:
    """A metric with its interval, kept within `limits`. `strata` names each unit's."""
    sample = series.sample(limits)
    return _with_interval(sample, strata, limits, _PSEUDO_UNITS, confidence) if sample else Estimate()


def difference(
    first: Series,
    second: Series,
    strata: Sequence[str],
    limits: Limits = UNBOUNDED,
    confidence: float = CONFIDENCE,
) -> Estimate:
    """The second minus the first, where the two share their units. `limits` are those of the metric."""
    sample = _paired(first, second, limits)
    if sample is None:
        return Estimate()
    span = limits[1] - limits[0]
    return _with_interval(sample, strata, (-span, span), _PSEUDO_PAIRS, confidence)


def units_needed(
    first: Series, second: Series, strata: Sequence[str], limits: Limits, gap: float, confidence: float
) -> int | None:
    """With how many units a true difference of `gap` gets a verdict with probability `POWER`.

    The two series are a pilot. None if it has no interval or no variance, or if the metric has no such gap.
    """
    sample, span = _paired(first, second, limits), limits[1] - limits[0]
    if sample is None or gap > span:
        return None
    units = len(sample.influence)
    if units < MIN_UNITS or any(map(math.isnan, sample.influence.values())):
        return None
    variance, _ = _variance(sample.influence, strata)
    if not variance:
        return None
    # The pseudo-units of yes/no scores add squares that do not grow with the number of units.
    added_squares = 2 * _PSEUDO_PAIRS * sample.on_limits * span**2 if math.isfinite(span) else 0.0

    def is_enough(count: int) -> bool:
        error = math.sqrt(variance * units / count)
        margin = _student(min(count - 1, 200), confidence) * math.sqrt(error**2 + added_squares / count**2)
        return gap >= margin + NormalDist().inv_cdf(POWER) * error

    return bisect_left(range(_MOST_UNITS), True, lo=MIN_UNITS, key=is_enough)


def _paired(first: Series, second: Series, limits: Limits) -> Sample | None:
    before, after = first.sample(limits), second.sample(limits)
    if before is None or after is None:
        return None
    influence = {
        unit: after.influence.get(unit, 0.0) - before.influence.get(unit, 0.0)
        for unit in before.influence | after.influence
    }
    # If either side is graded, so are the differences.
    on_limits = min(before.on_limits, after.on_limits)
    return Sample(after.value - before.value, influence, min(before.size, after.size), on_limits)


def joint_confidence(intervals: int) -> float:
    """Bonferroni's level for each of several intervals, so that all hold together at `CONFIDENCE`."""
    return 1 - (1 - CONFIDENCE) / max(1, intervals)


def _with_interval(
    sample: Sample, strata: Sequence[str], limits: Limits, pseudo_units: float, confidence: float
) -> Estimate:
    value, units = sample.value, len(sample.influence)
    if units < MIN_UNITS or any(map(math.isnan, sample.influence.values())):
        return Estimate(round(value, _DIGITS) + 0.0, n=units)
    centre, margin = value, _student_margin(sample.influence, strata, confidence)
    lowest, highest = limits
    if math.isfinite(highest - lowest):
        added = pseudo_units * sample.on_limits if margin else pseudo_units
        centre, margin = _with_pseudo_units(sample, margin, limits, added, confidence)
    low = min(value, max(lowest, centre - margin))
    high = max(value, min(highest, centre + margin))
    return Estimate(*(round(bound, _DIGITS) + 0.0 for bound in (value, low, high)), n=units)


def _with_pseudo_units(
    sample: Sample, margin: float, limits: Limits, added: float, confidence: float
) -> tuple[float, float]:
    """The centre and the margin, once `added` units lie on each limit."""
    size = sample.size + 2 * added
    centre = (sample.size * sample.value + added * sum(limits)) / size
    squares = sample.size * (sample.value - centre) ** 2 + added * sum((end - centre) ** 2 for end in limits)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    return centre, math.hypot(sample.size * margin, z * math.sqrt(squares)) / size


def _student_margin(influence: dict[int, float], strata: Sequence[str], confidence: float) -> float:
    variance, freedom = _variance(influence, strata)
    # Past 200 the quantile falls by less than 1%, and its sum grows long.
    return _student(min(max(3, round(freedom)), 200), confidence) * math.sqrt(variance)


def _variance(influence: dict[int, float], strata: Sequence[str]) -> tuple[float, float]:
    """The jackknife's variance, and its degrees of freedom."""
    by_stratum = defaultdict(list)
    for unit, shift in influence.items():
        by_stratum[strata[unit]].append(shift)
    groups = list(by_stratum.values())
    if min(map(len, groups)) == 1:
        # A stratum of one unit shows no variance. Ignoring the strata errs on the wide side.
        groups = [list(influence.values())]
    variances = []
    for shifts in groups:
        mean = math.fsum(shifts) / len(shifts)
        squares = math.dist(shifts, [mean] * len(shifts)) ** 2
        variances.append(squares / (1 - 1 / len(shifts)))
    total = math.fsum(variances)
    if total < 1e-24:
        return 0.0, 0.0
    # Welch and Satterthwaite's degrees of freedom, since scenarios differ in their variance.
    freedom = total**2 / math.fsum(v**2 / (len(g) - 1) for v, g in zip(variances, groups, strict=True))
    return total, freedom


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
