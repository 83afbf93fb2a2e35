"""What a run may spend, and what it says of its spending and of its model's replies."""

import json
import math
import socket
import threading
import time
from functools import partial

import pytest

from driftlab import runtime
from driftlab.eventlog import merge, score
from driftlab.eventlog.events import Called, Errored, Event, Failed
from driftlab.runtime.engine import health
from driftlab.runtime.engine.run_state import RunState
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import PROBE, play, pumps
from tests.support.serve import kettles, loans
from tests.support.server import Answer, Call, ModelServer, Raw, Usage

PRICE = {"input": 0, "output": 100}


def a_cent_each(seen):
    return Answer(calls=[play(seen)], usage=Usage(len(seen.text), 100))


def test_calls_in_flight_count_against_the_cap_and_resume_can_lift_it(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(a_cent_each, latency=0.02) as server:
        model = server.profile(tmp_path, price=PRICE)
        flags = ["--episodes", 1, "--repeats", 12, "--max-cost", 0.055, "--log", log]
        paused = driftlab("run", pumps(tmp_path), "--model", model, *flags, status=1)
        assert len(server.requests) == 6
        assert "--max-cost USD" in paused.stderr
        assert score(log)[0].stop_cause == "budget"
        server.latency = 0
        (run,) = driftlab_json("resume", log, "--max-cost", "none")["runs"]
    assert run["usage"]["cost"] == pytest.approx(len(server.requests) / 100)


def test_a_distant_cap_leaves_calls_concurrent(tmp_path):
    first_wave = threading.Barrier(8)

    def together(seen):
        if len(server.requests) <= 8 and not server.answered:
            first_wave.wait(30)
        return Raw(401)

    with ModelServer(together) as server:
        model = server.profile(tmp_path, price=PRICE)
        runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=1, repeats=8, max_cost=100)
    assert len(server.requests) == 8


def test_a_reply_without_usage_counts_as_the_dearest_and_is_shown_as_missing(tmp_path):
    def second_without_usage(seen):
        if len(server.requests) == 2:
            return Raw(200, {"choices": [{"message": {"content": "Hm."}, "finish_reason": "stop"}]})
        return a_cent_each(seen)

    log = tmp_path / "log.db"
    with ModelServer(second_without_usage) as server:
        model = server.profile(tmp_path, price=PRICE)
        (paused,) = runtime.run(pumps(tmp_path), log, model=model, episodes=1, max_cost=0.035)
        usage = paused.usage
        assert (usage.calls, usage.cost, usage.known_cost, usage.calls_without_cost) == (4, None, 0.03, 1)
        assert "$0.0300 + 1 call of unknown cost" in driftlab("score", log).stdout
        assert runtime.resume(log, max_cost=math.inf)[0].status == "finished"


def test_attempts_that_time_out_count_against_the_cap(tmp_path):
    with ModelServer(play, latency=5) as server:
        model = server.profile(tmp_path, price=PRICE, max_tokens=100, timeout_seconds=0.1)
        (run,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=1, max_cost=0.015)
    assert (run.stop_cause, run.usage.cost, run.usage.calls_without_cost) == ("budget", None, 2)


def test_a_dry_run_imports_a_plug_in_only_if_asked(tmp_path):
    plugin, trace = tmp_path / "mine.py", tmp_path / "imported"
    plugin.write_text(
        f"open({str(trace)!r}, 'w').close()\n"
        "class Mine:\n"
        "    def act(self, turn): ...\n"
        "    def update(self, state, records): ...\n"
        "    def context(self, state, task): return []\n"
    )
    (model := tmp_path / "m.yaml").write_text("model: m")
    command = ["run", kettles(tmp_path), "--dry-run", "--judge", "literal"]
    for flags in (["--agent", f"{plugin}:Mine"], ["--model", model, "--method", f"{plugin}:Mine"]):
        assert "Mine was not run" in driftlab(*command, *flags).stderr
        assert not trace.exists()
    assert driftlab_json(*command, *flags, "--run-plugins")["runs"][0]["left_out"] == []
    assert trace.exists()


def test_the_worst_case_uses_every_turn_of_every_task(tmp_path):
    (model := tmp_path / "m.yaml").write_text(json.dumps({"model": "m", "max_tokens": 1000, "price": PRICE}))
    (guess,) = driftlab_json("run", loans(tmp_path, serve=8, test=4), "--model", model, "--dry-run")["runs"]
    worst = guess["worst_case"]
    assert worst["calls"] > 10 * guess["calls"]
    assert worst["cost"] == pytest.approx(worst["calls"] * 1000 * 100 / 1e6)


def test_a_dead_port_pauses_the_run_before_any_task_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_BEFORE_ANY_REPLY", health._BEFORE_ANY_REPLY._replace(seconds=0.2))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = tmp_path / "m.yaml"
        model.write_text(f"model: m\nbase_url: http://127.0.0.1:{closed.getsockname()[1]}/v1")
        (run,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=1, repeats=40)
    assert (run.stop_cause, run.coverage.pending) == ("outage", 40)


def test_tasks_that_always_error_pause_the_run_but_do_not_block_resume(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Raw(500)) as server:
        model = server.profile(tmp_path, retries=0, concurrency=1)
        (run,) = runtime.run(pumps(tmp_path), log, model=model, episodes=1, repeats=15)
        assert (run.stop_cause, run.coverage.errored) == ("outage", 10)
        assert runtime.resume(log)[0].coverage.errored == 15


@pytest.mark.parametrize(
    ("status", "failing", "pauses"), [(None, 100, True), (None, 30, False), (429, 100, False)]
)
def test_quick_failures_beside_slow_replies_or_throttling_are_no_outage(status, failing, pauses):
    state, failure = RunState("run"), Failed("agent", "m", "no reply", status=status)
    for task in range(100):
        state.advance("episode", task, "task", 0)
    for second in range(8):
        for task in range(failing):
            state.count(Event("run", "episode", task, "task", "", second, failure))
    assert bool(state.reason) == pauses


def test_the_agents_replies_do_not_hide_a_judge_that_is_down():
    state, reply = RunState("run"), Called("agent", "m", "", "", 0)
    for task in range(10):
        for data in (reply, Failed("judge", "j", "HTTP 500", status=500), Errored("service", "down")):
            state.count(Event("run", "episode", task, "task", "", 0, data))
    assert state.cause == "outage"


@pytest.mark.parametrize(
    ("reply", "cause", "fault"),
    [
        ("Let me think.", "tool parser", "invalid"),
        (Call("probe_batch", {"probes": [{"values": PROBE | {"leak": 499}}]}), "the task's rules", "invalid"),
        (Answer("Let", finish="length"), "`max_tokens`", "cut off"),
    ],
)
def test_unusable_replies_are_announced_and_shown_in_every_table(tmp_path, reply, cause, fault):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: reply) as server:
        model = server.profile(tmp_path)
        run = driftlab("run", pumps(tmp_path), "--model", model, "--episodes", 1, "--log", log)
    assert run.stderr.count("replies were unusable") == 1
    assert cause in run.stderr
    asked_again = 2 if fault == "invalid" else 0  # each side question, after its try in text
    faults = f"{len(server.requests) - asked_again} {fault}"
    assert faults in run.stdout
    assert faults in driftlab("score", log, "--by", "scenarios").stdout.partition("by scenarios")[2]
    assert faults in driftlab("compare", log, "m", "m").stdout
    driftlab("report", log, "-o", tmp_path / "report.html")
    assert faults in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_model_that_plays_validly_gets_no_warning(tmp_path):
    with ModelServer(play) as server:
        flags = ["--episodes", 1, "--log", tmp_path / "log.db"]
        assert (
            "unusable"
            not in driftlab("run", pumps(tmp_path), "--model", server.profile(tmp_path), *flags).stderr
        )


@pytest.mark.parametrize("limit", [{"max_tokens": 16_000}, {"extra_body": {"max_tokens": 16_000}}, {}])
def test_replies_that_suddenly_grow_pass_the_cap_by_at_most_one_call(tmp_path, limit):
    def script(seen):
        is_first = "assistant" not in str(seen.body)
        time.sleep(0 if is_first else 0.2)
        return Answer(calls=[play(seen)], usage=Usage(len(seen.text), 20 if is_first else 16_000))

    with ModelServer(script) as server:
        model = server.profile(tmp_path, price={"input": 0, "output": 15}, **limit)
        (paused,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=12, max_cost=0.5)
    assert 0.5 <= paused.usage.cost <= 0.5 + 0.24


def test_billed_attempts_that_are_retried_stay_under_the_cap(tmp_path):
    billed = {
        "error": {"message": "upstream failed"},
        "usage": {"prompt_tokens": 1, "completion_tokens": 100},
    }
    with ModelServer(lambda seen: time.sleep(0.1) or Raw(500, billed)) as server:
        model = server.profile(tmp_path, price={"input": 0, "output": 10_000}, max_tokens=100)
        (paused,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", model=model, episodes=4, max_cost=4.5)
    assert paused.usage.cost == pytest.approx(5)


@pytest.mark.parametrize("cap", ["max_cost", "max_total_cost"])
def test_a_grids_cap_stays_until_it_is_lifted_also_after_a_merge(tmp_path, cap):
    with ModelServer(play) as server:
        model = server.profile(tmp_path, price={"input": 100, "output": 100}, max_tokens=100)
        grid = partial(runtime.run, pumps(tmp_path), model=model, seed=[0, 1], episodes=1)
        runtime.run("which_trail", tmp_path / "a.db", agent="random", name="m-seed0", episodes=1)
        grid(log=tmp_path / "b.db", **{cap: 0.3})
        paid = len(server.requests)
        merge([tmp_path / "a.db", tmp_path / "b.db"], log := tmp_path / "all.db")
        assert {run.stop_cause for run in grid(log=log)} == {"budget"}
        assert [run.stop_cause for run in runtime.resume(log, "m-seed1")] == ["budget"]
        assert len(server.requests) == paid
        assert {run.status for run in grid(log=log, **{cap: "none"})} == {"finished"}


def test_a_cap_with_its_value_left_out_is_refused(tmp_path):
    (tmp_path / "run.yaml").write_text("source: which_trail\nagent: random\nmax_total_cost:\n")
    assert (
        "run.yaml:3:1: `max_total_cost` has no value"
        in driftlab("run", "--config", tmp_path / "run.yaml", status=2).stderr
    )
