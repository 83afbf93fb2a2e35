"""What the scientist expects of any policy, before it has seen a score."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .conditions import PolicySetting
from .evidence import UNKNOWN, CallEvidence
from .hypothesis import BEFORE, SettingEdit

_OUTDATED = 0.25
"""The probability that a setting differs from the documents from the start."""
_HAZARD = 0.003
"""The probability that a setting changes at any one task."""
FLAG_SHARE = 0.3
"""A rule lapses or turns round less often than its limits and sets move."""
_RETURNS = 0.2
"""The share of changes that bring back a value which the setting had before."""

_ROUNDNESS = {100: 12.0, 50: 6.0, 10: 3.0, 5: 1.0}
"""What a number weighs, by what its first three digits are a multiple of."""
_SPREAD = 0.4
"""How far a limit tends to move, as the logarithm of a ratio."""
_MAX_SETS = 600


class Alternatives(NamedTuple):
    """Values that a setting may take, with their probabilities. Numbers are in ascending order."""

    values: Any
    prior: np.ndarray


def surprise(unexplained: int, trials: int) -> float:
    """The cost of one unexplained score, in nats, where there have been so many among so many trials."""
    rate = min((unexplained + 0.05) / (trials + 40), 0.2)
    return min(math.log((1 - rate) / rate), 7.0)


def change_probabilities(times: np.ndarray, after: int) -> np.ndarray:
    """The probability that a setting changed just before each of some times, if not since `after`."""
    probabilities = _HAZARD * np.diff(times, prepend=after)
    if after == BEFORE:
        probabilities[:1] += _OUTDATED
    return probabilities


def changes_of(setting: PolicySetting, edits: Sequence[SettingEdit], evidence: CallEvidence) -> Alternatives:
    """What a setting with this history may change to."""
    current = edits[-1].value
    if setting.kind == "flag":
        return Alternatives([not current], np.array([FLAG_SHARE]))
    earlier = [edit.value for edit in edits[:-1] if edit.value != current]
    if setting.kind == "number":
        values, weights = _numbers(setting, edits[0].value, earlier, evidence)
        weights = weights * _nearness(values, edits[0].value)
        returning = np.isin(values, earlier)
    else:
        values, weights = _sets(setting, current, earlier, evidence, is_first=False)
        returning = np.array([value in earlier for value in values])
    prior = weights / weights.sum()
    if returning.any():
        prior = (1 - _RETURNS) * prior + _RETURNS * returning / returning.sum()
    return Alternatives(values, prior)


def first_values(setting: PolicySetting, guess: Any, evidence: CallEvidence) -> Alternatives:
    """What a setting of a new rule may start as."""
    if setting.kind == "number":
        assert setting.column is not None
        seen = evidence.column(setting.column)
        seen = np.append(seen[~np.isnan(seen)], guess)
        values, weights = _numbers(setting, np.abs(seen).max() / 5, [guess], evidence)
        weights = weights * np.where((seen.min() <= values) & (values <= seen.max()), 1, 1e-3)
    else:
        values, weights = _sets(setting, guess, [], evidence, is_first=True)
    return Alternatives(values, weights / weights.sum())


def round_numbers_near(documented: float, is_whole: bool) -> Alternatives:
    """The guesses at a number that nothing can be compared with."""
    values, weights = _round_numbers(abs(documented) or 10.0, is_whole)
    values = np.copysign(values, documented)
    # A quarter of a power of ten, such as 25 or 750, is rounder than its digits make it.
    quarter = 10.0 ** math.floor(math.log10(abs(documented) or 10)) * 2.5
    weights = weights * _nearness(values, documented) * np.where(values % quarter == 0, 3, 1)
    return Alternatives(values, weights / weights.sum())


def _nearness(values: np.ndarray, documented: float) -> np.ndarray:
    if not documented:
        return np.ones(len(values))
    ratios = np.log(np.maximum(np.abs(values / documented), 0.01))
    return (1 + (ratios / _SPREAD) ** 2) ** -1.5


def _numbers(
    setting: PolicySetting, scale: float, more: Sequence[float], evidence: CallEvidence
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers on a scale, with weights that favour round ones."""
    seen = evidence.column(setting.column) if setting.column else np.zeros(0)
    seen = seen[~np.isnan(seen)]
    size = abs(scale) or float(np.abs(seen).max(initial=0)) / 5 or 1.0
    grid, weights = _round_numbers(float(f"{size:.1g}"), setting.is_whole)
    if scale < 0 or seen.min(initial=0) < 0:
        grid, weights = np.append(grid, -grid), np.append(weights, weights)
    # A limit that is not round is told from its neighbours only by the values that were seen near it.
    odd = np.append(np.round(seen[-40:]) if setting.is_whole else seen[-40:], more)
    values, positions = np.unique(np.append(grid, odd), return_inverse=True)
    return values, np.bincount(positions, np.append(weights, np.full(len(odd), weights.sum() * 1e-6)))


@cache
def _round_numbers(size: float, is_whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Zero, and the numbers of up to two and a half digits within a factor of ten of a size."""
    weights = {}
    magnitude = math.floor(math.log10(size))
    for exponent in range(magnitude - 3, magnitude):
        for digits in range(100, 1000, 5):
            value = float(f"{digits}e{exponent}")
            is_fine_enough = digits < 300 or digits % 10 == 0
            if size / 10 <= value <= size * 10 and is_fine_enough and (value.is_integer() or not is_whole):
                roundness = next(weight for step, weight in _ROUNDNESS.items() if digits % step == 0)
                weights[value] = roundness * 10.0**exponent / value
    weights[0.0] = min(weights.values(), default=1.0)
    return np.array(list(weights)), np.array(list(weights.values()))


def _sets(
    setting: PolicySetting,
    current: frozenset[int],
    earlier: Sequence[frozenset[int]],
    evidence: CallEvidence,
    is_first: bool,
) -> tuple[list[frozenset[int]], np.ndarray]:
    assert setting.column is not None
    seen = frozenset(np.unique(evidence.column(setting.column)).tolist()) - {UNKNOWN}
    words = tuple(sorted(seen | current))
    if setting.kind == "word":
        return [frozenset([word]) for word in words], np.ones(len(words))
    return _sets_near(words, current, tuple(earlier), is_first)


@lru_cache(maxsize=256)
def _sets_near(
    words: tuple[int, ...], current: frozenset[int], earlier: tuple[frozenset[int], ...], is_first: bool
) -> tuple[list[frozenset[int]], np.ndarray]:
    """The sets that differ from the current one in the fewest words, with their weights."""
    sets = dict.fromkeys([current, *earlier])
    for distance in range(1, len(words) + 1):
        if distance > 1 and len(sets) + math.comb(len(words), distance) > _MAX_SETS:
            break
        sets |= dict.fromkeys(current ^ frozenset(toggled) for toggled in combinations(words, distance))

    count = max(len(words), 2)
    sizes = np.array([len(each) for each in sets])
    if is_first:
        ways = np.array([math.comb(count, min(size, count)) for size in sizes], float)
        return list(sets), np.where(sizes > 0, 0.6**sizes / ways, 1e-9)
    # It is either amended in a word or two, or replaced by another set of about its size.
    distances = np.array([len(each ^ current) for each in sets])
    amended = (1 / count) ** distances * (distances > 0)
    share = min(max(len(current), 1) / count, 0.45)
    replaced = share**sizes * (1 - share) ** (count - sizes)
    return list(sets), amended / max(amended.sum(), 1e-9) + replaced / replaced.sum()
