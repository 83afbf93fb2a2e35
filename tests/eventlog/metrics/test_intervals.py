import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.eventlog.metrics import intervals
from driftlab.eventlog.metrics.intervals import Estimate, joint_confidence
from driftlab.eventlog.metrics.scorer import MetricTerm
from driftlab.eventlog.metrics.series import Series

FREE = (-math.inf, math.inf)
SHARE = (0, 1)
SIGNED = (-1, 1)


def series(values, parts=None):
    built = Series()
    for unit, value in enumerate(values):
        built.add(unit, MetricTerm("m", value, part=parts[unit] if parts else ""))
    return built


def estimate(terms, scenarios, *how):
    return intervals.estimate(terms, [(name,) for name in scenarios], *how)


def difference(first, second, scenarios, *how, **named):
    return intervals.difference(first, second, [(name,) for name in scenarios], *how, **named)


def test_without_limits_it_is_students_interval():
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


def test_five_right_of_five_is_agresti_and_coulls_interval():
    share = 7 / 9
    found = estimate(series([1] * 5), "aaaaa", SHARE)
    assert (found.low, found.high) == pytest.approx(
        (share - 1.96 * math.sqrt(share * (1 - share) / 9), 1), abs=1e-4
    )


@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_equal_values_of_a_bounded_metric_leave_doubt(value):
    equal = series([value] * 6)
    for found in (estimate(equal, "aaabbb", SHARE), difference(equal, equal, "aaabbb", SHARE)):
        assert found.low <= found.value <= found.high
        assert found.high - found.low > 0.3


def test_on_many_graded_scores_it_nears_students_interval():
    graded = series([0.3, 0.4, 0.6, 0.7] * 100)
    assert estimate(graded, "a" * 400, SHARE).low == pytest.approx(
        estimate(graded, "a" * 400, FREE).low, abs=1e-3
    )


@pytest.mark.parametrize(("each", "error"), [(2, 0.0), (1, 0.1 / math.sqrt(12))])
def test_it_takes_the_finest_strata_that_have_two_units_each(each, error):
    cells = [(family, scenario) for family in range(4) for scenario in range(4) for _ in range(each)]
    scores = series([family + 0.2 * (scenario % 2) for family, scenario in cells])
    found = intervals.estimate(scores, cells, FREE)
    assert found.high - found.value == pytest.approx(2.447 * error, abs=1e-4)


@st.composite
def one_score_rises(draw, rise):
    """The ends of an interval, of a run or of its lead over another, before and after one score rises."""
    limits, units = draw(st.sampled_from([SHARE, SIGNED])), draw(st.integers(5, 24))
    score = st.sampled_from([*limits, draw(st.floats(*limits))]) | st.floats(*limits)
    scores, others = (draw(st.lists(score, min_size=units, max_size=units)) for _ in range(2))
    count, confidence = draw(st.integers(1, 4)), draw(st.sampled_from([0.95, 0.999]))
    how = ([unit % count for unit in range(units)], limits, confidence)
    better, unit = list(scores), draw(st.integers(0, units - 1))
    better[unit] = min(1, better[unit] + draw(rise))
    if draw(st.booleans()):
        found = [difference(series(others), series(each), *how) for each in (scores, better)]
    else:
        found = [estimate(series(each), *how) for each in (scores, better)]
    return [(each.low, each.high) for each in found]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(one_score_rises(st.floats(0, 2)))
def test_a_better_score_lowers_neither_end(ends):
    for before, after in zip(*ends, strict=True):
        assert after >= before - 1e-9


@settings(max_examples=300, derandomize=True, deadline=None)
@given(one_score_rises(st.floats(0, 1e-4)))
def test_a_slightly_better_score_moves_the_ends_slightly(ends):
    before, after = ends
    assert after == pytest.approx(before, abs=2e-4)


def test_an_outstanding_score_does_not_pull_the_lower_end_down():
    usual, lucky = (estimate(series([0.5] * 5 + [last]), "aabbcc", SHARE, 0.999) for last in (0.5, 1))
    assert lucky.low >= usual.low


def collapse_coverage(rng, level, units, limits, trials):
    """An agent scores about `level`, and 0 in a tenth of its episodes."""
    scores = rng.normal(level, 0.02, (trials, units)).clip(max=1) * (rng.random((trials, units)) > 0.1)
    found = [estimate(series(each), "a" * units, limits) for each in scores.tolist()]
    return sum(each.low <= 0.9 * level <= each.high for each in found) / trials


@pytest.mark.parametrize("limits", [SHARE, SIGNED])
@pytest.mark.parametrize("level", [0.5, 0.95])
@pytest.mark.parametrize("units", [5, 12, 30])
def test_they_cover_an_agent_that_sometimes_collapses(limits, level, units):
    assert collapse_coverage(np.random.default_rng(0), level, units, limits, 400) >= 0.93


def test_a_higher_confidence_takes_students_quantile_for_it():
    found = difference(series([0] * 6), series([1, 2, 3, 4, 5, 6]), "a" * 6, confidence=0.998)
    assert found.high - 3.5 == pytest.approx(5.893 * math.sqrt(3.5 / 6), abs=1e-3)


def exact_coverage(units):
    """For each rate from 0.01 to 0.99, the binomial probability of the outcomes whose interval holds it."""
    found = [estimate(series([1] * k + [0] * (units - k)), "a" * units, SHARE) for k in range(units + 1)]
    return [
        sum(
            math.comb(units, k) * p**k * (1 - p) ** (units - k)
            for k, e in enumerate(found)
            if e.low <= p <= e.high
        )
        for p in (percent / 100 for percent in range(1, 100))
    ]


@pytest.mark.parametrize("units", [10, 11, 14, 20, 33, 55, 100, 200])
def test_yes_or_no_intervals_cover_at_every_rate(units):
    assert min(exact_coverage(units)) >= 0.93


def simulated_coverage(rng, rates, each, tasks, correlation, trials):
    """Scenarios with these rates, of `each` units, whose yes/no `tasks` correlate within a unit."""
    strata = [scenario for scenario in range(len(rates)) for _ in range(each)]
    strength, covered = 1 / correlation - 1, 0
    for _ in range(trials):
        means = np.repeat(rates, each)
        right = rng.binomial(tasks, rng.beta(means * strength, (1 - means) * strength))
        found = estimate(series((right / tasks).tolist()), strata, SHARE)
        covered += found.low <= means.mean() <= found.high
    return covered / trials


@pytest.mark.parametrize("rates", [[0.01, 0.01], [0.05, 0.95], [0.3, 0.5], [0.9, 0.99]])
@pytest.mark.parametrize(("tasks", "correlation"), [(1, 0.5), (3, 0.5), (50, 0.1)])
def test_they_cover_when_stratified_and_clustered(rates, tasks, correlation):
    assert simulated_coverage(np.random.default_rng(0), rates, 5, tasks, correlation, 600) >= 0.92


def false_verdicts(rng, units, metrics, tasks, trials):
    """How often two runs of one agent differ in any of several independent metrics."""
    differing = 0
    for _ in range(trials):
        ease = rng.uniform(0.2, 0.8, (metrics, 1, units))
        pairs = (rng.binomial(tasks, ease, (metrics, 2, units)) / tasks).tolist()
        found = [
            difference(series(a), series(b), "a" * units, SHARE, joint_confidence(metrics)) for a, b in pairs
        ]
        differing += any(each.low > 0 or each.high < 0 for each in found)
    return differing / trials


@pytest.mark.parametrize("tasks", [1, 96])
def test_two_runs_of_one_agent_seldom_get_any_verdict(tasks):
    assert false_verdicts(np.random.default_rng(0), 8, 14, tasks, 400) <= 0.07


def test_it_stays_within_what_the_metric_can_be():
    assert estimate(series([1, 1, 1, 1, 0]), "aaaaa", (0, 1)).high == 1


def test_a_mean_over_scenarios_weighs_them_alike_and_needs_two_units_of_each():
    assert estimate(series([1, 1, 1, 1, 0], "aaaab"), "aaaab", FREE) == Estimate(0.5, None, None, 5)


@pytest.mark.parametrize(
    ("scenarios", "each", "weighed_alike"),
    [(1, 5, False), (1, 16, False), (4, 4, False), (16, 2, False), (9, 5, True)],
)
def test_paired_intervals_cover_the_true_difference_at_least_95_times_in_100(scenarios, each, weighed_alike):
    rng, strata = random.Random(each), [s for s in range(scenarios) for _ in range(each)]
    covered, parts = 0, strata if weighed_alike else None
    for _ in range(1000):
        ease = [rng.uniform(0.2, 0.6) + 0.01 * s for s in strata]
        a, b = ([sum(rng.random() < p + lead for _ in range(8)) / 8 for p in ease] for lead in (0, 0.1))
        found = difference(series(a, parts), series(b, parts), strata, SHARE)
        covered += found.low <= 0.1 <= found.high
    assert covered >= 950
