from driftlab import runtime
from driftlab.eventlog.metrics.aggregate import Aggregator
from driftlab.eventlog.metrics.scorer import Scored
from driftlab.eventlog.serve.metrics import ServeScorer
from driftlab.eventlog.serve.records import ServeJudgement
from tests.support.serve import loans


def task(scenario, window, score, phase="test", position=0, hidden=True, **more):
    truth = {"window": window, "phase": phase, "position": position, "hidden": hidden, **more}
    judgement = ServeJudgement(faults={}, score=score, did="", intended="", **truth)
    return Scored(f"{window}/{phase}/{position}", False, scenario, {"domain": "d"}, judgement)


TASKS = [
    task("a", "w0", 0, "serve", 11),
    task("a", "w0", 1, "serve", 12),
    task("a", "w0", 0, "serve", 23, hidden=False),
    task("a", "w0", 1, components=("cap",)),
    task("a", "w0", 1, hidden=False),
    task("a", "w1", 0, changed=True, stale=True, components=("cap", "ban")),
    task("a", "w1", 0, changed=True),
    task("a", "w1", 0),
    task("b", "w0", 0.75),
]


def figures(*group):
    tally = Aggregator(ServeScorer())
    for scored in TASKS:
        tally.add(0, scored)
    return {metric: series.jackknife()[0] for metric, series in tally.series[group].items()}


def test_a_scenarios_figures_are_shares_of_its_test_tasks():
    assert figures("scenarios", "a") == {
        "hidden": 1 / 4,
        "fully_specified": 1,
        "stale": 1 / 2,
        "overall": 2 / 5,
    }


def test_a_suites_figure_is_the_plain_mean_over_the_scenarios_that_have_it():
    means = {"hidden": (0.25 + 0.75) / 2, "fully_specified": 1, "stale": 0.5, "overall": (0.4 + 0.75) / 2}
    assert figures() == figures("domains", "d") == means


def test_by_window_and_component():
    assert figures("windows", "w0")["hidden"] == (1 + 0.75) / 2
    assert figures("scenarios", "a", "windows", "w1") == {"hidden": 0, "stale": 0.5, "overall": 0}
    assert figures("components", "cap") == {"hidden": 0.5, "stale": 1, "overall": 0.5}


def test_the_serving_curve_has_a_point_for_every_twelve_tasks():
    assert figures("serving", "w0/0") == {"hidden": 0, "overall": 0}
    assert figures("scenarios", "a", "serving", "w0/12") == {
        "hidden": 1,
        "fully_specified": 0,
        "overall": 0.5,
    }


def test_coverage_counts_test_tasks_and_intervals_count_repeats(tmp_path):
    (score,) = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent="random", repeats=5)
    overall = score.metrics["overall"]
    assert (score.coverage.unit, score.coverage.planned, overall.n) == ("tasks", 40, 5)
    assert overall.low < overall.value < overall.high
    assert list(score.by["serving"]) == ["early/0", "late/0"]
