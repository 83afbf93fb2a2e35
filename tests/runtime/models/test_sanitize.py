"""What earlier turns look like when they go back to a provider."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from driftlab.eventlog.encoding import encode
from driftlab.eventlog.messages import Message, ToolCall
from driftlab.runtime.models.providers.base import OPENAI_CALL_ID
from driftlab.runtime.models.sanitize import well_formed
from tests.support.calls import HELLO, LOOK, ask
from tests.support.server import Answer, Call, ModelServer, Raw, Said, in_turn

THOUGHTFUL = Answer("Let me look.", [Call("look", {"at": "sky"}, "a")], reasoning="private thoughts")
RESULT = Message("tool", "Blue", call_id="a")


def turn(*calls):
    results = (Message("tool", f"Result {number}", call_id=call.id) for number, call in enumerate(calls))
    return (Message("assistant", calls=calls), *results)


def second_request(first_reply, change=lambda message: message, later=None, **profile):
    """What the server sees once its first reply has been through the log and is sent back."""
    with ModelServer(in_turn(first_reply, "ok")) as server:
        message = msgspec.json.decode(encode(ask(server, **profile).message), type=Message)
        ask(server, HELLO, change(message), RESULT, tools=[LOOK], **profile | (later or {}))
    return server.requests[1]


def rewritten(message):
    return replace(message, rewritten=True)


def test_reasoning_goes_back_to_the_model_that_wrote_it(wire):
    seen = second_request(THOUGHTFUL, **wire)
    assert "private thoughts" in json.dumps(seen.body)
    assert seen.messages[1] == Said("assistant", THOUGHTFUL.text, tuple(THOUGHTFUL.calls))


def test_the_native_part_repeats_neither_text_nor_arguments(wire):
    with ModelServer(in_turn(THOUGHTFUL)) as server:
        stored = encode(ask(server, **wire).message).decode()
    assert (stored.count("Let me look."), stored.count("sky")) == (1, 1)


@pytest.mark.parametrize("how", [{"change": rewritten}, {"later": {"model": "another"}}])
def test_reasoning_is_dropped_after_a_rewrite_and_for_another_model(wire, how):
    seen = second_request(THOUGHTFUL, **how, **wire)
    assert "private thoughts" not in json.dumps(seen.body)
    assert "fc_a" not in json.dumps(seen.body)
    assert seen.messages[1] == Said("assistant", THOUGHTFUL.text, tuple(THOUGHTFUL.calls))


def test_anthropic_blocks_go_back_untouched_and_in_order():
    blocks = [
        {"type": "thinking", "thinking": "First", "signature": "s1"},
        {"type": "text", "text": "One. "},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Two."},
        {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "sky"}},
    ]
    seen = second_request(Raw(200, {"content": blocks}), api="anthropic")
    assert seen.body["messages"][1]["content"] == blocks


def test_a_responses_message_keeps_its_phase_even_after_a_rewrite():
    item = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "phase": "commentary",
    }
    item["content"] = [{"type": "output_text", "text": "Looking.", "annotations": []}]
    raw = Raw(200, {"output": [item]})
    assert second_request(raw, api="openai-responses").body["input"][1] == item
    plain = {"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert second_request(raw, rewritten, api="openai-responses").body["input"][1] == plain


def test_gemini_gets_its_signature_or_the_placeholder():
    def signature(seen):
        return seen.body["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]

    call = {"id": "a", "function": {"name": "look"}, "extra_content": {"google": {"thought_signature": "s1"}}}
    signed = Raw(200, {"choices": [{"message": {"tool_calls": [call]}}]})
    assert signature(second_request(signed)) == "s1"
    assert signature(second_request(signed, rewritten)) == "skip_thought_signature_validator"
    assert signature(second_request(THOUGHTFUL, later={"model": "gemini-3"})).startswith("skip_")


@pytest.mark.parametrize("how", [{"change": rewritten}, {"later": {"model": "deepseek-chat"}}])
def test_deepseek_gets_empty_reasoning_where_there_is_none_to_send(how):
    assert second_request(THOUGHTFUL, **how).body["messages"][1]["reasoning_content"] == ""


def test_streamed_reasoning_details_are_joined_and_sent_back():
    parts = [{"text": "Hm"}, {"text": "m"}, {"signature": "s1"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **part}]} for part in parts]
    last = {"delta": {"content": "ok", "reasoning": "Hmm"}, "finish_reason": "stop"}
    stream = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [last]}]
    details = [{"type": "reasoning.text", "index": 0, "text": "Hmm", "signature": "s1"}]
    sent = second_request(Raw(200, stream)).body["messages"][1]
    assert sent == {"role": "assistant", "content": "ok", "reasoning_details": details}


def test_no_broken_turn_blocks_the_conversation(wire):
    history = (
        HELLO,
        *turn(ToolCall("", "", '{"at": '), ToolCall("", "look here!", "[1]"), ToolCall("a b", "x" * 999, "")),
        *turn(ToolCall("call_3", "look", '{"at": NaN}'), ToolCall("call_3", "look", r'{"at": "\ud800"}')),
        *turn(ToolCall("call_3", "look", json.dumps({"at": "x" * 2_000_000}))),
        *turn(ToolCall("deep", "look", '{"at":' + "[" * 500 + "]" * 500 + "}")),
        *turn(*[ToolCall("many", "look", "{}")] * 1000),
        Message("assistant", " ", (ToolCall("unanswered", "look", "{}"),)),
        Message("user", ""),
        Message("assistant"),
        Message("tool", "Nobody asked", call_id="nobody"),
    )
    with ModelServer(in_turn("ok")) as server:
        assert ask(server, *history, tools=[LOOK], **wire).message.text == "ok"
    seen = server.requests[0]
    assert int(seen.headers["content-length"]) < 40_000
    assert [said.text for said in seen.messages[2:5]] == ["Result 0", "Result 1", "Result 2"]
    assert [said.call_id for said in seen.messages[2:5]] == [call.id for call in seen.messages[1].calls]
    assert seen.last == Said("user", "Nobody asked")


ids = st.sampled_from(["", "a", "b", "call00000", "call00001", "not an id"])
calls = st.builds(ToolCall, ids, st.sampled_from(["look", ""]), st.sampled_from(["{}", "{", ""]))
messages = st.one_of(
    st.builds(Message, st.just("user"), st.sampled_from(["", "text"])),
    st.builds(Message, st.just("assistant"), st.just(""), st.lists(calls, max_size=3).map(tuple)),
    st.builds(Message, st.just("tool"), st.just("result"), call_id=ids),
)


@given(st.lists(messages, max_size=8), st.lists(messages, max_size=4))
@settings(derandomize=True, max_examples=100, deadline=None)
def test_later_turns_never_change_what_was_sent_before(earlier, later):
    before = well_formed(earlier, "openai-chat", "m", OPENAI_CALL_ID)
    after = well_formed([*earlier, Message("assistant", "text"), *later], "openai-chat", "m", OPENAI_CALL_ID)
    assert after[: len(before)] == before
    made = [call.id for message in after for call in message.calls]
    assert sorted(set(made)) == sorted(made) == sorted(m.call_id for m in after if m.role == "tool")
