"""Estimates and their 95% intervals.

Units are resampled within strata by the jackknife, which leaves out each in turn, and the interval is
Student's. Unlike a percentile bootstrap it keeps its coverage with few units, and it needs no seed.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from .scorer import MetricTerm

MIN_UNITS = 5

_Z = 1.959963984540054
_DIGITS = 12


class Estimate(Struct, frozen=True):
    """A value over `n` units. Whatever is unknown is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


class Series:
    """The terms of one metric in one group, by unit. Units are numbered from 0."""

    def __init__(self) -> None:
        # (unit, amount, weight) triples in flat arrays: a large run has a million of them.
        self._parts: dict[tuple[str, bool | None], array[float]] = defaultdict(lambda: array("d"))

    def add(self, unit: int, term: MetricTerm) -> None:
        if term.weight:
            self._parts[term.part, term.side].extend((unit, term.amount, term.weight))

    def _sums(self) -> list[dict[int, tuple[float, float]]]:
        parts = []
        for (part, side), flat in self._parts.items():
            if side is not None and (part, not side) not in self._parts:
                continue
            sums: dict[int, tuple[float, float]] = {}
            for unit, amount, weight in zip(map(int, flat[::3]), flat[1::3], flat[2::3], strict=True):
                earlier = sums.get(unit, (0.0, 0.0))
                sums[unit] = (earlier[0] + amount, earlier[1] + weight)
            parts.append(sums)
        return parts

    def by_unit(self) -> dict[int, float]:
        """The metric of each unit alone, where it has one."""
        alone: dict[int, Series] = defaultdict(Series)
        for key, flat in self._parts.items():
            for start in range(0, len(flat), 3):
                alone[int(flat[start])]._parts[key].extend(flat[start : start + 3])
        values = {unit: series.jackknife()[0] for unit, series in alone.items()}
        return {unit: value for unit, value in values.items() if value is not None}

    def jackknife(self) -> tuple[float | None, dict[int, float]]:
        """The value, and each unit's influence on it: NaN if a part would be left empty without it."""
        parts = self._sums()
        ratios = []
        shifts: dict[int, float] = defaultdict(float)
        for sums in parts:
            amounts, weights = map(math.fsum, zip(*sums.values(), strict=True))
            ratios.append(amounts / weights)
            for unit, (amount, weight) in sums.items():
                without = (amounts - amount) / (weights - weight) if len(sums) > 1 else math.nan
                shifts[unit] += (without - ratios[-1]) * (1 - 1 / len(sums)) / len(parts)
        return (math.fsum(ratios) / len(ratios) if ratios else None), shifts


def estimate(series: Series, strata: Sequence[str], limits: tuple[float, float]) -> Estimate:
    """A metric with its interval, kept within `limits`. `strata` names each unit's."""
    return _with_interval(*series.jackknife(), strata, limits)


def difference(first: Series, second: Series, strata: Sequence[str]) -> Estimate:
    """The second minus the first, where the two share their units."""
    (before, shifts_before), (after, shifts_after) = first.jackknife(), second.jackknife()
    if before is None or after is None:
        return Estimate()
    shifts = {
        u: shifts_after.get(u, 0.0) - shifts_before.get(u, 0.0) for u in {**shifts_before, **shifts_after}
    }
    return _with_interval(after - before, shifts, strata, (-math.inf, math.inf))


def _with_interval(
    value: float | None, shifts: dict[int, float], strata: Sequence[str], limits: tuple[float, float]
) -> Estimate:
    if value is None:
        return Estimate()
    if len(shifts) < MIN_UNITS or any(map(math.isnan, shifts.values())):
        return Estimate(round(value, _DIGITS), n=len(shifts))
    by_stratum = defaultdict(list)
    for unit, shift in shifts.items():
        by_stratum[strata[unit]].append(shift)
    # A stratum of one unit shows no variance. Ignoring the strata errs on the wide side.
    groups = list(by_stratum.values()) if min(map(len, by_stratum.values())) > 1 else [list(shifts.values())]
    margin = _margin(groups)
    bounds = (value, max(limits[0], value - margin), min(limits[1], value + margin))
    return Estimate(*(round(bound, _DIGITS) for bound in bounds), n=len(shifts))


def _margin(groups: list[list[float]]) -> float:
    variances = []
    for shifts in groups:
        mean = math.fsum(shifts) / len(shifts)
        variances.append(math.fsum((shift - mean) ** 2 for shift in shifts) / (1 - 1 / len(shifts)))
    total = math.fsum(variances)
    if total < 1e-24:
        return 0.0
    # Welch and Satterthwaite's degrees of freedom, since scenarios differ in their variance.
    freedom = total**2 / math.fsum(v**2 / (len(g) - 1) for v, g in zip(variances, groups, strict=True))
    return _student(max(3.0, freedom)) * math.sqrt(total)


def _student(freedom: float) -> float:
    """The 97.5% quantile of Student's t by Fisher's expansion, within 0.2% from 3 degrees of freedom."""
    z = _Z
    corrections = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(corrections, 1))
