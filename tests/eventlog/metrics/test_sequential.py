"""Intervals that are read after every round, in simulation."""

from collections import Counter

import numpy as np
import pytest

from driftlab.eventlog.metrics.intervals import LEAD_CONFIDENCE, Estimate
from driftlab.eventlog.metrics.scorer import COUNT
from driftlab.eventlog.metrics.sequential import anytime, fair_turns
from driftlab.eventlog.metrics.stopping import rounds

EPISODES = 256
EQUAL = {
    "normal": lambda rng: rng.normal(0, 0.15, EPISODES),
    "yes or no": lambda rng: rng.integers(2, size=EPISODES) - rng.integers(2, size=EPISODES),
    "skewed": lambda rng: np.where(rng.random(EPISODES) < 0.05, 0.57, -0.03) + rng.normal(0, 0.03, EPISODES),
    "rarely at the limit": lambda rng: np.where(rng.random(EPISODES) < 0.1, -1, 1 / 9),
}


def episodes_to_a_verdict(differences):
    for round in rounds(len(differences)):
        seen = differences[: round.stop]
        found = anytime(seen.mean(), seen.tolist(), (-1, 1), LEAD_CONFIDENCE)
        if not found.low <= 0 <= found.high:
            return round.stop
    return None


@pytest.mark.parametrize("kind", EQUAL)
def test_equal_agents_seldom_get_a_verdict(kind):
    rng = np.random.default_rng(0)
    assert sum(bool(episodes_to_a_verdict(EQUAL[kind](rng))) for _ in range(100)) <= 5


def test_a_gap_of_015_usually_takes_at_most_40_episodes():
    rng = np.random.default_rng(0)
    assert sum(episodes_to_a_verdict(rng.normal(0.15, 0.15, EPISODES)) <= 40 for _ in range(100)) >= 85


def test_an_agent_that_sometimes_collapses_is_covered_at_every_look():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        scores = 0.9 * (rng.random(100) > 0.1)
        seen = (scores[: round.stop] for round in rounds(100))
        looks = (anytime(each.mean(), each.tolist(), (0, 1), 0.95) for each in seen)
        covered += all(found.low <= 0.81 <= found.high for found in looks)
    assert covered >= 95


def test_there_is_no_interval_for_a_count_or_for_four_episodes():
    assert anytime(3, [3] * 50, COUNT, 0.95) == Estimate(3, n=50)
    assert anytime(1, [1] * 4, (0, 1), 0.95) == Estimate(1, n=4)


def test_the_order_balances_families_first_and_then_scenarios():
    strata = {f"{f}{s}{n}": (f, s) for f in "abcd" for s in "stuvwxyz" for n in range(4)}
    turns = fair_turns(strata)
    order = [strata[episode] for episode in sorted(turns, key=turns.get)]
    assert Counter(family for family, _ in order[:8]) == dict.fromkeys("abcd", 2)
    assert len(set(order[:32])) == 32
    assert fair_turns(dict(reversed(strata.items()))) == turns
