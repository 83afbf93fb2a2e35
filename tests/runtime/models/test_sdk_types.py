"""Our requests and the scripted replies, held against the types in the makers' own SDKs."""

import importlib
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

import pytest
from pydantic import TypeAdapter
from typing_extensions import get_type_hints, is_typeddict

from driftlab.eventlog.messages import Message
from tests.support.calls import HELLO, LOOK, ask
from tests.support.server import Answer, Call, ModelServer, Usage, in_turn
from tests.support.wires import WIRES

# For each API: the package of its types, the module of its request, its reply and its stream event.
TYPES = {
    "openai-chat": ("openai.types.chat", "completion_create_params", "ChatCompletion", "ChatCompletionChunk"),
    "openai-responses": (
        "openai.types.responses",
        "response_create_params",
        "Response",
        "ResponseStreamEvent",
    ),
    "anthropic": ("anthropic.types", "message_create_params", "Message", "RawMessageStreamEvent"),
}
SETTINGS = {
    "openai-chat": {"temperature": 0.5, "top_p": 0.9, "max_tokens_name": "max_completion_tokens"},
    "openai-responses": {"temperature": 0.5, "top_p": 0.9, "extra_body": {"reasoning": {"summary": "auto"}}},
    "anthropic": {"thinking": 1024, "prompt_cache": "1h"},
}
SENT = {
    "openai-chat": {
        "temperature": 0.5,
        "top_p": 0.9,
        "max_completion_tokens": 2000,
        "reasoning_effort": "low",
    },
    "openai-responses": {"max_output_tokens": 2000, "reasoning": {"effort": "low", "summary": "auto"}},
    "anthropic": {
        "max_tokens": 2000,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"effort": "low"},
        "system": [{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
    },
}


@cache
def fields_of(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def fits(value, kind):
    """Whether JSON has a type. Unlike pydantic, this follows `Iterable` and refuses unknown keys."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(fits(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        fields = fields_of(kind)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        complete = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return complete and all(fits(item, fields[name]) for name, item in value.items())
    if origin is not None and origin is not dict and issubclass(origin, Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(value, origin or kind)


def test_requests_have_the_makers_types_and_hold_every_setting(wire):
    api = wire["api"]
    package, module, _, _ = TYPES[api]
    name = module.title().replace("_", "") + ("Streaming" if wire["stream"] else "NonStreaming")
    request_type = getattr(importlib.import_module(f"{package}.{module}"), name)

    # OpenAI's own chat API has no reasoning to send back.
    answer = Answer("Looking.", [Call("look", {"at": "sky"}, "a")], "" if api == "openai-chat" else "Hmm")
    settings = {"max_tokens": 2000, "effort": "low", **SETTINGS[api], **wire}
    with ModelServer(in_turn(answer)) as server:
        turn = (ask(server, **settings).message, Message("tool", "Blue", call_id="a"))
        history = (Message("system", "Rules"), HELLO, Message("assistant", "Hi"), HELLO, *turn)
        ask(server, *history, tools=[LOOK], **settings)
    body = server.requests[1].body
    assert fits(body, request_type)
    assert not fits(body | {"tools": [{"nme": "look"}]}, request_type)
    assert {name: body[name] for name in SENT[api]} == SENT[api]


@pytest.mark.parametrize("api", TYPES)
@pytest.mark.parametrize("finish", ["stop", "length", "refused"])
def test_scripted_replies_have_the_makers_types(api, finish):
    package, _, reply_type, event_type = TYPES[api]
    types = importlib.import_module(package)
    answer = Answer("Looking.", [Call("look", {"at": "sky"}, "a")], "Hmm", finish, Usage(5, 4, 3, 2, 1))
    assert getattr(types, reply_type).model_validate(WIRES[api].whole(answer, "m")).model == "m"
    events = [event for event in WIRES[api].events(answer, "m") if event != "[DONE]"]
    assert len(adapter_of(package, event_type).validate_python(events)) > 3


@cache
def adapter_of(package, name):
    return TypeAdapter(list[getattr(importlib.import_module(package), name)])
