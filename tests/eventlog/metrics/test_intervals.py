import math
import random

import pytest

from driftlab.eventlog.metrics.intervals import Estimate, Series, difference, estimate
from driftlab.eventlog.metrics.scorer import MetricTerm

FREE = (-math.inf, math.inf)


def series(values, parts=None):
    built = Series()
    for unit, value in enumerate(values):
        built.add(unit, MetricTerm("m", value, part=parts[unit] if parts else ""))
    return built


def test_for_a_mean_it_is_students_interval():
    margin = 2.776 * math.sqrt(2.5 / 5)
    found = estimate(series([1, 2, 3, 4, 5]), "aaaaa", FREE)
    assert (found.value, found.low, found.high, found.n) == pytest.approx(
        (3, 3 - margin, 3 + margin, 5), abs=2e-3
    )


def test_under_five_units_there_is_no_interval():
    assert estimate(series([1, 2, 3, 4]), "aaaa", FREE) == Estimate(2.5, None, None, 4)
    assert estimate(series([]), "", FREE) == Estimate(None, None, None, 0)


def test_differences_between_scenarios_do_not_widen_it():
    assert estimate(series([0, 0, 0, 1, 1, 1]), "aaabbb", FREE) == Estimate(0.5, 0.5, 0.5, 6)


def test_it_stays_within_what_the_metric_can_be():
    assert estimate(series([1, 1, 1, 1, 0]), "aaaaa", (0, 1)).high == 1


def test_a_mean_over_scenarios_weighs_them_alike_and_needs_two_units_of_each():
    assert estimate(series([1, 1, 1, 1, 0], "aaaab"), "aaaab", FREE) == Estimate(0.5, None, None, 5)


@pytest.mark.parametrize(
    ("scenarios", "each", "weighed_alike"),
    [(1, 5, False), (1, 16, False), (4, 4, False), (16, 2, False), (9, 5, True)],
)
def test_paired_intervals_cover_the_true_difference_about_95_times_in_100(scenarios, each, weighed_alike):
    rng, strata = random.Random(each), [s for s in range(scenarios) for _ in range(each)]
    covered, parts = 0, strata if weighed_alike else None
    for _ in range(1000):
        ease = [rng.uniform(0.2, 0.6) + 0.01 * s for s in strata]
        a, b = ([sum(rng.random() < p + lead for _ in range(8)) / 8 for p in ease] for lead in (0, 0.1))
        found = difference(series(a, parts), series(b, parts), strata)
        covered += found.low <= 0.1 <= found.high
    assert 930 <= covered <= 985  # with two units a scenario, it errs on the wide side
