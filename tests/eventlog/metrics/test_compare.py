import pytest

from driftlab import runtime
from driftlab.eventlog import compare
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import pumps
from tests.support.serve import copycat, loans
from tests.support.server import ModelServer


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    runtime.run(pumps(folder), folder / "log.db", agent="random", episodes=6)
    runtime.fork(folder / "log.db", at="b3", name="helped", agent="oracle")
    return folder / "log.db"


def test_it_pairs_episodes_and_finds_where_they_part(log):
    found = compare(log, "random", "helped")
    accuracy = found.metrics["exact_accuracy"]
    assert (found.paired, accuracy.verdict, found.metrics["accuracy_before_change"].verdict) == (
        6,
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
    assert "3 tasks of random are left out" in found["notes"][0]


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
