"""Flaky services, odd replies, spent quotas and `kill -9`, all at once, end as a clean run does."""

import itertools
import json
import os
import random
import subprocess
import threading
from dataclasses import replace

import pytest
import yaml

from driftlab import runtime
from driftlab.eventlog import Log, score
from driftlab.eventlog.events import Called, Failed
from tests.support.cli import DRIFTLAB
from tests.support.explore import results
from tests.support.players import SCRIPTS, small_run
from tests.support.server import APIS, Answer, Call, ModelServer, Raw, Usage

KEY = "sk-test-4f9c2b7e81d3a6f05c"
CONCURRENCY, KILLS = 3, 2
PAIRS = (
    itertools.product(SCRIPTS, APIS)
    if os.environ.get("DRIFTLAB_TEST_ALL")
    else zip(SCRIPTS, APIS, strict=True)
)


USAGE = Usage(input=900, output=40, cached_input=100)
AWKWARD = f"\ud83d \0 {KEY}"


def plainly(call):
    return Answer(AWKWARD, (call,), reasoning="Hmm.")


def as_json(call):
    return json.dumps({"name": call.name, "arguments": call.arguments})


def in_tags(call):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in call.arguments.items()}
    parameters = "".join(f"<parameter={name}>\n{text}\n</parameter>\n" for name, text in texts.items())
    return Answer(f"{AWKWARD}\n<tool_call>\n<function={call.name}>\n{parameters}</function>\n</tool_call>")


def with_values_as_text(call):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in call.arguments.items()}
    return plainly(Call(call.name, texts))


SHAPES = (
    lambda call: Answer(f"<tool_call>{as_json(call)}</tool_call>"),
    with_values_as_text,
    lambda call: Answer(calls=(call, call)),
    in_tags,
    lambda call: plainly(Call(call.name, json.dumps(call.text))),
    lambda call: plainly(Call(f"{call.name}<|channel|>commentary", call.arguments)),
    lambda call: Answer(f"<think>{as_json(call)}</think>"),
    lambda call: plainly(replace(call, cut=lambda text: [text[:1], text[:5], text])),
    lambda call: plainly(replace(call, cut=lambda text: [text[:5], text[5:], text])),
)


def shaped(script, *shapes):
    """The script's calls in each shape by turns. Every reply costs the same, whatever its length."""
    turns = itertools.cycle(shapes)

    def reply(seen):
        # A script's play depends on all the text that it sees, and the shapes differ in their prose.
        messages = [replace(said, text="") if said.calls else said for said in seen.messages]
        said = script(replace(seen, messages=messages))
        return replace(Answer(said) if isinstance(said, str) else next(turns)(said), usage=USAGE)

    return reply


class Countdown:
    """Plays a script for some replies, and then sets `reached` or, with `then`, answers that instead."""

    def __init__(self, script, replies, then=None):
        self.script, self.left, self.then, self.reached = script, replies, then, threading.Event()

    def __call__(self, seen):
        self.left -= 1
        if self.left < 0:
            self.reached.set()
        return self.then if self.left < 0 and self.then else self.script(seen)


@pytest.mark.parametrize(("protocol", "api"), list(PAIRS))
def test_a_run_in_chaos_ends_as_a_clean_one(tmp_path, monkeypatch, protocol, api):
    monkeypatch.setenv("CHAOS_KEY", KEY)
    script = shaped(SCRIPTS[protocol], *SHAPES)
    rng, log = random.Random(protocol + api), tmp_path / "log.db"
    profile = {
        "api": api,
        "stream": rng.random() < 0.5,
        "concurrency": CONCURRENCY,
        "api_key_env": "CHAOS_KEY",
        "price": {"input": 4, "cached_input": 0.4, "output": 20},
    }
    with ModelServer(shaped(SCRIPTS[protocol], plainly)) as server:
        spec, options = small_run(protocol, tmp_path, str(server.profile(tmp_path, **profile)))
        (clean,) = runtime.run(spec, tmp_path / "clean.db", **options)

    (tmp_path / "run.yaml").write_text(yaml.safe_dump(options))
    command = ["run", spec, "--config", tmp_path / "run.yaml", "--log", log]
    with ModelServer(script, faults=0.3, seed=1) as server:
        server.profile(tmp_path, **profile)
        for _ in range(KILLS):
            server.script = countdown = Countdown(script, rng.randrange(2, clean.usage.calls // 4))
            with subprocess.Popen([*DRIFTLAB, *command], stderr=subprocess.DEVNULL) as process:
                assert countdown.reached.wait(60)
                process.kill()
            assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("log.db*"))
            command = ["resume", log]

        spent = Raw(429, {"error": {"type": "insufficient_quota", "message": f"No credit left for {KEY}"}})
        server.script = Countdown(script, 2, then=spent)
        assert "credit" in runtime.resume(log)[0].stopped
        too_large = Raw(400, {"error": {"message": "max_tokens is too large: 9000. At most 4096."}})
        server.script = Countdown(script, 1, then=too_large)
        assert "`max_tokens` is too large" in runtime.resume(log)[0].stopped
        server.script = script
        (after,) = runtime.resume(log)

    assert len(set(server.injected)) >= 4
    assert (after.status, results(after)) == ("finished", results(clean))
    assert after.usage.calls == clean.usage.calls
    assert (clean.recovered_calls, after.recovered_calls > 0) == (0, True)
    with Log(log) as reader:
        cost_of_replies = sum(event.data.cost for event in reader.events(after.name, Called))
        failures = [event.data for event in reader.events(after.name, Failed)]
    assert cost_of_replies == pytest.approx(clean.usage.cost)
    # The total differs only by what failed attempts reported, and says how many may have cost more.
    cost_of_failures = sum(failure.cost or 0 for failure in failures)
    assert after.usage.known_cost == pytest.approx(clean.usage.cost + cost_of_failures)
    assert after.usage.calls_without_cost == sum(failure.cost_unknown for failure in failures) > 0
    assert after.usage.cost is None
    output_of_failures = sum(failure.tokens.output for failure in failures if failure.tokens)
    assert after.usage.output_tokens == clean.usage.output_tokens + output_of_failures
    assert len(server.answered) <= clean.usage.calls + KILLS * CONCURRENCY
    assert runtime.replay(log)[0].difference is None
    assert score(log)[0].usage.failed_attempts > 0
    assert KEY.encode() not in log.read_bytes()
