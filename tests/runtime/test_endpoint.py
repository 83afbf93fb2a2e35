"""The recording endpoint changes nothing but the key, the model and what the profile says."""

import json
import threading

import anthropic
import httpx
import openai
import pytest

from driftlab import runtime
from driftlab.runtime.engine import loopback
from tests.support.server import Answer, ModelServer, Raw, Usage, in_turn
from tests.support.wires import WIRES

HELLO = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
ROUTES = {"anthropic": "messages", "openai-chat": "chat/completions", "openai-responses": "responses"}


def calling(tmp_path, server, use, **profile):
    """Run an agent that passes `use` an HTTP client for the endpoint. Returns its result, and the score."""
    results = []

    class Caller(runtime.Agent):
        def act(self, turn):
            key = {"authorization": f"Bearer {turn.endpoint.api_key}"}
            with httpx.Client(
                base_url=turn.endpoint.base_url, headers=key, trust_env=False, timeout=60
            ) as client:
                client.endpoint = turn.endpoint
                results.append(use(client))
            return runtime.Action("answer", {"answer": "no idea", "confidence": 0})

    model = server.profile(tmp_path, **profile)
    (score,) = runtime.run("which_trail", tmp_path / "log.db", agent=Caller, model=model, episodes=1)
    return results[0], score


def test_bytes_headers_and_query_pass_both_ways(tmp_path, monkeypatch):
    monkeypatch.setenv("REAL_KEY", "a-real-secret-key")
    messages = '[ {"content": [{"type": "text", "text": "H\\u00e9\\u0000"}], "role": "user"} ]'
    own = f'{{"messages":{messages},"model":"any","max_tokens":9,"top_p":0.50}}'
    whole = json.dumps(WIRES["anthropic"].whole(Answer("Hi.", usage=Usage(9, 1)), "m"), indent=3)
    received = []
    with ModelServer(in_turn(Raw(200, whole, {"request-id": "r1", "set-cookie": "a=b"}))) as server:
        respond = server.respond
        server.respond = lambda *given: received.append(given) or respond(*given)
        profile = {"api": "anthropic", "api_key_env": "REAL_KEY", "extra_headers": {"Anthropic-Beta": "ours"}}
        headers = {"anthropic-beta": "own", "anthropic-version": "2030-01-01"}
        reply, _ = calling(
            tmp_path,
            server,
            lambda client: client.post("messages?beta=true", content=own, headers=headers),
            **profile,
        )
    ((path, headers, data),) = received
    assert (path, data.decode()) == ("/v1/messages?beta=true", own.replace('"any"', '"m"'))
    assert (headers["anthropic-beta"], headers["anthropic-version"]) == ("own,ours", "2030-01-01")
    assert (headers["x-api-key"], "authorization" in headers) == ("a-real-secret-key", False)
    assert (reply.text, reply.headers["request-id"], "set-cookie" in reply.headers) == (whole, "r1", False)


def thinking(budget):
    return {"type": "enabled", "budget_tokens": budget}


CLEARING = {"edits": [{"type": "clear_thinking_20251015"}]}


@pytest.mark.parametrize(
    ("api", "profile", "own", "sent"),
    [
        ("openai-chat", {"max_tokens": 50}, {"max_completion_tokens": 9}, {"max_tokens": 50}),
        ("openai-chat", {"effort": "low"}, {"top_p": 0.5}, {"top_p": 0.5, "reasoning_effort": "low"}),
        ("openai-responses", {}, {"background": True}, {"background": False}),
        (
            "openai-responses",
            {"effort": "high"},
            {"reasoning": {"summary": "auto", "effort": "none"}, "temperature": 0},
            {"reasoning": {"summary": "auto", "effort": "high"}},
        ),
        ("anthropic", {}, {"max_tokens": 9}, {"max_tokens": 9}),
        ("anthropic", {"top_p": 0.9}, {"max_tokens": 9, "temperature": 0}, {"max_tokens": 9, "top_p": 0.9}),
        (
            "anthropic",
            {"max_tokens": 4000, "temperature": 0},
            {"max_tokens": 32000, "thinking": thinking(31999)},
            {"max_tokens": 4000, "thinking": thinking(3000)},
        ),
        (
            "anthropic",
            {"thinking": 2000},
            {"max_tokens": 100, "temperature": 0, "thinking": {"type": "disabled"}},
            {"max_tokens": 2100, "thinking": thinking(2000)},
        ),
        (
            "anthropic",
            {"thinking": 2000},
            {"max_tokens": 9, "tool_choice": {"type": "any"}},
            {"max_tokens": 9, "tool_choice": {"type": "any"}},
        ),
        (
            "anthropic",
            {"thinking": "disabled"},
            {"max_tokens": 9, "thinking": {"type": "adaptive"}, "context_management": CLEARING},
            {"max_tokens": 9, "thinking": {"type": "disabled"}, "context_management": {"edits": []}},
        ),
    ],
)
def test_the_profile_wins_and_the_call_stays_valid(tmp_path, api, profile, own, sent):
    conversation = {"input" if api == "openai-responses" else "messages": HELLO}
    with ModelServer(in_turn("Hi.")) as server:
        calling(
            tmp_path,
            server,
            lambda client: client.post(ROUTES[api], json=conversation | own),
            api=api,
            **profile,
        )
    assert [seen.body for seen in server.requests] == [{"model": "m", **conversation, **sent}]


def test_a_retry_gets_the_call_that_was_bought_and_a_fresh_request_another(tmp_path):
    has_timed_out = threading.Event()

    def use(client):
        with pytest.raises(httpx.ReadTimeout):
            client.post("chat/completions", json={"messages": HELLO}, timeout=0.5)
        threading.Timer(0.2, has_timed_out.set).start()
        replies = [client.post("chat/completions", json={"messages": HELLO}) for _ in range(2)]
        return [reply.json()["choices"][0]["message"]["content"] for reply in replies]

    with ModelServer(lambda seen: has_timed_out.wait(60) and f"Sample {len(server.answered)}") as server:
        said, score = calling(tmp_path, server, use)
    assert (said, score.usage.calls, len(server.requests)) == (["Sample 0", "Sample 1"], 2, 2)


@pytest.mark.parametrize("stream", [False, True])
def test_a_slow_reply_keeps_the_connection_alive(tmp_path, monkeypatch, stream):
    def use(client):
        with openai.OpenAI(
            base_url=client.endpoint.base_url, api_key=client.endpoint.api_key, timeout=1, max_retries=0
        ) as own:
            reply = own.chat.completions.create(model="x", messages=HELLO, stream=stream)
            return (
                "".join(part.choices[0].delta.content or "" for part in reply)
                if stream
                else reply.choices[0].message.content
            )

    monkeypatch.setattr(loopback, "KEEP_ALIVE_SECONDS", 0.1)
    with ModelServer(in_turn("Hi."), latency=1.5) as server:
        assert calling(tmp_path, server, use)[0] == "Hi."


def test_routes_that_count_or_list_are_answered_for_free(tmp_path):
    def use(client):
        with anthropic.Anthropic(base_url=client.endpoint.base_url, api_key=client.endpoint.api_key) as own:
            counted = own.messages.count_tokens(
                model="x", messages=[{"role": "user", "content": "word " * 1000}]
            )
            return (
                counted.input_tokens,
                [model.id for model in own.models.list()],
                own.models.retrieve("x").id,
            )

    with ModelServer(in_turn("unused")) as server:
        (tokens, *models), _ = calling(tmp_path, server, use, api="anthropic")
    assert (1000 <= tokens < 1100, models, server.requests) == (True, [["m"], "x"], [])


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_rejection_reaches_the_client_and_errors_the_task_unless_it_is_mended(tmp_path, is_mended):
    def use(client):
        rejected = client.post("chat/completions", json={"messages": HELLO, "novel": 1})
        messages = HELLO if is_mended else [{"role": "user", "content": "Something else"}]
        client.post("chat/completions", json={"messages": messages})
        return rejected.status_code, rejected.json()

    error = {"error": {"message": "Unknown parameter: novel"}}
    with ModelServer(lambda seen: Raw(400, error) if "novel" in seen.body else "Hi.") as server:
        heard, score = calling(tmp_path, server, use)
    assert (heard, len(server.answered)) == ((400, error), is_mended)
    assert ["Unknown parameter" in error.message for error in score.errors] == ([] if is_mended else [True])
