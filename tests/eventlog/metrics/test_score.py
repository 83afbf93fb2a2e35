import pytest

from driftlab import runtime
from driftlab.eventlog import Price, events, score
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import play, pumps
from tests.support.server import Answer, ModelServer, Usage


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Five episodes of ten calls each, by a model with a price and by one without."""
    folder = tmp_path_factory.mktemp("score")
    with ModelServer(
        lambda seen: Answer(calls=(play(seen),), usage=Usage(100, 10, cached_input=50))
    ) as server:
        priced = server.profile(
            folder, "priced", check_prompt_tokens=False, price={"input": 2, "cached_input": 1, "output": 5}
        )
        runtime.run(
            pumps(folder),
            folder / "log.db",
            model=[priced, server.profile(folder, "free", check_prompt_tokens=False)],
            episodes=5,
        )
    return folder / "log.db"


def test_the_json_has_the_documented_form(log):
    printed = driftlab_json("score", log, "--run", "priced")
    (run,) = printed["runs"]
    assert (printed["schema"], run["name"], run["protocol"], run["status"]) == (
        1,
        "priced",
        "explore",
        "finished",
    )
    assert run["coverage"] == {"unit": "episodes", "planned": 5, "scored": 5, "errored": 0, "pending": 0}
    usage = {"calls": 50, "failed_attempts": 0, "searches": 0, "cost": 50 * 300 / 1e6}
    usage |= {
        "input_tokens": 5000,
        "cached_input_tokens": 2500,
        "cache_write_tokens": 0,
        "output_tokens": 500,
        "cached_share": 1 / 3,
        "known_cost": usage["cost"],
        "calls_without_cost": 0,
    }
    assert run["usage"] == usage | {"by_role": {"agent": usage}}
    accuracy = run["metrics"]["exact_accuracy"]
    assert accuracy["low"] < accuracy["value"] < accuracy["high"]
    assert accuracy["n"] == 5
    assert run["branches"]["flip_50"]["metrics"] == run["scenarios"]["pumps"]["metrics"] == run["metrics"]


def test_an_unknown_cost_is_null_until_a_price_table_gives_it(log, tmp_path):
    assert score(log, "free")[0].usage.cost is None
    assert score(log, "free", prices={"free": Price(1, 0)})[0].usage.cost == 50 * 150 / 1e6
    (tmp_path / "prices.yaml").write_text("priced: {input: 0, output: 1000}\n")
    runs = driftlab_json("score", log, "--prices", tmp_path / "prices.yaml")["runs"]
    assert [run["usage"]["cost"] for run in runs] == [0.5, None]


def test_a_users_metric_is_a_function_of_typed_events(log, tmp_path):
    def turns(episode):
        return sum(isinstance(event.data, events.Acted) for event in episode)

    found = score(log, "free", metrics={"turns": turns})[0].metrics["turns"]
    assert (found.value, found.n) == (10, 5)
    (tmp_path / "mine.py").write_text("def broken(events):\n    return events[0].nothing\n")
    assert (
        "line 2, in broken"
        in driftlab("score", log, "--metric", f"{tmp_path}/mine.py:broken", status=2).stderr
    )


def test_an_unknown_run_lists_those_that_there_are(log):
    assert "Its runs: priced, free" in driftlab("score", log, "--run", "other", status=2).stderr


def test_the_table_is_the_same_whether_or_not_the_other_breakdowns_are_worked_out(tmp_path):
    log = tmp_path / "log.db"
    runtime.run(pumps(tmp_path), log, agent="random", episodes=5, branch=["flip_50", "static_iid"])
    table = driftlab("score", log).stdout
    assert "by branches" in table
    assert table == driftlab("score", log, "--by", "branches").stdout
    assert "no breakdown by moons" in driftlab("score", log, "--by", "moons", status=1).stderr
