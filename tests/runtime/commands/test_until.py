import math

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log, compare, events, merge, score
from driftlab.tools.export import table
from tests.support import clarify
from tests.support.cli import driftlab
from tests.support.explore import play, pumps, results
from tests.support.serve import loans
from tests.support.server import ModelServer
from tests.support.specs import write_spec
from tests.support.viewer import read, viewing

RIVALS = {"agent": ["oracle", "random"], "episodes": 48, "until": "verdict"}


def played(log, run):
    with Log(log) as reader:
        return {event.episode for event in reader.events(run, events.Briefed)}


@pytest.fixture
def decided(tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "log.db", **RIVALS)
    return tmp_path / "log.db"


def test_runs_stop_at_a_verdict_that_every_command_then_shows(decided):
    oracle, random = score(decided)
    assert (oracle.status, oracle.stop_cause, random.status) == ("finished", "until", "finished")
    assert oracle.stopped == "after 8 of 48 episodes, its calibrated_accuracy was the highest"
    assert played(decided, "oracle") == played(decided, "random")
    assert len(played(decided, "oracle")) == oracle.coverage.scored == 8

    lead = compare(decided, "random", "oracle").metrics["calibrated_accuracy"]
    assert lead.verdict == "b"
    assert f"was {lead.difference.low:.3f} to {lead.difference.high:.3f} lower than" in random.stopped
    own, cell = random.metrics["calibrated_accuracy"], table(decided)[1]
    assert (cell["low"], cell["high"], cell["finished"]) == (own.low, own.high, True)
    assert random.metrics["probes"].low is None
    assert "unfinished" not in driftlab("table", decided).output
    with viewing(decided) as url:
        assert oracle.stopped in read(url)
        assert "40 not started" in read(url)
        assert "calibrated accuracy" in read(f"{url}compare?a=random&b=oracle")
        assert "--until verdict" in read(f"{url}diagnostics")


def test_a_finished_one_is_left_alone_until_it_is_told_to_go_on(decided, tmp_path):
    before = score(decided)
    assert runtime.resume(decided) == runtime.run(pumps(tmp_path), decided, **RIVALS) == before
    assert runtime.run(pumps(tmp_path), decided, **RIVALS | {"until": None}) == before

    oracle, random = runtime.resume(decided, until=0.4)
    assert 8 < oracle.coverage.scored < random.coverage.scored < 48
    for each in (oracle, random):
        found = each.metrics["calibrated_accuracy"]
        assert found.high - found.low <= 0.4

    (whole,) = runtime.resume(decided, "random", until="end")
    (plain,) = runtime.run(pumps(tmp_path), tmp_path / "plain.db", agent="random", episodes=48)
    assert (results(whole), whole.stopped, whole.notes) == (results(plain), None, plain.notes)


def test_a_fork_or_a_new_branch_has_only_the_episodes_that_were_played(decided):
    fork = runtime.fork(decided, "random", at="b2", name="fork")
    parent = score(decided, "random")[0]
    assert (fork.status, fork.coverage.planned, fork.metrics) == ("finished", 8, parent.metrics)
    (more,) = runtime.resume(decided, "random", branch="flip_25")
    assert (more.stopped, more.by["branches"]["flip_25"].metrics["regret"].n) == (parent.stopped, 8)


def test_a_clear_loser_stops_first_and_equals_play_on(tmp_path):
    spec = write_spec(tmp_path, clarify.SPEC)
    options = RIVALS | {"agent": ["oracle", "scientist", "random"], "episodes": 30}
    oracle, scientist, random = runtime.run(spec, tmp_path / "log.db", **options)
    assert (oracle.coverage.scored, scientist.coverage.scored, random.coverage.scored) == (30, 30, 16)
    assert oracle.stopped == "after 30 of 30 episodes, it ran out of episodes with no verdict"
    assert compare(tmp_path / "log.db", "random", "oracle").metrics["accuracy"].verdict == "b"


def test_seeds_are_pooled_in_serve_too(tmp_path):
    options = {"agent": ["oracle", "docs"], "seed": [0, 1], "episodes": 12, "until": "verdict"}
    found = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", **options)
    assert all(each.stopped.startswith("after 8 of 24 episodes, its informedness") for each in found)
    assert [cell["n"] for cell in table(tmp_path / "log.db")] == [8, 8]


def test_an_added_rival_is_played_against_what_the_log_has(tmp_path):
    spec, log = pumps(tmp_path), tmp_path / "log.db"
    (whole,) = runtime.run(spec, log, agent="oracle", episodes=48)
    oracle, random = runtime.run(spec, log, **RIVALS)
    assert (oracle, random.coverage.scored) == (whole, 8)
    assert compare(log, "random", "oracle").metrics["calibrated_accuracy"].verdict == "b"


def test_neither_concurrency_nor_a_cap_changes_the_result(tmp_path):
    with ModelServer(play) as server:
        model = server.profile(tmp_path, price={"input": 1, "output": 1})
        options = {"model": model, "episodes": 48, "until": 0.7}
        (whole,) = runtime.run(pumps(tmp_path), tmp_path / "a.db", concurrency=1, **options)
        (paused,) = runtime.run(
            pumps(tmp_path), tmp_path / "b.db", max_cost=whole.usage.cost * 0.7, **options
        )
        (resumed,) = runtime.resume(tmp_path / "b.db", max_cost=math.inf)
    assert (paused.status, paused.stop_cause, whole.stop_cause) == ("incomplete", "budget", "until")
    assert (results(resumed), resumed.stopped) == (results(whole), whole.stopped)
    assert resumed.usage.calls == whole.usage.calls


def test_the_rule_waits_for_an_episode_that_errored(tmp_path):
    failures = ["it is down"]

    class Flaky(runtime.Agent):
        def act(self, turn):
            if failures:
                raise RuntimeError(failures.pop())
            return runtime.Action("request_next_batch")

    spec, log, options = pumps(tmp_path), tmp_path / "log.db", RIVALS | {"agent": ["oracle", Flaky]}
    for each in runtime.run(spec, log, concurrency=1, **options):
        assert (each.status, each.stopped) == ("incomplete", "--until waits for unfinished episodes of Flaky")
        assert len(played(log, each.name)) == 8
    found = compare(log, "oracle", "Flaky").metrics["calibrated_accuracy"]
    assert found.verdict in (None, "unclear") and found.difference.n < 8
    unbroken = runtime.run(spec, tmp_path / "unbroken.db", **options)
    assert list(map(results, runtime.resume(log, "Flaky"))) == list(map(results, unbroken))


def test_runs_that_a_merge_has_renamed_resume_under_their_own_rule(tmp_path):
    class Flaky(runtime.Agent):
        is_down = True

        def act(self, turn):
            if Flaky.is_down:
                raise RuntimeError("it is down")
            return runtime.Action("request_next_batch")

    logs = [tmp_path / "a.db", tmp_path / "b.db"]
    for seed, log in enumerate(logs):
        runtime.run(pumps(tmp_path), log, seed=seed, **RIVALS | {"agent": ["oracle", Flaky], "episodes": 9})
    merge(logs, tmp_path / "all.db")
    Flaky.is_down = False
    resumed = runtime.resume(tmp_path / "all.db")
    assert {each.name: each.stop_cause for each in resumed} == dict.fromkeys(
        ["oracle", "Flaky", "oracle-b", "Flaky-b"], "until"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": "1/2"}, "a shard has only some"),
        ({"agent": "oracle", "seed": [0, 1]}, "`oracle-seed0` has no rival"),
        ({"episodes": 8}, "first looks after 8 episodes"),
        *(({"until": goal}, "write `verdict`, `end`, or a width") for goal in ("soon", 0, True, "nan")),
    ],
)
def test_where_it_cannot_work_nothing_is_started(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        runtime.run(pumps(tmp_path), tmp_path / "log.db", **RIVALS | {"episodes": 20} | options)
    assert not (tmp_path / "log.db").exists()
