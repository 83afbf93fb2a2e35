"""Calls that an agent's own client wrote, as the log stores them.

Such a call goes to the provider in its own format, with no translation. It is logged as a `Request` whose
first message holds the body's settings and whose others hold the items of its conversation, one each. So a
conversation that grows is stored once, and the body can be rebuilt exactly. The reply's message keeps the
whole response, which is what the agent is sent, then and on every resume.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from ...eventlog.encoding import encode, safe
from ...eventlog.messages import Message, Native, Request, ToolCall
from ..config.model_profile import ModelProfile
from ..replies.reasoning import reasoning_of
from .providers.base import Json, arguments_text, is_event_stream


class Route(NamedTuple):
    api: str
    """The wire format that its replies are read in."""
    items: str
    """The key of the body that holds the conversation."""


ROUTES = {
    "/chat/completions": Route("openai-chat", "messages"),
    "/responses": Route("openai-responses", "input"),
    "/messages": Route("anthropic", "messages"),
    "/embeddings": Route("openai-chat", "input"),
}
EMBEDDINGS = "/embeddings"

MAX_REQUEST_BYTES = 64_000_000

_NOT_PASSED_ON = re.compile(
    r"host|connection|keep-alive|upgrade|te|trailer|expect|transfer-encoding|accept-encoding|content-.*|proxy-.*"
    r"|authorization|(x-)?api-key|(set-)?cookie|date|server|alt-svc|location"
)
"""The headers that belong to one connection or one body, or that bear credentials."""


@dataclass(eq=False)
class ClientCall:
    """One HTTP request of an agent's own client, and what has become of it. Only its body is logged."""

    method: str = "POST"
    path: str = ""
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    data: bytes = b""
    is_waiting: Callable[[], bool] = lambda: True
    """Whether the client still listens."""
    is_stream: bool = False
    holds_key: bool = False
    is_live: bool = False
    """It went to the provider, and was not answered from the log."""
    was_held_up: bool = False
    """An attempt at it failed, or had to wait for a provider that was throttling."""
    reply_headers: dict[str, str] = field(default_factory=dict)
    is_delivered: bool = False

    @property
    def is_abandoned(self) -> bool:
        return not self.is_delivered and not self.is_waiting()

    @property
    def is_retry(self) -> bool:
        """OpenAI's and Anthropic's clients say so."""
        return self.headers.get("x-stainless-retry-count", "0") != "0"


def passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not _NOT_PASSED_ON.fullmatch(name)}


def spliced(call: ClientCall, own: Json, sent: Json) -> bytes:
    """The body to send, in the client's own bytes wherever it says what the client said."""
    try:
        written = {} if call.holds_key else msgspec.json.decode(call.data, type=dict[str, msgspec.Raw])
    except ValueError:  # such as a lone surrogate, which providers refuse too
        written = {}
    if written and sent == own:
        return call.data
    names = [name for name in written | sent if name in sent]
    is_kept = {name for name in written if name in sent and sent[name] == own.get(name)}
    return encode({name: written[name] if name in is_kept else sent[name] for name in names})


class RawReply(NamedTuple):
    """A provider's response, as the agent gets it."""

    status: int
    text: str

    @property
    def is_stream(self) -> bool:
        return is_event_stream(self.text[:1024].encode())


def error_reply(status: int, message: str) -> RawReply:
    """An error of our own, in a form that both OpenAI's and Anthropic's clients read."""
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return RawReply(status, encode(error).decode())


def serves(profile: ModelProfile, route: str) -> bool:
    """OpenAI's routes share an address and a key. Anthropic's has its own."""
    return (profile.api == "anthropic") == (ROUTES[route].api == "anthropic")


def as_request(route: str, body: Json) -> Request:
    key = ROUTES[route].items
    items = body.get(key)
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        return Request((_settings_message(route, body, text=items if isinstance(items, str) else ""),))
    settings = {name: value for name, value in body.items() if name != key}
    system = _text_in(body.get("instructions") or body.get("system"))
    return Request(
        (_settings_message(route, settings, system), *(_item_message(route, item) for item in items))
    )


def route_of(request: Request) -> str | None:
    """None for a request that driftlab wrote."""
    native = request.messages[0].native if request.messages else None
    return native.api if native and native.api in ROUTES else None


def body_of(request: Request) -> Json:
    """The body that `as_request` was given."""
    first, *others = request.messages
    assert first.native is not None
    if not others:
        return dict(first.native.body)
    items = [
        each.native.body if each.native else {"role": each.role, "content": each.text} for each in others
    ]
    return first.native.body | {ROUTES[first.native.api].items: items}


def as_recordable(route: str, body: Json) -> Json:
    """A call whose reply comes at once and says what it cost. Its client reads that as well as any."""
    if route == "/chat/completions" and body.get("stream"):
        return body | {"stream_options": {**(body.get("stream_options") or {}), "include_usage": True}}
    return body | {"background": False} if body.get("background") else body


def with_response(message: Message, route: str, reply: RawReply) -> Message:
    native = Native(route, "", list(reply))
    return Message("assistant", message.text, message.calls, native=native, reasoning=reasoning_of(message))


def is_error(message: Message) -> bool:
    """Whether the provider answered with an error. Only one that is the model's own fault becomes a reply."""
    return message.native is not None and RawReply(*message.native.body).status >= 400


def response_to(route: str, body: Json, message: Message) -> RawReply:
    """What the agent is sent. It does not get the last chunk of a chat stream unless it asked for usage."""
    assert message.native is not None
    reply = RawReply(*message.native.body)
    asked_for_usage = (body.get("stream_options") or {}).get("include_usage")
    if route != "/chat/completions" or not reply.is_stream or asked_for_usage:
        return reply
    chunks = (chunk for chunk in reply.text.split("\n\n") if not _is_only_usage(chunk))
    return RawReply(reply.status, "\n\n".join(chunks))


def _is_only_usage(chunk: str) -> bool:
    packed = chunk.replace(" ", "")
    return '"choices":[]' in packed and '"usage":{' in packed


def _settings_message(route: str, settings: Json, text: str) -> Message:
    return Message("system", safe(text), native=Native(route, "", settings))


def _item_message(route: str, item: Json) -> Message:
    """An item as a message that people can read, with the item itself unless the text says it all."""
    role, content = item.get("role"), item.get("content")
    if len(item) == 2 and role in ("system", "user", "assistant") and isinstance(content, str):
        return Message(role, content)
    native = Native(route, "", item)
    if role == "tool" or str(item.get("type")).endswith("_call_output"):
        call_id = str(item.get("tool_call_id") or item.get("call_id"))
        return Message("tool", _text_in(content or item.get("output")), call_id=call_id, native=native)
    if role in ("user", "system", "developer"):
        return Message("user" if role == "user" else "system", _text_in(content), native=native)
    return Message("assistant", _text_in(content), _calls_in(item), native=native)


def _text_in(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_in, content)))
    if isinstance(content, dict):
        return _text_in(content.get("text") or content.get("content"))
    return content if isinstance(content, str) else ""


def _calls_in(item: Json) -> tuple[ToolCall, ...]:
    """The tool calls of an assistant's item, in any of the three formats."""
    calls = []
    for part in (item, *_dicts(item.get("tool_calls")), *_dicts(item.get("content"))):
        function = part["function"] if isinstance(part.get("function"), dict) else part
        if part.get("type") in ("function", "function_call", "custom_tool_call", "tool_use"):
            arguments = arguments_text(function.get("arguments", function.get("input")))
            calls.append(
                ToolCall(str(part.get("call_id") or part.get("id")), str(function.get("name")), arguments)
            )
    return tuple(calls)


def _dicts(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
