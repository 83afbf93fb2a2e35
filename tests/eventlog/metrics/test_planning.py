"""pass^k, and how many episodes a difference needs."""

import random
from itertools import combinations
from statistics import fmean

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, events
from driftlab.eventlog.metrics.intervals import difference, units_needed
from driftlab.eventlog.metrics.scorer import MetricTerm
from driftlab.eventlog.metrics.series import Series
from tests.support.explore import pumps


def test_pass_k_is_the_share_of_cases_right_in_every_one_of_k_repeats(tmp_path):
    (result,) = runtime.run(pumps(tmp_path), tmp_path / "a.db", agent="random", episodes=1, repeats=4)
    with Log(tmp_path / "a.db") as log:
        repeats = [
            [case.chosen == case.best for batch in event.data.judgement.batches for case in batch.cases]
            for event in log.events("random", events.Judged)
        ]
    assert result.metrics["pass^2"].value > 0
    for k in (2, 3, 4):
        counted = fmean(all(case) for some in combinations(repeats, k) for case in zip(*some, strict=True))
        assert result.metrics[f"pass^{k}"].value == pytest.approx(counted)


@pytest.mark.parametrize(
    "sample",
    [lambda rng, mean: rng.gauss(mean, 0.2), lambda rng, mean: float(rng.random() < mean)],
    ids=["graded", "yes or no"],
)
def test_the_episodes_needed_give_a_verdict_four_times_in_five(sample):
    rng, gap = random.Random(0), 0.2

    def runs(episodes):
        first, second = Series(), Series()
        for unit in range(episodes):
            first.add(unit, MetricTerm("m", sample(rng, 0.4)))
            second.add(unit, MetricTerm("m", sample(rng, 0.4 + gap)))
        return first, second, [("s",)] * episodes, (0.0, 1.0)

    needed = units_needed(*runs(2000), gap, 0.95)
    assert 0.73 < fmean(difference(*runs(needed)).low > 0 for _ in range(300)) < 0.88
    assert units_needed(*runs(4), gap, 0.95) is None
