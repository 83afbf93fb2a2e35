"""Agents that own their loop and their model client: `solve`, its model calls, and MCP."""

import asyncio
import itertools
import json
import sys
import time

import anthropic
import httpx
import openai
import pytest

from driftlab import runtime
from driftlab.eventlog import Log, events
from tests.support import clarify, explore, serve
from tests.support.explore import sql
from tests.support.programs import SANDBOX
from tests.support.server import Call, ModelServer, Raw
from tests.support.specs import write_spec


def logged(log, run, kind):
    with Log(log) as reader:
        return [event.data for event in reader.events(run, kind)]


class ChatLoop(runtime.Agent):
    """The usual loop around OpenAI's client."""

    async def solve(self, task):
        self.client = openai.AsyncOpenAI(base_url=task.endpoint.base_url, api_key=task.endpoint.api_key)
        tools = [
            {"type": "function", "function": {"name": t.name, "parameters": t.parameters}} for t in task.tools
        ]
        messages = [{"role": "user", "content": task.prompt}]
        while not task.done:
            reply = await self.client.chat.completions.create(model="any", messages=messages, tools=tools)
            (call,) = reply.choices[0].message.tool_calls
            result = await task.call(call.function.name, call.function.arguments)
            messages.append({"role": "assistant", "content": "", "tool_calls": [call.model_dump()]})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})

    async def close(self):
        await self.client.close()


def weakest_action(seen):
    if "Choose an action for each case, and call" not in seen.last.text:
        return Call("request_next_batch", {})
    cases = [line.split()[0] for line in seen.last.text.splitlines() if line.endswith("}") and "heat" in line]
    choices = [{"context_id": case, "action_id": explore.ACTIONS[0]} for case in cases]
    return Call("submit_action_batch", {"actions": choices})


def test_its_calls_are_logged_and_a_pause_repeats_none(tmp_path):
    log, spec, allowed = tmp_path / "log.db", explore.pumps(tmp_path), iter(range(5))
    with ModelServer(
        lambda seen: Raw(402, "") if next(allowed, None) is None else weakest_action(seen)
    ) as server:
        model = server.profile(tmp_path, price={"input": 1, "output": 1})
        (paused,) = runtime.run(spec, log, agent=ChatLoop, model=model, episodes=1, name="r")
        assert (paused.coverage.pending, paused.usage.calls) == (1, 5)
        server.script = weakest_action
        (score,) = runtime.resume(log)
        assert (score.status, score.usage.calls) == ("finished", len(server.answered))
        assert len({json.dumps(seen.body) for seen in server.answered}) == len(server.answered) == 8
        assert score.usage.cost > 0

        fork = runtime.fork(log, at="b3", name="fork", seed=1)
    assert fork.metrics["exact_accuracy"].value == score.metrics["exact_accuracy"].value
    assert [run.difference for run in runtime.replay(log)] == [None, None]
    assert set(score.faults) <= {"wrong"} | {kind for kind, count in score.faults.items() if not count}
    assert any("side questions were left out" in note for note in score.notes)


def test_an_overflow_that_it_does_not_survive_is_scored(tmp_path):
    overflow = Raw(400, {"error": {"code": "context_length_exceeded"}})
    with ModelServer(
        lambda seen: overflow if server.answered else [Call("calculator", {"expression": "1"})]
    ) as server:
        model = server.profile(tmp_path)
        (score,) = runtime.run(
            explore.pumps(tmp_path), tmp_path / "l.db", agent=ChatLoop, model=model, episodes=1
        )
    assert (score.status, score.faults["overflow"] > 0, len(server.requests)) == ("finished", True, 2)


def test_calls_made_at_once_are_carried_out_in_order_and_the_agent_is_closed(tmp_path):
    ends, closed = [], []

    class Eager(runtime.Agent):
        async def solve(self, task):
            calls = [
                task.call("read_docs"),
                task.call("nonsense"),
                task.call("finish"),
                task.call("read_docs"),
            ]
            ends.append([result.done for result in await asyncio.gather(*calls)])

        def close(self):
            closed.append(self)

    runtime.run(serve.loans(tmp_path), tmp_path / "log.db", agent=Eager, concurrency=1)
    tools = [acted.action.tool for acted in logged(tmp_path / "log.db", "Eager", events.Acted)]
    assert tools == ["read_docs", "nonsense", "finish"] * len(closed)
    assert ends == [[False, False, True, True]] * len(closed) != []


def test_one_that_stops_early_is_scored_for_that(tmp_path):
    class Idle:
        async def solve(self, task):
            pass

    spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
    (score,) = runtime.run(spec, tmp_path / "log.db", agent=Idle, limit=2)
    assert (score.coverage.scored, score.faults["gave_up"]) == (2, 2)


def test_one_that_never_stops_is_stopped_once_its_task_is_over(tmp_path):
    class Endless:
        async def solve(self, task):
            while True:
                await task.call(GUESS.tool, GUESS.arguments)

    spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
    (score,) = runtime.run(spec, tmp_path / "log.db", agent=Endless, episodes=1)
    assert (score.status, dict(score.faults)) == ("finished", {"wrong": 1})


def test_one_that_only_ever_calls_its_model_gives_up(tmp_path):
    class Musing:
        async def solve(self, task):
            key = {"authorization": f"Bearer {task.endpoint.api_key}"}
            async with httpx.AsyncClient(base_url=task.endpoint.base_url, headers=key) as client:
                for thought in itertools.count():
                    messages = [{"role": "user", "content": str(thought)}]
                    await client.post("/chat/completions", json={"model": "any", "messages": messages})

    spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
    with ModelServer(lambda seen: "Hmm.") as server:
        model = server.profile(tmp_path)
        (score,) = runtime.run(spec, tmp_path / "log.db", agent=Musing, model=model, episodes=1)
    assert (score.status, score.faults["gave_up"]) == ("finished", 1)
    assert score.usage.calls >= 100


def test_the_cap_holds_its_calls(tmp_path):
    with ModelServer(weakest_action) as server:
        model = server.profile(tmp_path, price={"input": 1000, "output": 0})
        options = {"agent": ChatLoop, "model": model, "episodes": 1, "max_cost": 1}
        (score,) = runtime.run(explore.pumps(tmp_path), tmp_path / "log.db", **options)
    assert (score.coverage.pending, score.usage.calls) == (1, len(server.requests))
    assert 1 <= score.usage.cost < 2


def ask_in(api, endpoint, stream):
    """The text of the reply, through the provider's own client."""
    hello = [{"role": "user", "content": "Hello"}]
    if api == "anthropic":
        hello = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
        with anthropic.Anthropic(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
            if not stream:
                return client.messages.create(model="x", max_tokens=9, messages=hello).content[0].text
            with client.messages.stream(model="x", max_tokens=9, messages=hello) as reply:
                return "".join(reply.text_stream)
    with openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key) as client:
        if api == "openai-responses":
            reply = client.responses.create(model="x", input=hello, stream=stream)
            return list(reply)[-1].response.output_text if stream else reply.output_text
        reply = client.chat.completions.create(model="x", messages=hello, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def one_question(tmp_path, act, **options):
    agent = type("Asker", (runtime.Agent,), {"act": lambda _, turn: act(turn) or GUESS})
    spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
    return runtime.run(spec, tmp_path / "log.db", agent=agent, episodes=1, name="r", **options)[0]


GUESS = runtime.Action("answer", {"answer": "no idea", "confidence": 0})


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_each_format_passes_through_streamed_or_not_and_is_costed(tmp_path, api):
    heard = []
    with ModelServer(lambda seen: "Hi there.") as server:
        model = server.profile(tmp_path, api=api, price={"input": 1, "output": 1})
        score = one_question(
            tmp_path,
            lambda turn: heard.extend(ask_in(api, turn.endpoint, s) for s in (False, True)),
            model=model,
        )
    assert heard == ["Hi there."] * 2
    assert (score.usage.calls, score.usage.cost > 0) == (2, True)
    assert "x" not in {seen.body["model"] for seen in server.requests}


def test_a_call_passes_through_to_anthropics_address_without_its_version(tmp_path):
    with ModelServer(lambda seen: "Hi there.") as server:
        model = server.profile(tmp_path, api="anthropic", base_url=server.url.removesuffix("/v1"))
        one_question(tmp_path, lambda turn: ask_in("anthropic", turn.endpoint, False), model=model)
    assert [seen.path for seen in server.requests] == ["/v1/messages"]


def test_embeddings_go_to_an_extra_model_and_the_endpoint_ends_with_the_run(tmp_path):
    found = []

    def embed(turn):
        found.append(turn.endpoint)
        found.append(post(turn.endpoint, turn.endpoint.api_key).json()["usage"])
        found.append(post(turn.endpoint, "guessed").status_code)

    def post(endpoint, key):
        body, headers = {"model": "embedder", "input": ["a"]}, {"authorization": f"Bearer {key}"}
        return httpx.post(f"{endpoint.base_url}/embeddings", json=body, headers=headers, trust_env=False)

    with ModelServer(lambda seen: "unused") as server:
        extra = server.profile(tmp_path, "embedder", price={"input": 2_000_000, "output": 0})
        score = one_question(tmp_path, embed, extra_model=extra)
    assert (found[1:], score.usage.cost) == ([{"prompt_tokens": 1}, 401], 2)
    with pytest.raises(httpx.ConnectError):
        post(found[0], found[0].api_key)


def test_the_endpoint_takes_a_body_in_chunks_and_explains_what_it_refuses(tmp_path):
    replies = []

    def call(turn):
        headers = {"authorization": f"Bearer {turn.endpoint.api_key}"}
        with httpx.Client(base_url=turn.endpoint.base_url, headers=headers, trust_env=False) as client:
            chunks = iter([b'{"messages": [{"role": "user",', b' "content": "Hi"}]}'])
            replies.append(client.post("chat/completions", content=chunks))
            replies.append(client.post("chat/completions", content=b"[1"))
            replies.append(client.post("images", json={}))
            replies.append(client.get("messages"))

    with ModelServer(lambda seen: "Hi there.") as server:
        one_question(tmp_path, call, model=server.profile(tmp_path))
    assert [reply.status_code for reply in replies] == [200, 400, 404, 405]
    assert "it offers /chat/completions" in replies[2].json()["error"]["message"]


def test_a_plugin_that_blocks_does_not_time_out_the_calls_of_others(tmp_path):
    class Blocking(runtime.Agent):
        async def act(self, turn):
            await turn.chat("Hello")
            time.sleep(0.75)
            return GUESS

    delays = iter([0, 0.1, 0.2, 0.3, 0.4])
    with ModelServer(lambda seen: server.closing.wait(next(delays, 0)) or "Hi.") as server:
        model = server.profile(tmp_path, timeout_seconds=2)
        spec = write_spec(tmp_path, clarify.SPEC, "sheds.drift")
        (score,) = runtime.run(spec, tmp_path / "log.db", agent=Blocking, model=model, episodes=5)
    assert score.usage.calls == len(server.requests) == 5


def test_run_and_resume_give_a_plugin_one_event_loop(tmp_path):
    loops = []

    def act(turn):
        loops.append(asyncio.get_running_loop())
        if not turn.history:
            return runtime.Action("search", {"query": "shed"})
        if len(loops) == 2:
            raise RuntimeError("outage")
        return GUESS

    one_question(tmp_path, act)
    (score,) = runtime.resume(tmp_path / "log.db")
    assert (score.status, len(loops) > 3, len(set(loops))) == ("finished", True, 1)


def test_a_chat_goes_to_the_runs_model_though_an_extra_one_has_the_same_model_name(tmp_path):
    def chat(turn):
        with openai.OpenAI(base_url=turn.endpoint.base_url, api_key=turn.endpoint.api_key) as client:
            for model in ("local", "small", "small"):
                client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}])
            client.embeddings.create(model="local", input="Hi")

    with ModelServer(lambda seen: "Hello") as server:
        model, extra = (server.profile(tmp_path, name, model="local") for name in ("main", "small"))
        score = one_question(tmp_path, chat, model=model, extra_model=extra)
    calls = {role: usage.calls for role, usage in score.usage.by_role.items()}
    assert calls == {"agent": 1, "extra:small": 3}


@pytest.mark.parametrize("mode", ["legacy", "auto", "2026-07-28"])
def test_each_revision_of_mcp_lists_and_calls_the_tools(tmp_path, mode):
    pytest.importorskip("mcp")
    (tmp_path / "agent.py").write_text(f"""
import asyncio, os, mcp
async def main():
    async with mcp.Client(os.environ["DRIFTLAB_MCP_URL"] + "/", mode={mode!r}) as tools:
        assert "answer" in [tool.name for tool in (await tools.list_tools()).tools]
        result = await tools.call_tool("answer", dict(answer="Wren Creek Loop", confidence=9))
        assert "over" in result.content[0].text
asyncio.run(main())
""")
    command = [sys.executable, tmp_path / "agent.py"]
    (score,) = runtime.run(
        "which_trail", tmp_path / "log.db", agent_command=command, episodes=1, sandbox=SANDBOX
    )
    printed = sql(tmp_path / "log.db", "SELECT data ->> 'status' FROM events WHERE type = 'printed'")
    assert (score.metrics["accuracy"].value, printed) == (1, [(0,)])


def test_a_token_dies_with_its_task(tmp_path):
    endpoints, statuses = [], []

    class Keeper(runtime.Agent):
        async def solve(self, task):
            endpoints.append(task.endpoint)
            if len(endpoints) > 1:
                headers = {"x-api-key": endpoints[0].api_key}
                statuses.append(httpx.post(f"{endpoints[0].base_url}/messages", headers=headers).status_code)

    runtime.run("which_trail", tmp_path / "log.db", agent=Keeper, episodes=2, concurrency=1)
    assert statuses == [401]
