"""Intervals that hold however often they were looked at, and the order of episodes that they need.

This is a confidence sequence by betting (Waudby-Smith and Ramdas, "Estimating means of bounded random
variables by betting"). For each candidate mean, a gambler starts with 1, and before each episode stakes on
its score lying above or below that mean. If the candidate is true, the game is fair, and by Ville's
inequality the gambler ever reaches 20 with a probability of at most 5%. So the interval holds the candidates
whose gamblers have less. Nothing is assumed of the scores but their limits, which bound the stakes.

A stake is Kelly's for the scores so far. It also picks its side by them, which costs one episode, where a
gambler for each side would need twice the capital.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..encoding import digest, encode
from .intervals import MIN_UNITS, Estimate, rounded
from .scorer import Limits, Stratum

_BOLDEST = 0.9
"""The share of the capital that one score on a limit may lose."""
_PRIOR_SQUARES = 1 / 8
"""Added to the squared gaps so far, in units of the squared range, so that the first stakes are modest."""
_CANDIDATES, _REFINEMENTS = 32, 3


def anytime(value: float, scores: Sequence[float], limits: Limits, confidence: float) -> Estimate:
    """The interval for the mean of `scores`, which are in the order of play. It also holds `value`.

    Without limits there is none: the next score could outweigh all before it.
    """
    if len(scores) < MIN_UNITS or not math.isfinite(limits[1] - limits[0]):
        return rounded(value, n=len(scores))
    lowest, highest = min(limits[0], *scores), max(limits[1], *scores)
    low = _lower_end(scores, (lowest, highest), confidence)
    high = -_lower_end([-each for each in scores], (-highest, -lowest), confidence)
    return rounded(value, min(value, low), max(value, high), n=len(scores))


def _lower_end(scores: Sequence[float], limits: Limits, confidence: float) -> float:
    import numpy as np  # slow to import, and most logs never need it

    lowest, highest = limits
    span, column = highest - lowest, np.array(scores)[:, None]
    start, stop = lowest, float(column.mean())
    for _ in range(_REFINEMENTS):
        means = np.linspace(start, stop, _CANDIDATES + 1)
        gaps = column - means
        sums, squares = (np.cumsum(each, axis=0) - each for each in (gaps, gaps**2))
        up, down = (_BOLDEST / np.maximum(room, 1e-9 * span) for room in (means - lowest, highest - means))
        stakes = np.clip(sums / (squares + _PRIOR_SQUARES * span**2), -down, up)
        is_refuted = np.log1p(stakes * gaps).sum(axis=0) >= -math.log(1 - confidence)
        is_refuted[-1] = False
        first = int(is_refuted.argmin())
        start, stop = float(means[max(0, first - 1)]), float(means[first])
    return start


def fair_turns(strata: Mapping[str, Stratum]) -> dict[str, float]:
    """When each episode is due, from 0 to 1, so that those up to any turn stand for all.

    The levels of each factor take turns in proportion to their sizes. Hashes of the episodes settle the rest,
    so that the order is random, and yet the same for every run of them.
    """
    levels: dict[str, dict[str, Stratum]] = defaultdict(dict)
    for episode, stratum in strata.items():
        levels[stratum[0] if stratum else episode][episode] = stratum[1:]
    due = {}
    for members in levels.values():
        chance = int(digest(encode(sorted(members)))[:13], 16) / 16**13
        turns = fair_turns(members) if any(strata.values()) else dict.fromkeys(members, 0.0)
        for rank, episode in enumerate(sorted(members, key=turns.__getitem__)):
            due[episode] = (rank + chance) / len(members)
    return due
