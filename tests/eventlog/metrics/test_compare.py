import pytest

from driftlab import runtime
from driftlab.eventlog import compare
from driftlab.eventlog.clarify.records import ClarifyJudgement
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import pumps
from tests.support.logs import add_run
from tests.support.serve import copycat, loans
from tests.support.server import ModelServer


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    runtime.run(pumps(folder), folder / "log.db", agent="random", episodes=16)
    runtime.fork(folder / "log.db", at="b3", name="helped", agent="oracle")
    return folder / "log.db"


def test_it_pairs_episodes_and_finds_where_they_part(log):
    found = compare(log, "random", "helped")
    accuracy = found.metrics["exact_accuracy"]
    assert (found.paired, accuracy.verdict, found.metrics["accuracy_before_change"].verdict) == (
        16,
        "b",
        "unclear",
    )
    assert accuracy.difference.value == pytest.approx(accuracy.b - accuracy.a)
    gaps = [episode.b - episode.a for episode in found.episodes]
    assert gaps == sorted(gaps, reverse=True)
    assert (found.parting.episode, found.parting.place) == ("pumps-0000", "b3/act/1")
    assert "helped is higher" in driftlab("compare", log, "random", "helped").stdout


def test_across_logs_it_takes_the_common_episodes_and_gives_no_verdict_without_an_interval(log, tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "other.db", agent="oracle", episodes=3)
    found = driftlab_json("compare", log, "random", f"{tmp_path / 'other.db'}:oracle")
    assert (found["paired"], found["metrics"]["exact_accuracy"]["verdict"]) == (3, None)
    assert "13 tasks of random are left out" in found["notes"][0]


def test_a_metric_that_one_run_has_no_value_for_is_listed_but_widens_no_interval(tmp_path):
    log = tmp_path / "log.db"
    answered = {"correct": True, "expected": "x", "answer": "x", "confidence": 50}
    for name, responses in (("silent", ()), ("asking", ("yes",))):
        judgement = ClarifyJudgement(**answered, rounds=2, searches=0, responses=responses, faults={})
        add_run(log, name, "clarify", [judgement] * 5)
    found = compare(log, "silent", "asking", detect=0.1)
    share = found.metrics["yes_share"]
    assert (share.a, share.b, share.difference.value, share.verdict) == (None, 1, None, None)
    assert found.confidence == pytest.approx(1 - 0.05 / 6)  # all but the three shares
    assert "all 6 hold together" in driftlab("compare", log, "silent", "asking").stderr


def test_it_refuses_to_pair_different_episodes(log, tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "other.db", agent="oracle", episodes=6, seed=1)
    assert (
        "different episodes"
        in driftlab("compare", log, "random", f"{tmp_path / 'other.db'}:oracle", status=2).stderr
    )


def test_against_a_run_without_memory_it_gives_the_gain(tmp_path):
    with ModelServer(copycat) as server:
        for method in ("history", "blind"):
            runtime.run(
                loans(tmp_path),
                tmp_path / "log.db",
                model=server.profile(tmp_path),
                method=method,
                name=method,
                episodes=4,
            )
    found = compare(tmp_path / "log.db", "history", "blind")
    assert found.memory_gain.value == pytest.approx(-found.metrics["hidden"].difference.value)
    assert found.memory_gain.value > 0


def test_the_intervals_of_a_comparison_hold_together(tmp_path):
    runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent=["docs", "oracle"], episodes=6)
    found = compare(tmp_path / "log.db", "docs", "oracle")
    assert found.confidence == pytest.approx(1 - 0.05 / len(found.metrics))
    name, lead = next(iter(found.metrics.items()))
    assert (name, lead.difference.value) == ("informedness", 1)
    assert lead.difference.low < 1 < lead.difference.high
    assert (found.metrics["hidden"].verdict, found.metrics["fully_specified"].verdict) == ("b", "unclear")
