"""What a reply comes to, in every wire format."""

import json
import re
import subprocess
import sys

import anyio
import pytest

from driftlab.eventlog.messages import Message, Request, Tokens, ToolCall
from tests.support.calls import HELLO, LOOK, Recorder, ask, client_of
from tests.support.server import Answer, Call, ModelServer, Raw, Said, Usage, in_turn


def completion(message, finish="stop", **more):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish}], **more})


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def test_text_and_calls_come_back_and_need_no_native_part(wire):
    answer = Answer("Voilà\u2028😀", [Call("look", {"at": "sky"}, "a"), Call("look", {"at": "sea"}, "b")])
    with ModelServer(in_turn(answer)) as server:
        reply = ask(server, tools=[LOOK], **wire)
    assert (reply.message.text, reply.finish, reply.message.native) == (answer.text, "stop", None)
    calls = [Call(call.name, json.loads(call.arguments), call.id) for call in reply.message.calls]
    assert calls == answer.calls
    assert server.requests[0].tools == ["look"]


def test_consecutive_user_messages_travel_as_one_and_no_tools_are_no_key(wire):
    with ModelServer(in_turn("ok")) as server:
        ask(server, Message("system", "Rules"), Message("user", "One"), Message("user", "Two"), **wire)
    assert server.requests[0].messages == [Said("system", "Rules"), Said("user", "One\n\nTwo")]
    assert "tools" not in server.requests[0].body


def test_token_buckets_do_not_overlap_and_each_has_its_price(wire):
    usage = Usage(input=1000, cached_input=200, cache_write=30, output=4, reasoning=3)
    price = {"input": 1, "cached_input": 0.1, "cache_write": 2, "output": 5}
    with ModelServer(in_turn(Answer("ok", usage=usage))) as server:
        priced, unpriced = ask(server, price=price, **wire), ask(server, **wire)
    assert priced.tokens == Tokens(input=1000, cached_input=200, cache_write=30, output=4)
    assert priced.reasoning_tokens == 3
    assert priced.cost == pytest.approx((1000 + 20 + 60 + 20) / 1e6)
    assert unpriced.cost is None


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (None, None),
        ("n/a", None),
        ({"total_tokens": 9}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": float("nan"), "completion_tokens": -1}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": None}, Tokens(9, output=2)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}, Tokens(5, 4, output=2)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 50}, Tokens(9, output=41)),
    ],
)
def test_usage_as_servers_report_it(usage, tokens):
    with ModelServer(in_turn(completion({"content": "ok"}, usage=usage))) as server:
        reply = ask(server, price={"input": 1, "output": 1})
    assert (reply.message.text, reply.tokens, reply.cost is None) == ("ok", tokens, tokens is None)


def test_the_providers_own_cost_counts_only_without_a_price():
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    with ModelServer(in_turn(completion({"content": "ok"}, usage=usage))) as server:
        assert ask(server).cost == 0.25
        assert ask(server, price={"input": 1, "output": 1}).cost == 10 / 1e6


@pytest.mark.parametrize(
    "answer",
    [
        Answer(""),
        Answer("I was about to", finish="length"),
        Answer(reasoning="Let me think", finish="length"),
        Answer(finish="refused"),
        Answer(calls=[Call("look", '{"at": "sk', "a")], finish="length"),
    ],
)
def test_the_first_complete_reply_is_final(wire, answer):
    with ModelServer(in_turn(answer, "a second try")) as server:
        reply = ask(server, **wire)
    calls = tuple(ToolCall(call.id, call.name, call.text) for call in answer.calls)
    assert (reply.message, reply.finish) == (Message("assistant", answer.text, calls), answer.finish)
    assert reply.tokens.output > 0


def test_lone_surrogates_and_nul_are_made_safe(wire):
    answer = Answer("a\ud800b\0", [Call("lo\0ok", '{"at":"\udfff"}', "a")], reasoning="\ud800")
    with ModelServer(in_turn(answer)) as server:
        message = ask(server, Message("user", "sent \ud800"), **wire).message
    call = ToolCall("a", "lo\ufffdok", '{"at":"\ufffd"}')
    assert message == Message("assistant", "a\ufffdb\ufffd", (call,))


@pytest.mark.parametrize(
    ("raw", "text", "finish"),
    [
        (completion({"content": None, "refusal": "No."}), "No.", "refused"),
        (completion(None, "content_filter"), "", "refused"),
        (completion({"content": [{"type": "thinking"}, {"type": "text", "text": "ok"}]}), "ok", "stop"),
        (Raw(200, b'\xef\xbb\xbf{"choices": [{"message": {"content": "a\xff"}}]}'), "a\ufffd", "stop"),
        (Raw(200, [chunk(content="\ud83d"), chunk("stop", content="\ude00")]), "😀", "stop"),
        (Raw(200, f": wait\r\n\r\ndata:{json.dumps(chunk('stop', content='ok'))}"), "ok", "stop"),
        (Raw(200, [chunk("stop", content="ok"), {"usage": {}}], missing_bytes=6), "ok", "stop"),
    ],
)
def test_chat_replies_as_servers_send_them(raw, text, finish):
    with ModelServer(in_turn(raw)) as server:
        reply = ask(server, retries=0)
    assert (reply.message.text, reply.finish) == (text, finish)


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_are_told_apart_without_an_index_of_their_own(index):
    fragments = [
        {"id": "a", "function": {"name": "look", "arguments": '{"at":'}},
        {"function": {"arguments": "1}"}},
        {"id": "b", "function": {"name": "look", "arguments": {"at": 2}}},
    ]
    stream = [*(chunk(tool_calls=[fragment | index]) for fragment in fragments), chunk("tool_calls")]
    with ModelServer(in_turn(Raw(200, stream))) as server:
        calls = ask(server, stream=True).message.calls
    assert calls == (ToolCall("a", "look", '{"at":1}'), ToolCall("b", "look", '{"at":2}'))


def test_a_responses_reply_that_fills_the_limit_is_cut_off_whatever_its_status():
    with ModelServer(in_turn(Answer("I was about to", usage=Usage(5, 16)))) as server:
        assert ask(server, api="openai-responses", max_tokens=16).finish == "length"
        assert ask(server, api="openai-responses", max_tokens=17).finish == "stop"


def test_overflow_as_a_stop_reason_keeps_its_usage():
    usage = {"input_tokens": 90, "output_tokens": 10}
    raw = Raw(200, {"content": [], "stop_reason": "model_context_window_exceeded", "usage": usage})
    with ModelServer(in_turn(raw)) as server:
        reply = ask(server, api="anthropic")
    assert (reply.finish, reply.tokens) == ("overflow", Tokens(90, output=10))


@pytest.mark.parametrize(("read", "finish"), [(1010, "stop"), (2048, "overflow")])
def test_silent_truncation_shows_in_the_servers_own_count(read, finish):
    with ModelServer(in_turn(Answer("ok", usage=Usage(read, 1)))) as server:
        reply = ask(server, Message("user", "word " * 1000), context_tokens=2048)
    assert (reply.finish, reply.tokens.input) == (finish, read)


def test_a_prompt_that_cannot_fit_is_not_paid_for():
    with ModelServer(in_turn("ok")) as server:
        reply = ask(server, Message("user", "word " * 3000), context_tokens=2048)
    assert (reply.finish, reply.tokens, server.requests) == ("overflow", Tokens(), [])


def test_a_flaky_server_gives_the_replies_of_a_sound_one(wire):
    def script(seen):
        return Answer(seen.last.text, [Call("look", {"at": seen.last.text})], reasoning="Hmm")

    questions = [Message("user", f"Question {number}") for number in range(25)]
    watcher = Recorder()
    with ModelServer(script) as sound, ModelServer(script, faults=0.5) as flaky:
        for question in questions:
            assert ask(flaky, question, watcher=watcher, **wire) == ask(sound, question, **wire)
    assert len(watcher.failures) == len(flaky.injected) > 10


def test_azure_takes_its_key_in_a_header_of_its_own_and_a_version(monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "0123456789abcdef")
    with ModelServer(in_turn("ok")) as server:
        ask(server, HELLO, api_key_env="AZURE_KEY", api_key_header="api-key", api_version="2024-10-21")
    seen = server.requests[0]
    assert seen.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (seen.headers["api-key"], seen.headers.get("authorization")) == ("0123456789abcdef", None)


def test_reading_a_profile_loads_no_http_library():
    code = "import sys, driftlab.runtime.config.model_profile; print({'httpx', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


NESTED = '{"at": {"at": "sky  high"}}'


@pytest.mark.parametrize("api", ["openai-chat", "anthropic"])
@pytest.mark.parametrize(
    "cut",
    [
        list,
        lambda text: [text[:7], text[7:-1], text[-1]],
        lambda text: [text[:3], text[:12], text],
        lambda text: [text[:9], text[9:], text],
        lambda text: [text[:9], text[9:]] * 2,
        lambda text: [text[:9], text[:9], text[9:], text[9:]],
        lambda text: ['{"at":{"a', text],
        lambda text: ["{}", text[:9], text[9:]],
        lambda text: [text, "{}"],
    ],
)
def test_streamed_arguments_are_whole_however_they_were_cut_or_repeated(api, cut):
    with ModelServer(in_turn(Call("look", NESTED, "a", cut))) as server:
        assert ask(server, api=api, stream=True).message.calls == (ToolCall("a", "look", NESTED),)


@pytest.mark.parametrize(
    "labels",
    [
        [{"id": "a", "name": "look"}, {"id": "a", "name": "look"}],
        [{"index": 0, "id": "a", "name": "look"}, {"index": 0, "id": "b", "name": "look"}],
        [{"index": 0, "id": "a", "name": "look"}, {"index": 1}],
    ],
)
def test_a_streamed_call_is_one_call_however_its_fragments_are_labelled(labels):
    fragments = [
        {**label, "function": {"name": label.get("name"), "arguments": text}}
        for label, text in zip(labels, (NESTED[:-1], "}"), strict=True)
    ]
    without_a_reason = [*(chunk(tool_calls=[fragment]) for fragment in fragments), "[DONE]"]
    with ModelServer(in_turn(Raw(200, without_a_reason))) as server:
        assert ask(server, retries=0).message.calls == (ToolCall("a", "look", NESTED),)


def test_usage_can_come_inside_a_choice():
    last = chunk("stop", content="ok")
    last["choices"][0]["usage"] = {"prompt_tokens": 9, "completion_tokens": 2}
    with ModelServer(in_turn(Raw(200, [last]))) as server:
        assert ask(server).tokens == Tokens(9, output=2)


@pytest.mark.parametrize(
    ("more", "tokens"),
    [
        ({"cached_tokens": 4}, Tokens(5, 4, 0, 2)),
        ({"prompt_tokens_details": {"cached_tokens": 1, "cache_creation_tokens": 5}}, Tokens(3, 1, 5, 2)),
        ({"cache_read_input_tokens": 70, "cache_creation_input_tokens": 5}, Tokens(9, 70, 5, 2)),
    ],
)
def test_cached_tokens_under_other_names(more, tokens):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, **more}
    with ModelServer(in_turn(completion({"content": "ok"}, usage=usage))) as server:
        assert ask(server).tokens == tokens


@pytest.mark.parametrize(("own_key", "cost"), [(True, 0.75), (False, 0.25)])
def test_with_the_users_own_key_the_upstreams_cost_is_added(own_key, cost):
    usage = {"cost": 0.25, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 0.5}}
    with ModelServer(in_turn(completion({"content": "ok"}, usage=usage))) as server:
        assert ask(server).cost == cost


@pytest.mark.parametrize(("arguments", "finish"), [('{"at": "sk', "length"), ("{}", "stop")])
def test_a_call_that_the_limit_ended_is_cut_off_whatever_the_server_says(wire, arguments, finish):
    with ModelServer(in_turn(Answer(calls=[Call("look", arguments)], usage=Usage(5, 16)))) as server:
        assert ask(server, max_tokens=16, **wire).finish == finish


def test_reasoning_is_passed_on_only_if_the_reply_holds_nothing_else():
    with ModelServer(in_turn(Answer(reasoning="look()"), Answer("ok", reasoning="look()"))) as server:
        assert [ask(server).message.reasoning for _ in range(2)] == ["look()", ""]


@pytest.mark.parametrize("digits_in_a_token", [1, 3])
def test_dropping_even_one_message_is_caught_and_a_prompt_that_fits_is_not(digits_in_a_token):
    context, dropped = 4000, []

    def size(messages):
        return sum(25 + len(re.findall(rf"\d{{1,{digits_in_a_token}}}|[a-z]+|\S", m.text)) for m in messages)

    def like_ollama(seen):
        kept = list(seen.messages)
        while size(kept) > context:
            del kept[1]
        dropped.append(len(kept) < len(seen.messages))
        return Answer("ok", usage=Usage(size(kept), 1))

    async def converse(server):
        messages, overflows = [Message("system", "Rules"), HELLO], []
        async with client_of(server, context_tokens=context) as client:
            while sum(dropped) < 2 and sum(overflows) < 2:
                reply = await client.complete(Request(tuple(messages)), Recorder())
                overflows.append(reply.finish == "overflow")
                messages += [Message("assistant", "go on"), Message("user", "load: 123456, " * 50)]
        return overflows

    with ModelServer(like_ollama) as server:
        overflows = anyio.run(converse, server)
    assert overflows[: len(dropped)] == dropped
    assert any(dropped)
