"""The terms of one metric, and what the jackknife makes of them.

A large run has millions of terms. So they are kept in flat lists, and each step of the jackknife is one pass
over a whole column.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .scorer import MetricTerm

Part = tuple[str, bool | str | None]
"""A term's `part` and `side`."""


class Sample(NamedTuple):
    """What an interval needs to know of a metric."""

    value: float
    influence: dict[int, float]
    """How far each unit raises the value. It is NaN if a part would be left empty without the unit."""
    size: float
    """Kish's effective number of units, which is lower where some weigh more than others."""


class _Sums(NamedTuple):
    """The terms of one part, added up for each unit."""

    units: Sequence[int]
    amounts: Sequence[float]
    weights: Sequence[float]


class Series:
    """The terms of one metric in one group, by unit. Units are numbered from 0."""

    def __init__(self) -> None:
        self._parts: dict[Part, list] = defaultdict(list)
        """The unit, the amount and the weight of each term in turn."""

    @classmethod
    def joined(cls, several: Iterable[Series]) -> Series:
        whole = cls()
        for series in several:
            for part, flat in series._parts.items():
                whole._parts[part] += flat
        return whole

    def add(self, unit: int, term: MetricTerm) -> None:
        if term.weight:
            self._parts[term.part, term.side].extend((unit, term.amount, term.weight))

    def by_unit(self) -> dict[int, float]:
        """The metric of each unit alone, where it has one."""
        alone: dict[int, Series] = defaultdict(Series)
        for part, flat in self._parts.items():
            for start in range(0, len(flat), 3):
                alone[flat[start]]._parts[part] += flat[start : start + 3]
        values = {unit: series.value() for unit, series in alone.items()}
        return {unit: value for unit, value in values.items() if value is not None}

    def value(self) -> float | None:
        ratios = [math.fsum(sums.amounts) / math.fsum(sums.weights) for sums in self._sums()]
        return math.fsum(ratios) / len(ratios) if ratios else None

    def deviations(self) -> dict[int, float]:
        """What each unit adds to the value beyond its weight's worth. They sum to 0."""
        parts, value = self._sums(), self.value() or 0.0
        columns = []
        for sums in parts:
            scale = math.fsum(sums.weights) * len(parts)
            terms = zip(sums.amounts, sums.weights, strict=True)
            columns.append([(amount - value * weight) / scale for amount, weight in terms])
        return _totals(parts, columns) if parts else {}

    def is_share(self) -> bool:
        return all(0 <= amount <= 1 for flat in self._parts.values() for amount in flat[1::3])

    def sample(self) -> Sample | None:
        """The value and its jackknife, or None without any term that counts."""
        parts = self._sums()
        if not parts:
            return None
        ratios, shifts, scales = [], [], []
        for sums in parts:
            amount, weight = math.fsum(sums.amounts), math.fsum(sums.weights)
            ratios.append(amount / weight)
            shifts.append(_shifts(sums, amount, weight, len(parts)))
            scales.append(weight * len(parts))
        size = _effective_size(parts, scales)
        return Sample(math.fsum(ratios) / len(ratios), _totals(parts, shifts), size)

    def _sums(self) -> list[_Sums]:
        """A part with sides counts only if it has several."""
        sides = Counter(part for part, side in self._parts if side is not None)
        counted = [
            (_by_unit(flat), 1 if side is None else sides[part])
            for (part, side), flat in self._parts.items()
            if side is None or sides[part] > 1
        ]
        if max(sides.values(), default=0) <= 2:
            return [sums for sums, _ in counted]
        # Callers take the plain mean of the ratios, in which each part must still weigh the same.
        scale = len(counted) / sum(1 / count for _, count in counted)
        return [_beyond_chance(sums, count, scale / count) for sums, count in counted]


def _beyond_chance(sums: _Sums, sides: int, scale: float) -> _Sums:
    """Amounts that are 1 where right, and where wrong so low that being right on one side in all gives 0."""
    chance = (2 - sides) / sides if sides > 1 else 0
    pairs = zip(sums.amounts, sums.weights, strict=True)
    return sums._replace(amounts=[scale * (own - chance * weight) / (1 - chance) for own, weight in pairs])


def _by_unit(flat: list) -> _Sums:
    units, amounts, weights = flat[::3], flat[1::3], flat[2::3]
    if len(set(units)) == len(units):
        return _Sums(units, amounts, weights)
    amount_of, weight_of = dict.fromkeys(units, 0.0), dict.fromkeys(units, 0.0)
    for unit, amount, weight in zip(units, amounts, weights, strict=True):
        amount_of[unit] += amount
        weight_of[unit] += weight
    return _Sums(list(amount_of), list(amount_of.values()), list(weight_of.values()))


def _shifts(sums: _Sums, amount: float, weight: float, parts: int) -> list[float]:
    """How far leaving out each unit lowers the metric, through one of its parts that has these totals."""
    if len(sums.units) == 1:
        return [math.nan]
    ratio, scale = amount / weight, (1 - 1 / len(sums.units)) / parts
    return [
        (ratio - (amount - own_amount) / (weight - own_weight)) * scale
        for own_amount, own_weight in zip(sums.amounts, sums.weights, strict=True)
    ]


def _effective_size(parts: list[_Sums], scales: list[float]) -> float:
    """One over the sum of the units' squared shares. A share of a part is a weight over the part's scale."""
    if len(parts) == 1:
        return (scales[0] / math.hypot(*parts[0].weights)) ** 2
    shares = [[weight / scale for weight in sums.weights] for sums, scale in zip(parts, scales, strict=True)]
    return math.hypot(*_totals(parts, shares).values()) ** -2


def _totals(parts: list[_Sums], columns: list[list[float]]) -> dict[int, float]:
    """For each unit, the sum of its figures in the column of each part."""
    totals = dict(zip(parts[0].units, columns[0], strict=True))
    for sums, column in zip(parts[1:], columns[1:], strict=True):
        for unit, figure in zip(sums.units, column, strict=True):
            totals[unit] = totals.get(unit, 0.0) + figure
    return totals
