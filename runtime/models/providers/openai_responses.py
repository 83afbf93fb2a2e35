"""OpenAI Responses, used without state on the server.

A `native` body lists the output items in order, less the text and the calls that the message holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from ....eventlog.messages import Finish, Message, Native, Reply, Tokens, Tool, ToolCall
from ...config.model_profile import ModelProfile
from .base import (
    OPENAI_CALL_ID,
    Incomplete,
    Json,
    arguments_text,
    bearer,
    content,
    count,
    described,
    openai_tokens,
    turns,
)

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_IN_MESSAGE = ("content", "call_id", "name", "arguments")


class _OutputPart(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str
    content: list[_OutputPart] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    encrypted_content: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text or part.refusal or "" for part in self.content or ())


class _Details(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Details | None = None


class OpenAIResponses:
    """The `openai-responses` wire format."""

    route = "/responses"
    call_id = OPENAI_CALL_ID
    one_call = {"parallel_tool_calls": False}

    def __init__(self, profile: ModelProfile) -> None:
        self._profile = profile

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key)

    def settings(self, stream: bool) -> Json:
        profile = self._profile
        return {
            "max_output_tokens": profile.max_tokens,
            "reasoning": {"effort": profile.effort} if profile.effort else None,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }

    def conversation(
        self, messages: Sequence[Message], tools: Sequence[Tool], marks: Mapping[int, Json]
    ) -> Json:
        body: Json = {"input": []}
        for turn in turns(messages):
            body["input"] += _items(turn[0][1], content(turn, marks, "input_text"))
        if tools:
            # Left to itself, this API makes a schema strict, and so every optional argument required.
            body["tools"] = [
                {"type": "function", **described(tool), "parameters": tool.parameters, "strict": False}
                for tool in tools
            ]
        return body

    def assemble(self, events: Iterable[Json], body: Json) -> None:
        items = []
        for event in events:
            kind = event.get("type")
            if kind == "error" or event.get("error"):
                body["error"] = event.get("error") or event
                return
            if kind == "response.output_item.done":
                items.append(event["item"])
            elif kind in _LAST_EVENTS:
                body.update(event["response"])
                body["output"] = items + (body.get("output") or [])[len(items) :]
                return
        raise Incomplete("the stream ended before the reply did")

    def tokens(self, usage: Any) -> Tokens | None:
        return openai_tokens(usage, "input_tokens", "output_tokens")

    def reply(self, body: Json) -> Reply:
        response = msgspec.convert(body, _Response)
        if response.status not in (None, "completed", "incomplete"):
            raise Incomplete(f"the reply has the status `{response.status}`")
        said = [item for item in response.output if item.type == "message"]
        calls = tuple(
            ToolCall(item.call_id or "", item.name or "", arguments_text(item.input or item.arguments))
            for item in response.output
            if item.type in ("function_call", "custom_tool_call")
        )
        needs_layout = any(item.phase or _is_reasoning(item) for item in response.output)
        layout = list(_layout(response.output, body["output"], repeat_text=len(said) > 1))
        native = Native(self._profile.api, self._profile.model, layout) if needs_layout else None
        text = "\n\n".join(item.text for item in said)
        # llama.cpp calls a reply "completed" even when it stopped at the limit.
        limit = self._profile.max_tokens
        at_limit = count(body, "usage", "output_tokens") == limit and not calls
        reasoning = "".join(item.text for item in response.output if item.type == "reasoning")
        message = Message("assistant", text, calls, native=native, reasoning=reasoning)
        return Reply(message, _finish(response, at_limit))


def _finish(response: _Response, at_limit: bool) -> Finish:
    reason = response.incomplete_details and response.incomplete_details.reason
    if reason == "content_filter" or any(p.refusal for item in response.output for p in item.content or ()):
        return "refused"
    return "length" if at_limit or response.status == "incomplete" else "stop"


def _is_reasoning(item: _Item) -> bool:
    """A reasoning item that is only an id cannot go back, since the server stored nothing under it."""
    return item.type == "reasoning" and bool(item.encrypted_content or item.content)


def _layout(items: list[_Item], given: list[Json], repeat_text: bool) -> Iterator[Json]:
    """What `native` keeps of a reply's items: reasoning in full, and the rest without their content."""
    for item, whole in zip(items, given, strict=True):
        if _is_reasoning(item) or (item.type == "message" and repeat_text):
            yield whole
        elif item.type in ("message", "function_call"):
            yield {name: value for name, value in whole.items() if name not in _IN_MESSAGE}


def _items(message: Message, said: str | list[Json]) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": said}
    elif message.native and not message.rewritten:
        yield from _native_items(message, message.native.body)
    else:
        # Without their reasoning, items must also go without their ids.
        if message.text:
            layout = message.native.body if message.native else ()
            phases = [{"phase": item["phase"]} for item in layout if item.get("phase")]
            phase = phases[-1] if phases else {}
            yield {"type": "message", "role": message.role, "content": said, **phase}
        yield from map(_call, message.calls)


def _native_items(message: Message, layout: list[Json]) -> list[Json]:
    items, calls = [], iter(message.calls)
    for item in layout:
        if item["type"] == "message":
            items.append(
                {"content": [{"type": "output_text", "text": message.text, "annotations": []}]} | item
            )
        elif item["type"] != "function_call":
            items.append(item)
        elif call := next(calls, None):
            items.append(item | _call(call))
    while items and items[-1]["type"] == "reasoning":  # refused unless something follows it
        items.pop()
    return items


def _call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
