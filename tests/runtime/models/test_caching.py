"""Prompts stay in the cache of a server that follows each provider's rules."""

import json

import pytest

from driftlab import runtime
from driftlab.eventlog.messages import Message
from driftlab.runtime.commands.dry_run import estimate
from driftlab.runtime.config.options import Options
from tests.support.billing import Billing
from tests.support.calls import LOOK, ask
from tests.support.cli import driftlab
from tests.support.explore import play, pumps
from tests.support.server import Call, ModelServer, Raw, in_turn
from tests.support.specs import write_spec

PRICE = {"input": 3, "cached_input": 0.3, "cache_write": 3.75, "output": 0}
LONG_ROLE = ('role = "', f'role = "{"Mind the pumps. " * 600}')
PROVIDERS = [
    ("anthropic", {"model": "claude-sonnet-4-5", "api": "anthropic"}),
    ("anthropic", {"model": "anthropic/claude-sonnet-4.5"}),
    ("openai", {"model": "gpt-5.6", "api": "openai-responses"}),
    ("openai", {"model": "gpt-6.1-sol"}),
    ("automatic", {"model": "gpt-5"}),
]
PITCHES = """use "bike_pitch.drift"
scenario few: bike_pitch { timeline { sampling = natural; window only { serve = 8; test = 2 } } }
"""


class Lessons(runtime.Method):
    block = 8

    def update(self, state, records):
        return state

    def context(self, state, task):
        return ["A lesson that was learned earlier. " * 400]


@pytest.mark.parametrize(("rules", "settings"), PROVIDERS)
def test_explore_pays_for_its_context_once_and_the_dry_run_knows(tmp_path, rules, settings):
    billing, spec = Billing(play, rules), pumps(tmp_path, LONG_ROLE)
    with ModelServer(billing) as server:
        model = server.profile(tmp_path, price=PRICE, **settings)
        (score,) = runtime.run(spec, tmp_path / "log.db", model=model, episodes=1)
    assert score.faults.keys() == {"wrong"}
    assert len({json.dumps(seen.body["tools"]) for seen in server.requests}) == 1
    assert score.usage.cached_share == billing.cached_share > 0.84  # of ten calls, the first reads nothing

    (dry,) = estimate(spec, Options.gather({"model": model, "episodes": 1}))
    assert dry.cached_input_tokens / dry.input_tokens == pytest.approx(billing.cached_share, abs=0.05)
    assert dry.cost == pytest.approx(score.usage.cost, rel=0.25)


@pytest.mark.parametrize(("rules", "settings"), PROVIDERS[:4])
def test_one_of_the_tasks_that_start_together_writes_their_memory(tmp_path, rules, settings):
    billing = Billing(lambda seen: Call("finish", {"answer": "A fine kettle."}), rules, latency=0.05)
    with ModelServer(billing) as server:
        model = server.profile(tmp_path, price=PRICE, **settings)
        options = {"model": model, "method": Lessons, "judge": "literal", "episodes": 1}
        runtime.run(write_spec(tmp_path, PITCHES, "few.drift"), tmp_path / "log.db", **options)
    assert billing.tokens["cached"] == billing.tokens["written"] * (len(server.requests) - 1) > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "qwen3"},
        {"model": "gpt-5.5"},
        {"model": "gpt-35-turbo"},
        {"model": "claude", "prompt_cache": "none"},
    ],
)
def test_other_models_get_plain_text(settings):
    with ModelServer(in_turn("ok")) as server:
        ask(
            server,
            Message("system", "Rules"),
            Message("user", "A"),
            Message("user", "B"),
            tools=[LOOK],
            **settings,
        )
    assert [each["content"] for each in server.requests[0].body["messages"]] == ["Rules", "A\n\nB"]


def test_a_question_that_is_asked_once_is_not_written_to_the_cache():
    with ModelServer(in_turn("ok")) as server:
        ask(server, Message("system", "Judge"), Message("user", "A pitch"), api="anthropic")
    body = server.requests[0].body
    assert "cache_control" in body["system"][0]
    assert "cache_control" not in json.dumps(body["messages"])


def test_a_request_with_nothing_to_mark_is_plain_text():
    with ModelServer(in_turn("ok")) as server:
        ask(server, Message("user", "A"), Message("user", "B"), model="claude")
    assert server.requests[0].body["messages"] == [{"role": "user", "content": "A\n\nB"}]


def test_marks_that_a_server_refuses_are_dropped():
    refusal = Raw(400, {"error": {"message": "Unknown parameter: 'prompt_cache_options'."}})
    with ModelServer(in_turn(refusal, "ok")) as server:
        reply = ask(server, tools=[LOOK], model="gpt-5.6")
    assert reply.message.text == "ok"
    assert ["prompt_cache" in json.dumps(seen.body) for seen in server.requests] == [True, False]


@pytest.mark.parametrize("works", [True, False])
def test_a_cache_that_should_work_and_does_not_is_reported(tmp_path, works):
    with ModelServer(Billing(play, "anthropic") if works else play) as server:
        model = server.profile(tmp_path, api="anthropic")
        said = driftlab(
            "run", pumps(tmp_path, LONG_ROLE), "--episodes", 1, "--model", model, "--log", tmp_path / "log.db"
        )
    assert ("nothing was read from the prompt cache" in said.stderr) != works
    assert ("input from cache" in said.stdout) == works
