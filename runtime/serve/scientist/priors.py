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

_LEAST_NOISE = 0.0003

_ROUNDNESS = {100: 12.0, 50: 6.0, 10: 3.0, 5: 1.0}
"""What a number weighs, by what its first three digits are a multiple of."""
_FAR, _NEAR = 0.4, 0.1
"""How far a limit tends to move when it is set anew, and when it is adjusted, as logarithms of ratios."""
_MAX_SETS = 600


class Alternatives(NamedTuple):
    """Values that a setting may take, with their probabilities. Numbers are in ascending order."""

    values: Any
    prior: np.ndarray


def surprise(unexplained: int, trials: int) -> float:
    """The cost of one unexplained score, in nats, where there have been so many among so many trials."""
    # A few are the search's own failures. Taking those for noise would make it fail more.
    noisy = max(unexplained - 1 - 0.012 * trials, 0) * 1.5
    rate = min(_LEAST_NOISE + noisy / (trials + 40), 0.2)
    return math.log((1 - rate) / rate)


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
        values, weights = _numbers(setting, edits[0].value, [current, *earlier], evidence)
        set_anew = weights * _nearness(values, edits[0].value, _FAR)
        adjusted = weights * _nearness(values, current, _NEAR)
        weights = 0.65 * set_anew / set_anew.sum() + 0.35 * adjusted / adjusted.sum()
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
    weights = weights * _nearness(values, documented, _FAR) * np.where(values % quarter == 0, 3, 1)
    return Alternatives(values, weights / weights.sum())


def _nearness(values: np.ndarray, centre: float, spread: float) -> np.ndarray:
    if not centre:
        return np.ones(len(values))
    ratios = np.log(np.maximum(np.abs(values / centre), 0.01))
    return (1 + (ratios / spread) ** 2) ** -1.5


def _numbers(
    setting: PolicySetting, scale: float, more: Sequence[float], evidence: CallEvidence
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers on a scale, with weights that favour round ones. They lie thickest near the first of `more`."""
    seen = evidence.column(setting.column) if setting.column else np.zeros(0)
    seen = seen[~np.isnan(seen)]
    size = abs(scale) or float(np.abs(seen).max(initial=0)) / 5 or 1.0
    grid, weights = _round_numbers(float(f"{size:.1g}"), setting.is_whole)
    if scale < 0 or seen.min(initial=0) < 0:
        grid, weights = np.append(grid, -grid), np.append(weights, weights)
    # Any number may be a limit, so each gap between the values that were seen near it needs a candidate.
    nearest = np.unique(seen[np.argsort(np.abs(seen - more[0]), kind="stable")[:40]])
    odd = np.append((nearest[1:] + nearest[:-1]) / 2, more).round(6)
    values, positions = np.unique(np.append(grid, odd), return_inverse=True)
    roundness = np.bincount(positions[: len(grid)], weights, minlength=len(values))
    widths = np.gradient(values) if len(values) > 1 else np.ones(1)
    return values, roundness + widths / np.maximum(np.abs(values), size / 10)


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
