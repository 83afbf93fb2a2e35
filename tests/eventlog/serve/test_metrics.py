from driftlab import runtime
from driftlab.eventlog.metrics.aggregate import Aggregator
from driftlab.eventlog.metrics.scorer import Scored
from driftlab.eventlog.serve.metrics import ServeScorer
from driftlab.eventlog.serve.records import ServeJudgement
from tests.support.serve import loans


def task(scenario, window, score, phase="test", position=0, hidden=True, **more):
    truth = {"window": window, "phase": phase, "position": position, "hidden": hidden, **more}
    judgement = ServeJudgement(faults={}, score=score, did="", intended="", **truth)
    labels = {"domain": "d", "level": "1" if scenario == "a" else "2"}
    return Scored(f"{window}/{phase}/{position}", False, scenario, labels, judgement)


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
    found = {metric: series.by_unit() for metric, series in tally.series()[group].items()}
    return {metric: by_unit[0] for metric, by_unit in found.items() if by_unit}


def test_a_scenarios_figures_are_shares_of_its_test_tasks():
    assert figures("scenarios", "a") == {
        "informedness": 1 / 4 + 1 - 1,
        "hidden": 1 / 4,
        "fully_specified": 1,
        "adaptation": 0,
        "stale": 1 / 2,
        "overall": 2 / 5,
    }


def test_a_suites_figure_is_the_plain_mean_over_the_scenarios_that_have_it():
    means = {
        "hidden": (0.25 + 0.75) / 2,
        "fully_specified": 1,
        "adaptation": 0,
        "stale": 0.5,
        "overall": (0.4 + 0.75) / 2,
    }
    assert figures() == figures("domains", "d") == means | {"informedness": 0.25}  # only `a` has both classes


def test_by_level():
    assert (figures("levels", "1")["hidden"], figures("levels", "2")["hidden"]) == (0.25, 0.75)


def test_by_window_and_component():
    assert figures("windows", "w0")["hidden"] == (1 + 0.75) / 2
    assert figures("scenarios", "a", "windows", "w1") == {
        "hidden": 0,
        "adaptation": 0,
        "stale": 0.5,
        "overall": 0,
    }
    assert figures("components", "cap") == {"hidden": 0.5, "adaptation": 0, "stale": 1, "overall": 0.5}


def test_adaptation_is_the_score_on_changed_tests_and_never_ranks_runs():
    tally = Aggregator(ServeScorer())
    for scored in (task("a", "w1", 1), task("a", "w1", 0.5, changed=True), task("a", "w1", 0, changed=True)):
        tally.add(0, scored)
    assert tally.series()[()]["adaptation"].by_unit() == {0: 0.25}
    assert ServeScorer().leading({"hidden", "adaptation"})[:2] == ("hidden", "adaptation")


def test_the_serving_curve_has_a_point_for_every_twelve_tasks():
    assert figures("serving", "w0/0") == {"hidden": 0, "overall": 0}
    assert figures("scenarios", "a", "serving", "w0/12") == {
        "informedness": 0,
        "hidden": 1,
        "fully_specified": 0,
        "overall": 0.5,
    }


def test_repeats_of_one_stream_are_one_unit_and_the_scores_say_so(tmp_path):
    (score,) = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent="random", repeats=5)
    assert (score.metrics["overall"].n, score.metrics["overall"].low) == (1, None)
    assert any("--episodes" in note for note in score.notes)


def test_coverage_counts_test_tasks_and_intervals_count_streams(tmp_path):
    (score,) = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent="random", episodes=5)
    overall = score.metrics["overall"]
    assert (score.coverage.unit, score.coverage.planned, overall.n) == ("tasks", 40, 5)
    assert overall.low < overall.value < overall.high
    assert list(score.by["serving"]) == ["early/0", "late/0"]


def test_informedness_leads_and_following_the_documents_is_the_floor(tmp_path):
    oracle, docs = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent=["oracle", "docs"])
    assert next(iter(oracle.metrics)) == "informedness"
    assert (oracle.metrics["informedness"].value, docs.metrics["informedness"].value) == (1, 0)
    assert oracle.floors == {name: docs.metrics[name].value for name in docs.metrics if name != "stale"}
