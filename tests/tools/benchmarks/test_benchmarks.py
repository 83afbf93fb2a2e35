"""The benchmark still runs, at a tiny size. Nothing here depends on how fast."""

import json
import os
import sys

import click
import pytest

from driftlab.eventlog import score
from driftlab.tools.benchmarks import baseline, compile, editor, episodes, growth, peers, scoring
from driftlab.tools.benchmarks.bench import DRIFTLAB, Measurement, set_up
from driftlab.tools.benchmarks.players import retail_move
from driftlab.tools.benchmarks.traffic import Traffic

pytestmark = pytest.mark.skipif(not hasattr(os, "wait4"), reason="the system must tell what a process cost")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with set_up(tmp_path_factory.mktemp("bench")) as ready:
        yield ready


def test_driftlab_and_the_bare_client_hold_the_same_conversations(bench):
    talk = peers.Talk(bench, Traffic("Tiny", conversations=3, turns=4, latency_seconds=0, connections=2))
    assert talk.driftlab().calls == talk.bare().calls == talk.endpoint().calls == 12
    for (run,) in map(score, (talk.log, talk.endpoint_log)):
        assert (run.status, run.usage.calls, run.faults.keys() - {"wrong"}) == ("finished", 12, set())


def test_the_mock_probes_and_acts_validly_in_a_bundled_explore_episode(bench):
    cost = episodes.cost(bench, episodes.Workload("one", "mortgage_underwriting", ("--episodes", 1)))
    (run,) = score(bench.folder / "one.db")
    assert (run.status, run.usage.calls, run.faults.keys()) == ("finished", cost.calls, {"wrong"})
    assert cost.reply_bytes / cost.calls > 1500  # only full batches of probes are so long


def test_the_mock_looks_up_what_it_needs_before_it_acts_in_retail():
    order = {"id": "W1", "status": "pending", "items": [{"id": "I1", "product": "P1"}]}
    results = {"find_customer": [{"id": "C1"}], "list_orders": [order]}
    messages = [
        {"role": "user", "content": "Current task, at time 3:\nHi, this is Ben Park, zip code 12345."}
    ]
    moves = []
    for _ in range(6):
        moves.append(move := retail_move(messages))
        messages.append(
            {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": move.tool}}]}
        )
        messages.append({"role": "tool", "content": json.dumps(results.get(move.tool))})
    assert moves == [
        ("read_docs", {}),
        ("find_customer", {"name": "Ben Park", "zip": "12345"}),
        ("list_orders", {"customer": "C1"}),
        ("get_product", {"id": "P1"}),
        ("cancel_order", {"order": "W1"}),
        ("finish", {}),
    ]


@pytest.mark.parametrize(
    ("measure", "size", "log"),
    [(growth.episodes_cost, 6, "explore_6"), (growth.stream_cost, 120, "serve_120")],
)
def test_the_mock_plays_the_starters_validly_and_run_leaves_work_for_resume(bench, measure, size, log):
    costs = measure(bench, size)
    (run,) = score(bench.folder / f"{log}.db")
    assert (run.status, "invalid" in run.faults) == ("finished", False)
    assert costs["run"].calls + costs["resume"].calls == run.usage.calls
    assert min(costs["run"].calls, costs["resume"].calls) > 0


def test_compiling_is_compared_only_on_equally_many_episodes(bench, tmp_path):
    release = tmp_path / "driftlab"
    release.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m driftlab.tools "$@" --episodes 2\n')
    release.chmod(0o755)
    with pytest.raises(click.ClickException, match=r"has 1 episodes, and 2 in release 1\.0"):
        list(compile.against_release(bench, release, "servelearn:pitch_l1"))


def test_release_1_0_is_not_installed_without_the_history(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "none"))
    with pytest.raises(click.ClickException, match="a clone with the whole history"):
        baseline.install_release(tmp_path)
    assert not list(tmp_path.iterdir())


def test_each_kind_of_edit_gets_the_diagnostics_that_it_is_meant_to_measure(bench):
    *by_kind, wait = editor.rows(bench, edits=1, checks=1)
    assert len(by_kind) == 3 and wait.ours > 0


def test_the_large_log_is_made_of_whole_episodes(bench):
    log = scoring.large_log(bench, DRIFTLAB, ("card_fraud", "--episodes", 1), events=350)
    assert [(run.status, run.coverage.scored) for run in score(log)] == [("finished", 3)] * 2


def test_a_command_that_fails_is_not_measured(bench):
    with pytest.raises(click.ClickException, match="ended with 1:\nbroken"):
        bench.measure(sys.executable, "-c", "raise SystemExit('broken')")


def test_a_row_meets_its_target_up_to_the_ratio():
    verdicts = [
        Measurement("CPU", "ms", ours, "peer", 4.0, target).met
        for ours, target in ((2, 0.5), (3, 0.5), (3, None))
    ]
    assert verdicts == [True, False, None]
