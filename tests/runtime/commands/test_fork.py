"""Fork, rejudge, compare and explain, for all three protocols."""

import functools
import inspect
import itertools
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab import runtime
from driftlab.compiler.datasets.bundled import bundled
from driftlab.eventlog import Log, compare, events
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import play, pumps, results, sql
from tests.support.serve import copycat, kettles, loans, time_of
from tests.support.server import Call, ModelServer, Raw


def boundaries(log, run):
    """Every place that `--at` takes, as the error for a bad one lists them."""
    error = driftlab("fork", log, "--run", run, "--at", "nowhere", "--name", "x", status=2).stderr
    return error.partition("--at takes: ")[2].rstrip(".\n").split(", ")


def assert_all_replay(log):
    assert [replayed.difference for replayed in runtime.replay(log) if replayed.difference] == []


DETERMINISTIC = {
    "explore": lambda folder: (
        pumps(folder),
        {"agent": "random", "episodes": 1, "branch": ["flip_50", "static_iid"]},
    ),
    "serve": lambda folder: (loans(folder, test=4), {"agent": "random", "method": "rag"}),
    "clarify": lambda folder: ("which_trail", {"agent": "scientist", "episodes": 2}),
}


@pytest.mark.parametrize("protocol", DETERMINISTIC)
def test_a_fork_that_changes_nothing_has_its_parents_scores_at_every_boundary(tmp_path, protocol):
    log, (source, options) = tmp_path / "log.db", DETERMINISTIC[protocol](tmp_path)
    (parent,) = runtime.run(source, log, name="run0", **options)
    places, numbers = boundaries(log, "run0"), itertools.count(1)
    assert len(places) >= 8
    for at in places:
        assert results(runtime.fork(log, "run0", at=at, name=f"run{next(numbers)}")) == results(parent)

    @settings(derandomize=True, deadline=None, max_examples=5, database=None)
    @given(st.lists(st.sampled_from(places), min_size=2, max_size=3))
    def forks_of_forks(path):
        fork = functools.reduce(
            lambda run, at: runtime.fork(log, run.name, at=at, name=f"run{next(numbers)}"), path, parent
        )
        assert results(fork) == results(parent)
        assert [link.at for link in fork.lineage] == path[::-1]

    forks_of_forks()
    assert_all_replay(log)


class Forgetful(runtime.Agent):
    """Its play depends on a count that only it keeps."""

    turns = 0

    def act(self, turn):
        self.turns += 1
        action = list(turn.briefing.actions)[self.turns % 3]
        chosen = [{"context_id": case.id, "action_id": action} for case in turn.observation.cases]
        return runtime.Action("submit_action_batch", {"actions": chosen})


def test_the_same_agent_keeps_what_it_remembered_across_a_fork(tmp_path):
    (parent,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Forgetful, episodes=2)
    assert results(runtime.fork(tmp_path / "log.db", at="b2", name="same")) == results(parent)


@pytest.mark.parametrize("output_format", ["tools", "json"])
def test_a_new_model_pays_only_from_the_fork_on_and_the_parent_is_untouched(tmp_path, output_format):
    log = tmp_path / "log.db"
    with ModelServer(play) as server:
        (parent,) = runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path, "old"), episodes=3)
        before, _ = sql(log, "SELECT * FROM events"), server.requests.clear()
        new = server.profile(tmp_path, "new", output_format=output_format)
        fork = runtime.fork(log, at="after", name="new", model=new, episode=["0", "pumps-0002"])
    assert fork.usage.calls == len(server.requests) == 2 * 5
    assert all("Results of batch 2" in seen.text and seen.model == "new" for seen in server.requests)
    assert sql(log, "SELECT * FROM events WHERE run = 'old' ORDER BY id") == before
    assert (fork.coverage.scored, parent.coverage.scored) == (2, 3)
    assert "(from old)" in driftlab("show", log, "--run", "new").stdout
    assert_all_replay(log)


def test_a_model_takes_over_from_an_agent_that_has_none(tmp_path):
    log = tmp_path / "log.db"
    runtime.run(pumps(tmp_path), log, agent="scientist", episodes=1)
    with ModelServer(play) as server:
        fork = runtime.fork(log, at="b4", name="m", model=server.profile(tmp_path))
    assert (fork.status, fork.agent) == ("finished", "m")
    assert [call.name for message in server.requests[0].messages for call in message.calls] == [
        "probe_batch"
    ] * 3


def test_a_new_model_inherits_the_notes_that_the_old_one_wrote(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(copycat) as server:
        runtime.run(
            loans(tmp_path, serve=12, test=4), log, model=server.profile(tmp_path, "old"), method="notes"
        )
        server.requests.clear()
        runtime.fork(log, at="late", name="new", model=server.profile(tmp_path, "new"))
    assert server.requests[0].tools
    assert "Notes " in server.requests[0].text
    assert min(time_of(seen) for seen in server.requests if seen.tools) == 12


def test_a_changed_policy_judges_the_fork_from_the_log_alone(tmp_path):
    log, spec = tmp_path / "log.db", shutil.copy(bundled()["card_desk"], tmp_path)
    runtime.run(spec, log, agent="oracle")
    (tmp_path / "card_desk.drift").unlink()
    command = ["fork", log, "--run", "oracle", "--at", "w1", "--name", "tight"]
    assert "--change:1:5" in driftlab(*command, "--change", "set electronic_limit = 300", status=2).stderr
    (fork,) = driftlab_json(*command, "--change", "set electronics_limit = 300")["runs"]
    assert fork["metrics"]["hidden"]["value"] == 1
    assert any("not certified" in note for note in fork["notes"])

    with Log(log) as reader:
        old, new = (
            {e.task: e.data.judgement.intended for e in reader.events(run, events.Judged)}
            for run in ("oracle", "tight")
        )
    assert {task.partition("/")[0] for task in old if old[task] != new[task]} == {"w1", "w2"}
    assert "300" in runtime.explain(log, "tight", task="w1/test/0")[0].episodes[0].eras[1].rule
    assert compare(log, "oracle", "tight").parting.place.startswith("w1/")
    assert_all_replay(log)


def test_a_fork_cannot_begin_where_its_parent_has_not_been(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Raw(500, "down") if "Batch 2" in seen.text else play(seen)) as server:
        runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path, retries=0), episodes=1)
    command = ["fork", log, "--name", "rescue", "--agent", "oracle", "--at"]
    assert "has not got that far" in driftlab(*command, "b3", status=2).stderr
    assert "forked from m at b2" in driftlab(*command, "b2").stderr


def test_rejudge_asks_only_the_new_grader(tmp_path):
    log = tmp_path / "log.db"
    replies = {
        "agent": Call("answer", {"answer": "Elk Gap", "confidence": 50}),
        "kind": "yes",
        "down": Raw(500, ""),
    }
    with ModelServer(lambda seen: replies[seen.model]) as server:
        agent, kind, down = (server.profile(tmp_path, name, retries=0) for name in replies)
        (parent,) = runtime.run("which_trail", log, model=agent, judge=down, episodes=3)
        server.requests.clear()
        again = runtime.rejudge(log, judge=kind)
    assert (parent.metrics["accuracy"].value, again.metrics["accuracy"].value) == (None, 1)
    assert [seen.model for seen in server.requests] == ["kind"] * 3
    assert (again.name, list(again.usage.by_role)) == ("agent-kind", ["judge"])
    assert_all_replay(log)


def test_rejudge_replaces_the_literal_judge_of_pitches(tmp_path):
    log = tmp_path / "log.db"
    (parent,) = runtime.run(kettles(tmp_path), log, agent="oracle")
    marks = dict.fromkeys(("price", "volume", "body", "quiet"), "not_addressed")
    with ModelServer(lambda seen: json.dumps({"attributes": marks, "invented": []})) as server:
        again = runtime.rejudge(log, judge=server.profile(tmp_path), name="strict")
    assert (parent.metrics["hidden"].value, again.metrics["hidden"].value) == (1, 0)
    assert [any("literal judge" in note for note in run.notes) for run in (parent, again)] == [True, False]
    assert again.usage.calls == 8
    assert_all_replay(log)


def test_explore_has_nothing_to_rejudge(tmp_path):
    runtime.run(pumps(tmp_path), tmp_path / "log.db", agent="oracle", episodes=1)
    (tmp_path / "j.yaml").write_text("model: j")
    assert (
        "does not apply"
        in driftlab("rejudge", tmp_path / "log.db", "--judge", tmp_path / "j.yaml", status=2).stderr
    )


def test_a_fork_inherits_the_calls_that_its_parent_used_again_after_a_restart(tmp_path):
    class Diarist(Forgetful):
        broken = True

        async def act(self, turn):
            await turn.chat(f"Turn {len(turn.history)}.")
            if self.broken and turn.observation.batch == 3:
                raise KeyError
            self.turns += bool(turn.observation.cases)
            return super().act(turn)

    log = tmp_path / "log.db"
    with ModelServer(lambda seen: "Hm.") as server:
        runtime.run(pumps(tmp_path), log, agent=Diarist, model=server.profile(tmp_path), episodes=1)
        Diarist.broken = False
        (parent,) = runtime.resume(log, restart_unfinished=True)
        assert results(runtime.fork(log, at="b2", name="same")) == results(parent)
        assert results(runtime.fork(log, "same", at="b3", name="again")) == results(parent)
    assert_all_replay(log)


def test_an_agent_that_was_mended_and_resumed_is_still_the_same_one_to_a_fork(tmp_path):
    log, file = tmp_path / "log.db", tmp_path / "mine.py"
    source = f"from driftlab import runtime\n{inspect.getsource(Forgetful)}"
    file.write_text(source.replace("self.turns += 1", "raise KeyError"))
    runtime.run(pumps(tmp_path), log, agent=f"{file}:Forgetful", episodes=2)
    file.write_text(source.replace("% 3", "% 4"))
    (parent,) = runtime.resume(log)
    assert results(runtime.fork(log, at="b2", name="same")) == results(parent)


def test_an_episode_can_be_named_by_a_number_and_a_run_by_any_bytes(tmp_path):
    log = tmp_path / "log.db"
    runtime.run(pumps(tmp_path), log, agent="random", episodes=2)
    assert runtime.fork(log, at="b2", name="one", episode=0).coverage.planned == 1
    assert len(runtime.explain(log, "random", episode=0)[0].episodes) == 1
    assert len(runtime.explain(log, "random", episode=[0, 1])[0].episodes) == 2
    assert "has no run" in driftlab("score", log, "--run", "\udcff", status=2).stderr
