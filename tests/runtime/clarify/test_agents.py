"""The built-in agents, and forking and explaining their runs."""

import re
from statistics import fmean

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driftlab import compiler, runtime
from tests.support.clarify import SPEC
from tests.support.cli import driftlab
from tests.support.server import ModelServer
from tests.support.specs import episodes_of, write_spec


def accuracy(source, folder, agent="scientist", **options):
    (result,) = runtime.run(source, folder / "runs.db", agent=agent, **options)
    assert result.status == "finished"
    assert result.faults.keys() <= {"wrong"}
    return result.metrics["accuracy"].value


@pytest.mark.parametrize("mode", ["full", "forced_ask"])
def test_the_scientist_singles_out_the_target_in_every_domain(tmp_path, mode):
    assert accuracy("ambiguous", tmp_path, mode=mode, episodes=6) == 1


def test_without_asking_the_scientist_scores_one_over_the_lookalikes(tmp_path):
    chance = fmean(1 / e.certificate["lookalikes"] for e in episodes_of("which_trail", episodes=150))
    assert accuracy("which_trail", tmp_path, mode="search_only", episodes=150) == pytest.approx(
        chance, abs=0.06
    )


@pytest.mark.parametrize("mode", ["answer_only", "ask_only", "forced_ask"])
def test_the_oracle_is_right_and_the_others_play_validly(tmp_path, mode):
    path = write_spec(tmp_path, SPEC)
    assert accuracy(path, tmp_path, "oracle", mode=mode) == 1 > accuracy(path, tmp_path, "random", mode=mode)
    assert accuracy(path, tmp_path, mode=mode) == (mode == "forced_ask")


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.integers(10, 60),
    rounds=st.integers(5, 10),
    reveal=st.sampled_from(["paint", "damp", "[owner, damp]", "[paint, owner]"]),
    phrase=st.sampled_from(["is painted {paint}", "{paint}", r"is \"{paint}\" (paint: so)", "涂成{paint}色"]),
)
def test_the_certified_rounds_always_suffice(tmp_path_factory, rows, rounds, reveal, phrase):
    text = SPEC.replace("= 24", f"= {rows}").replace("= 8", f"= {rounds}").replace("3..12", "2..30")
    folder = tmp_path_factory.mktemp("certified")
    path = write_spec(folder, text.replace("[paint]", reveal).replace("is painted {paint}", phrase))
    try:
        assert accuracy(path, folder, episodes=8) == 1
    except compiler.SpecError as refusal:
        assert [found.code for found in refusal.diagnostics] in (["rounds"], ["indistinct"])


def test_the_scientist_puts_its_questions_to_a_responder_model_in_words(tmp_path):
    def responder(seen):
        field, comparison, value = re.search(r"Is its (\w+) (at most|equal to) (.*)\?", seen.text).groups()
        own = re.search(rf"\({field}: (.*)\)", seen.text)[1]
        if field == "damp":
            return "I don't know"
        return "yes" if (own == value if comparison == "equal to" else int(own) <= int(value)) else "no"

    with ModelServer(responder) as server:
        path = write_spec(tmp_path, SPEC.replace("2..60", "2..6000"))
        assert accuracy(path, tmp_path, responder=server.profile(tmp_path)) == 1
    assert server.requests


def test_the_scientist_takes_over_in_any_round(tmp_path):
    log = tmp_path / "runs.db"
    runtime.run("which_trail", log, agent="random", mode="forced_ask", rounds=14, episodes=8)
    fork = runtime.fork(log, at="r4", name="rescued", agent="scientist")
    assert fork.metrics["accuracy"].value == 1
    assert all(each.difference is None for each in runtime.replay(log))
    with pytest.raises(compiler.InputError, match="--change"):
        runtime.fork(log, "rescued", at="r2", name="changed", change="set a = 1")


def test_a_run_with_fewer_rounds_than_were_certified_says_so(tmp_path):
    (result,) = runtime.run("which_trail", tmp_path / "runs.db", agent="scientist", rounds=3, episodes=2)
    assert result.notes == ("some questions are certified only for more than its 3 rounds.",)


def test_explain_tells_what_was_meant_and_what_was_asked(tmp_path):
    accuracy("which_trail", tmp_path, episodes=1)
    (episode,) = episodes_of("which_trail", episodes=1)
    said = " ".join(driftlab("explain", tmp_path / "runs.db", "--episode", 0, "--json").stdout.split())
    assert f"The asker means {episode.hidden.answer}." in said
    assert "It saw 5 of the 5 lookalikes, the target among them. Asked" in said
