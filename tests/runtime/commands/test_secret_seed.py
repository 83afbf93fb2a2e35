import json
import random

import pytest

from driftlab import compiler, runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log, compare, merge
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import pumps


def seed_of(log, run):
    with Log(log) as reader:
        return reader.run(run).seed


def test_a_log_keeps_its_secret_seed_for_later_runs(tmp_path):
    spec, log = pumps(tmp_path), tmp_path / "a.db"

    def run(log, *agents, seed="secret"):
        return [each.name for each in runtime.run(spec, log, agent=agents, seed=seed, episodes=2)]

    run(log, "random")
    assert run(log, "random", "oracle") == ["random", "oracle"]
    assert compare(log, "random", "oracle").paired == 2
    assert run(log, "random", seed=["secret", 1]) == ["random", "random-seed1"]
    runtime.fork(log, "random-seed1", at="b2", name="fork", seed="secret")
    secret = seed_of(log, "random")
    assert secret.bit_length() > 128
    assert seed_of(log, "fork") == secret

    run(tmp_path / "b.db", "random")
    assert seed_of(tmp_path / "b.db", "random") != secret
    merge([log, tmp_path / "b.db"], tmp_path / "both.db")
    with pytest.raises(InputError, match="several secret seeds"):
        run(tmp_path / "both.db", "scientist")
    run(tmp_path / "c.db", "oracle", seed=secret)
    assert compare(log, "random", "oracle", log_b=tmp_path / "c.db").paired == 2


def test_only_those_who_ask_are_shown_it(tmp_path):
    log, out = tmp_path / "a.db", tmp_path / "out"
    given = ("--agent", "random", "--seed", "secret", "--seed", 0, "--episodes", 1, "--log", log)
    shown = [driftlab("run", pumps(tmp_path), *given).output]
    shown += [driftlab(command, log, "--json").output for command in ("score", "table")]
    shown += [driftlab("table", log, "--rows", "seed").output, driftlab("show", log).output]
    for table, suffix in (("events", ".jsonl"), ("episodes", ".csv"), ("episodes", ".parquet")):
        driftlab("export", log, "--table", table, "-o", out.with_suffix(suffix))
        shown.append(out.with_suffix(suffix).read_text("latin-1"))
    driftlab("report", log, "-o", out, "--samples", 0)
    secret = seed_of(log, "random-secret")
    assert "--seed secret" in out.read_text("utf-8")
    assert not any(str(secret) in text for text in (*shown, out.read_text("utf-8")))

    driftlab("report", log, "-o", out, "--samples", 0, "--show-seed")
    assert f"--seed {secret}" in out.read_text("utf-8")
    assert driftlab_json("score", log, "--show-seed")["runs"][0]["seed"] == secret


def test_an_agents_generator_is_not_seeded_with_it(tmp_path):
    states = []

    class Spy(runtime.Agent):
        async def act(self, turn):
            states.append((turn.rng.getstate(), repr(vars(turn))))
            return runtime.Action("request_next_batch")

    for seed in (7, "secret"):
        states.clear()
        runtime.run(pumps(tmp_path), tmp_path / f"{seed}.db", agent=Spy, seed=seed, episodes=1, name="spy")
        number, (state, fields) = seed_of(tmp_path / f"{seed}.db", "spy"), states[0]
        is_given_away = state == random.Random(f"{number}/pumps-0000/0/b1/probe/1").getstate()
        assert is_given_away == (f"'{number}/" in fields) == (seed == 7)


def test_its_highest_bits_change_the_rules_the_noise_and_a_forks_change(tmp_path):
    spec, found = pumps(tmp_path), []
    for seed in (2**128, 2**128 + 2**127):
        (episode,) = compiler.compile(spec, seed=seed, episodes=1, set="feedback.noise=10%").only_split()
        found.append(episode)
    assert found[0].hidden != found[1].hidden
    assert min(episode.feedback.seed for episode in found) > 2**100
    assert len({compiler.scenario.SampleKey.of_fork(episode, 3).entropy("fork") for episode in found}) == 2


def test_shards_share_a_folder_that_was_compiled_with_one(tmp_path):
    spec, folder = pumps(tmp_path), tmp_path / "data"
    with pytest.raises(InputError, match="Each shard would draw another"):
        runtime.run(spec, tmp_path / "a.db", agent="random", seed="secret", shard="1/2")
    output = driftlab("compile", spec, "--seed", "secret", "--episodes", 2, "-o", folder).output
    secret = json.loads((folder / "manifest.json").read_text("utf-8"))["seed"]
    assert secret.bit_length() > 128
    assert str(secret) not in output
    assert runtime.run(folder, tmp_path / "a.db", agent="random", shard="1/2")[0].status == "finished"
