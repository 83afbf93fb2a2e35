"""The benchmarks still run at a tiny size, and measure valid play. Nothing here depends on how fast."""

import os
import sys

import pytest

from driftlab.eventlog import score
from tests.benchmarks import bills, calls, editor, sizes
from tests.benchmarks.bench import OWN_DRIFTLAB, set_up

pytestmark = pytest.mark.skipif(not hasattr(os, "wait4"), reason="the system must tell what a process cost")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with set_up(tmp_path_factory.mktemp("bench"), OWN_DRIFTLAB) as ready:
        yield ready


def measures(figures):
    values = [value for _, value in figures]
    assert min(values) > 0
    return len(values)


def test_each_client_holds_the_conversations(bench):
    assert measures(calls.bare_client(bench, conversations=3, turns=4)) == 1
    assert measures(calls.plugin(bench, conversations=3, turns=4)) == 3
    for log in ("plugin.db", "endpoint.db"):
        (run,) = score(bench.folder / log)
        assert (run.status, run.usage.calls, run.faults.keys() - {"wrong"}) == ("finished", 12, set())


def test_the_mock_plays_bundled_episodes_validly(bench):
    (bench.folder / "short.drift").write_text(
        'use "servelearn/retail_requests.drift"\n'
        "scenario short: retail_desk { timeline { sampling = natural; window w { serve = 6; test = 2 } } }\n"
    )
    assert (
        measures(calls.model_agent(bench, ("mortgage_underwriting", "--episodes", 1), ("short.drift",))) == 4
    )
    (explore,), (serve,) = score(bench.folder / "explore.db"), score(bench.folder / "serve.db")
    assert (explore.status, explore.faults.keys()) == ("finished", {"wrong"})
    assert (serve.status, "invalid" in serve.faults) == ("finished", False)
    assert serve.usage.calls > 8 * 4  # It looks things up before it acts.


def test_a_stream_is_paused_and_resumed(bench):
    assert measures(sizes.stream(bench, [120])) == 8
    (run,) = score(bench.folder / "stream_120.db")
    assert (run.status, run.usage.calls, "invalid" in run.faults) == ("finished", 240, False)


def test_the_large_log_is_made_of_whole_episodes(bench):
    assert measures(sizes.large_log(bench, ("card_fraud", "--episodes", 1), events=350)) == 12
    assert [(run.status, run.coverage.scored) for run in score(bench.folder / "large.db")] == [
        ("finished", 3)
    ] * 2


def test_a_provider_bills_a_run(bench):
    workloads = {"explore": ("mortgage_underwriting", "--episodes", 1)}
    assert measures(bills.input_bills(bench, workloads, {"Anthropic": bills.PROVIDERS["Anthropic"]})) == 2
    (run,) = score(bench.folder / "explore Anthropic.db")
    assert (run.status, run.faults.keys()) == ("finished", {"wrong"})


def test_the_editor_is_timed(bench):
    assert measures(editor.latency(bench, edits=1)) == 2


def test_a_command_that_fails_is_not_measured(bench):
    with pytest.raises(SystemExit, match="ended with 1:\nbroken"):
        bench.measure(sys.executable, "-c", "raise SystemExit('broken')")
