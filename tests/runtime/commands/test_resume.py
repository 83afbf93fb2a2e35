"""However a run stops, resume ends with the scores of an unbroken one, and pays for nothing twice."""

import asyncio
import json
import os
import random
import shlex
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter

import httpx
import pytest

from driftlab import runtime
from driftlab.eventlog import score
from driftlab.runtime.core.prompt_builder import PromptBuilder
from driftlab.runtime.engine.scheduler import Monitor
from tests.support.cli import DRIFTLAB, driftlab
from tests.support.explore import play, pumps, results, sql
from tests.support.server import ModelServer, Raw

posix_only = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


def repeats(server):
    """How many requests were answered that had been answered before."""
    return sum(count - 1 for count in Counter(json.dumps(seen.body) for seen in server.answered).values())


def unbroken(folder, **options):
    with ModelServer(play) as server:
        return runtime.run(pumps(folder), folder / "unbroken.db", model=server.profile(folder), **options)[0]


class Tripwire:
    """Plays, and holds every reply from the nth request on until it is released."""

    def __init__(self, after):
        self.left, self.reached, self.released = after, threading.Event(), threading.Event()

    def __call__(self, seen):
        self.left -= 1
        if self.left < 0:
            self.reached.set()
            self.released.wait(60)
        return play(seen)


# Imports once, then forks a child for each commit, which dies just before or just after making it.
CRASH_AT_EVERY_COMMIT = """
import os, sqlite3, sys
from driftlab import runtime
import driftlab.compiler.explore.check, driftlab.runtime.explore.protocol, driftlab.runtime.models.client
import jinja2.sandbox, jsonschema, sqlite_utils

class Crashing(sqlite3.Connection):
    def execute(self, statement, *parameters):
        global left
        if statement == "COMMIT" and (left := left - 1) < 0:
            os._exit(9)
        cursor = super().execute(statement, *parameters)
        if statement == "COMMIT" and (left := left - 1) < 0:
            os._exit(9)
        return cursor

connect = sqlite3.connect
sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Crashing)
dataset = driftlab.compiler.compile(sys.argv[1], episodes=1)
for line in sys.stdin:
    left, log = int(line.split()[0]), line.split(maxsplit=1)[1].strip()
    if not os.fork():
        runtime.run(dataset, log, model=sys.argv[2])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@posix_only
def test_a_crash_just_before_or_after_any_commit_loses_at_most_the_call_in_flight(tmp_path):
    expected = unbroken(tmp_path, episodes=1)
    with ModelServer(play) as server:
        model = server.profile(tmp_path)
        command = [sys.executable, "-c", CRASH_AT_EVERY_COMMIT, pumps(tmp_path), model]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as crasher:
            for point in range(100):
                log = tmp_path / f"{point}.db"
                server.answered.clear()
                print(point, log, file=crasher.stdin, flush=True)
                if int(crasher.stdout.readline()) == 0:
                    break
                began = sql(log, "PRAGMA user_version") != [(0,)] and sql(log, "SELECT 1 FROM events")
                (after,) = (
                    runtime.resume(log)
                    if began
                    else runtime.run(pumps(tmp_path), log, model=model, episodes=1)
                )
                assert results(after) == results(expected)
                assert after.usage.calls == expected.usage.calls
                assert repeats(server) <= 1
    assert 2 * expected.usage.calls < point < 99


@posix_only
def test_kill_9_repeats_only_the_calls_in_flight(tmp_path):
    expected, log, rng = unbroken(tmp_path, episodes=6), tmp_path / "log.db", random.Random(1)
    with ModelServer(play) as server:
        command = [
            "run",
            pumps(tmp_path),
            "--model",
            server.profile(tmp_path, concurrency=3),
            "--episodes",
            "6",
            "--log",
            log,
        ]
        for _ in range(3):
            server.script = wire = Tripwire(rng.randrange(5, 15))
            with subprocess.Popen([*DRIFTLAB, *command], stderr=subprocess.DEVNULL) as process:
                assert wire.reached.wait(60)
                assert score(log)[0].status == "running"
                wire.released.set()
                process.kill()
            assert score(log)[0].status == "incomplete"
            command = ["resume", log]
        (after,) = runtime.resume(log)
    assert results(after) == results(expected)
    assert repeats(server) <= 3 * 3
    assert runtime.replay(log)[0].difference is None
    assert [path.name for path in tmp_path.glob("log.db*")] == ["log.db"]


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_the_calls_in_flight_and_prints_the_command_that_resumes(tmp_path, stop):
    log = tmp_path / "my runs.db"
    with ModelServer(wire := Tripwire(7)) as server:
        command = [
            "run",
            pumps(tmp_path),
            "--model",
            server.profile(tmp_path),
            "--episodes",
            "3",
            "--log",
            log,
        ]
        with subprocess.Popen(
            [*DRIFTLAB, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert wire.reached.wait(60)
            process.send_signal(stop)
            assert any("Stopping" in line for line in process.stderr)
            wire.released.set()
            last_line = process.stderr.read().splitlines()[-1]
        assert process.returncode == 1
        assert score(log)[0].usage.calls == len(server.requests) < 30
        assert shlex.split(last_line)[:2] == ["driftlab", "resume"]
        driftlab(*shlex.split(last_line)[1:])
    assert repeats(server) == 0
    assert results(score(log)[0]) == results(unbroken(tmp_path, episodes=3))


def test_a_failing_service_errors_the_episode_and_is_never_scored(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Raw(500, "down") if "Batch 3" in seen.text else play(seen)) as server:
        (broken,) = runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path, retries=0), episodes=2)
        assert (broken.status, broken.coverage.errored, broken.coverage.scored) == ("incomplete", 2, 0)
        assert broken.metrics["exact_accuracy"].value is None
        assert broken.errors[0].place == "b3/act/1"
        server.script = play
        (mended,) = runtime.resume(log)
    assert results(mended) == results(unbroken(tmp_path, episodes=2))
    assert (mended.errors, mended.usage.failed_attempts, repeats(server)) == ([], 2, 0)


def test_a_bad_key_pauses_the_run_and_resume_takes_a_new_endpoint(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(lambda seen: Raw(401, {"error": {"message": "bad key"}})) as refusing:
        profile = refusing.profile(tmp_path, concurrency=1)
        paused = driftlab("run", pumps(tmp_path), "--model", profile, "--episodes", 3, "--log", log, status=1)
    assert len(refusing.requests) == 1
    assert "driftlab resume" in paused.stderr
    assert score(log)[0].coverage.pending == 3
    with ModelServer(play) as server:
        other = driftlab("resume", log, "--model", server.profile(tmp_path, temperature=0.5), status=2)
        assert "`temperature` was None and is 0.5" in other.stderr
        assert server.url in driftlab("resume", log, "--model", server.profile(tmp_path)).stderr


def test_max_cost_pauses_the_run_and_needs_a_price(tmp_path):
    log, spec = tmp_path / "log.db", pumps(tmp_path)
    with ModelServer(play) as server:
        refused = driftlab(
            "run", spec, "--model", server.profile(tmp_path), "--max-cost", 1, "--log", log, status=2
        )
        assert "needs a `price`" in refused.stderr
        assert not log.exists()
        priced = server.profile(tmp_path, price={"input": 100, "output": 100})
        (paused,) = runtime.run(spec, log, model=priced, episodes=1, max_cost=0.3)
        assert 0.3 <= paused.usage.cost < 0.5
        assert "--max-cost" in paused.stopped
        assert runtime.resume(log)[0].usage == paused.usage
        assert runtime.resume(log, max_cost=50)[0].status == "finished"


AGENT = """
from driftlab.runtime import Agent, Message

class Mine(Agent):
    async def act(self, turn):
        if turn.observation.batch == {fail_at}:
            raise KeyError("oops")
        return await turn.decide([Message("system", "{motto}"), *turn.messages()[1:]])
"""


def test_a_task_that_no_longer_matches_its_recording_stops_resume_before_any_call(tmp_path):
    log, agent = tmp_path / "log.db", tmp_path / "mine.py"
    agent.write_text(AGENT.format(fail_at=3, motto="Be bold."))
    with ModelServer(play) as server:
        runtime.run(pumps(tmp_path), log, agent=f"{agent}:Mine", model=server.profile(tmp_path), episodes=2)
        paid, rows = len(server.requests), sql(log, "SELECT * FROM events")

        agent.write_text(AGENT.format(fail_at=0, motto="Be wary."))
        stopped = driftlab("resume", log, status=1).stderr
        for expected in (
            f"plug-in {agent}:Mine",
            "pumps-0000",
            "b1/probe/1",
            "Be bold.",
            "Be wary.",
            "--restart-unfinished",
        ):
            assert expected in stopped
        assert (len(server.requests), sql(log, "SELECT * FROM events")) == (paid, rows)

        (restarted,) = runtime.resume(log, restart_unfinished=True)
        (fresh,) = runtime.run(
            pumps(tmp_path),
            log,
            agent=f"{agent}:Mine",
            model=server.profile(tmp_path),
            episodes=2,
            name="fresh",
        )
    assert results(restarted) == results(fresh)
    assert restarted.usage.calls == paid + fresh.usage.calls
    assert all(replayed.difference is None for replayed in runtime.replay(log))


def test_resume_uses_the_logged_prompts_and_episodes(tmp_path):
    log, spec, prompts = tmp_path / "log.db", pumps(tmp_path), tmp_path / "prompts"
    (prompts / "explore").mkdir(parents=True)
    (prompts / "explore" / "system.j2").write_text("Our own words. {{ briefing.role }}")
    with ModelServer(lambda seen: Raw(500, "down")) as server:
        runtime.run(spec, log, model=server.profile(tmp_path, retries=0), prompts=prompts, episodes=1)
        spec.unlink()
        (prompts / "explore" / "system.j2").unlink()
        server.script = play
        assert runtime.resume(log)[0].status == "finished"
    assert server.requests[-1].text.startswith("Our own words. You watch a pumping station.")


def test_ctrl_c_saves_the_calls_in_flight_when_it_also_ended_the_reader_of_a_pipe(tmp_path):
    class Piped(Monitor):
        def update(self, controls):
            if wire.reached.is_set() and not wire.released.is_set():
                signal.raise_signal(signal.SIGINT)

        def announce(self, text):
            threading.Timer(0.2, wire.released.set).start()
            wire.reached.clear()
            raise BrokenPipeError

    with ModelServer(wire := Tripwire(1)) as server:
        model = server.profile(tmp_path)
        (stopped,) = runtime.run(
            pumps(tmp_path), tmp_path / "log.db", model=model, episodes=1, monitor=Piped()
        )
    assert stopped.usage.calls == len(server.requests) == 2


@pytest.mark.parametrize("option", ["seed=3", "prompts=mine", "agent_command=true", "agent_args=x=1"])
def test_an_option_that_cannot_change_is_refused_and_not_ignored(tmp_path, option):
    refused = driftlab("resume", tmp_path / "log.db", "--option", option, status=2)
    assert f"`{option.partition('=')[0]}` cannot change when a run resumes" in refused.stderr


@pytest.mark.parametrize("own_loop", [False, True])
def test_a_run_that_another_release_paused_pays_for_no_call_again_though_its_prompts_changed(
    tmp_path, monkeypatch, own_loop
):
    class Deciding(runtime.Agent):
        async def act(self, turn):
            return await turn.decide()

    class Solving(runtime.Agent):
        async def solve(self, task):
            async with httpx.AsyncClient(headers={"x-api-key": task.endpoint.api_key}) as client:
                for step in range(9):
                    body = {"messages": [{"role": "user", "content": f"{task.prompt} Step {step}."}]}
                    await client.post(f"{task.endpoint.base_url}/chat/completions", json=body)

    log, options = tmp_path / "log.db", {"agent": Solving if own_loop else Deciding, "episodes": 1}
    script = (lambda seen: "Hm.") if own_loop else play
    with ModelServer(lambda seen: Raw(401, "") if len(server.answered) >= 5 else script(seen)) as server:
        runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path), **options)
        with sqlite3.connect(log) as connection:
            older = "json_set(data, '$.versions.driftlab', '0.9')"
            connection.execute(f"UPDATE events SET data = {older} WHERE type = 'started'")
        monkeypatch.setattr(PromptBuilder, "reply_format", lambda self, view: "Other words.")
        server.script = script
        (resumed,) = runtime.resume(log)
        (fresh,) = runtime.run(pumps(tmp_path), log, model=server.profile(tmp_path), name="new", **options)
    assert "Other words." in server.requests[-1].text
    assert (resumed.status, resumed.usage.calls) == ("finished", fresh.usage.calls)


def test_a_call_that_was_in_flight_beside_others_is_made_and_they_are_not(tmp_path):
    class Chains(runtime.Agent):
        async def act(self, turn):
            async def chain(name):
                return [(await turn.chat(f"{name} {step}")).message.text for step in range(3)]

            said = await asyncio.gather(chain("slow"), chain("quick"))
            assert said == [[f"{name} {step}!" for step in range(3)] for name in ("slow", "quick")]
            return runtime.Action("answer", {"answer": "x", "confidence": 1})

    def script(seen):
        if "slow" not in seen.text:
            return f"{seen.text}!"
        quick_is_done.wait(30)
        return Raw(400, "no")

    quick_is_done, log = threading.Event(), tmp_path / "log.db"
    with ModelServer(lambda seen: ("quick 2" in seen.text and quick_is_done.set()) or script(seen)) as server:
        (broken,) = runtime.run("which_trail", log, agent=Chains, model=server.profile(tmp_path), episodes=1)
        assert (broken.status, broken.usage.calls) == ("incomplete", 3)
        server.script = lambda seen: f"{seen.text}!"
        (mended,) = runtime.resume(log)
    assert (mended.status, mended.usage.calls) == ("finished", 6)
