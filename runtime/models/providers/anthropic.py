"""Anthropic Messages.

A `native` body lists the content blocks in order, less the text and the calls that the message holds.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from ....eventlog.messages import Finish, Message, Native, Reply, Tokens, Tool, ToolCall
from ...config.model_profile import ANTHROPIC_MAX_TOKENS, ModelProfile
from .base import Incomplete, Json, arguments_text, count, described, figure
from .fragments import joined_arguments

_FINISHES: dict[str | None, Finish] = {
    "max_tokens": "length",
    "refusal": "refused",
    "model_context_window_exceeded": "overflow",
}
_DELTA_FIELDS = {"text": "text", "thinking": "thinking", "signature": "signature", "partial_json": "input"}
_THINKING = ("thinking", "redacted_thinking")


class _Block(Struct):
    type: str
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None


class _AnthropicMessage(Struct):
    content: list[_Block] | None
    stop_reason: str | None = None


class AnthropicMessages:
    """The `anthropic` wire format."""

    call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")
    one_call = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}

    def __init__(self, profile: ModelProfile) -> None:
        self._profile = profile
        # Anthropic's own tools take an address without the version, and most others take one with it.
        self.route = "/messages" if profile.endpoint().endswith("/v1") else "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def settings(self, stream: bool) -> Json:
        profile = self._profile
        thinking = None
        if isinstance(profile.thinking, int):
            thinking = {"type": "enabled", "budget_tokens": profile.thinking}
        elif profile.thinking:
            thinking = {"type": profile.thinking}
        return {
            "max_tokens": profile.max_tokens or ANTHROPIC_MAX_TOKENS,
            "thinking": thinking,
            "output_config": {"effort": profile.effort} if profile.effort else None,
        }

    def conversation(
        self, messages: Sequence[Message], tools: Sequence[Tool], marks: Mapping[int, Json]
    ) -> Json:
        body: Json = {}
        turns: list[Json] = []
        for index, message in enumerate(messages):
            blocks, role = list(_blocks(message)), "assistant" if message.role == "assistant" else "user"
            if index in marks:
                blocks[-1] |= marks[index]
            if message.role == "system" and index == 0 and len(messages) > 1:
                body["system"] = blocks
            elif turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        body["messages"] = turns
        if tools:
            body["tools"] = [{**described(tool), "input_schema": tool.parameters} for tool in tools]
        return body

    def assemble(self, events: Iterable[Json], body: Json) -> None:
        blocks: dict[int, Json] = {}
        fragments: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            kind = event.get("type")
            if kind == "error" or event.get("error"):
                body["error"] = event.get("error") or event
                return
            if kind == "message_start":
                body["usage"] = dict(event["message"].get("usage") or {})
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "content_block_delta":
                for name in _DELTA_FIELDS.keys() & event["delta"].keys():
                    fragments[event["index"], _DELTA_FIELDS[name]].append(event["delta"][name])
            elif kind == "message_delta":
                body["stop_reason"] = event["delta"].get("stop_reason")
                totals = {name: value for name, value in (event.get("usage") or {}).items() if value}
                body["usage"] = body.get("usage", {}) | totals
            elif kind == "message_stop":
                body["content"] = _joined(blocks, fragments)
                return
        raise Incomplete("the stream ended before the reply did")

    def tokens(self, usage: Any) -> Tokens | None:
        if steps := steps_of(usage):
            return sum(filter(None, map(self.tokens, steps)), Tokens())
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        fresh, cached, written, output = (count(usage, name) for name in names)
        if not fresh + cached + written or figure(usage, "output_tokens") is None:
            return None
        long = figure(usage, "cache_creation", "ephemeral_1h_input_tokens")
        if long is None:
            long = written if self._profile.prompt_cache == "1h" else 0
        return Tokens(fresh, cached, written, output, min(int(long), written))

    def reply(self, body: Json) -> Reply:
        given = msgspec.convert(body, _AnthropicMessage)
        blocks = given.content or []
        texts = [block.text or "" for block in blocks if block.type == "text"]
        calls = tuple(
            ToolCall(block.id or "", block.name or "", arguments_text(block.input))
            for block in blocks
            if block.type == "tool_use"
        )
        native = None
        if any(block.type in _THINKING for block in blocks):
            layout = list(_layout(body["content"], repeat_text=len(texts) > 1))
            native = Native(self._profile.api, self._profile.model, layout)
        reasoning = "".join(block.thinking or "" for block in blocks)
        message = Message("assistant", "".join(texts), calls, native=native, reasoning=reasoning)
        return Reply(message, _FINISHES.get(given.stop_reason, "stop"))


def steps_of(usage: Any) -> list[Json]:
    """The usage of each step of a call that took several, as for a compaction. The totals leave some out."""
    steps = usage.get("iterations") if isinstance(usage, dict) else None
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def _joined(blocks: dict[int, Json], fragments: dict[tuple[int, str], list[str]]) -> list[Json]:
    """A call's input stays text, so one that was cut off is still the model's reply."""
    for (index, name), parts in fragments.items():
        text = joined_arguments(parts) if name == "input" else "".join(parts)
        if text:
            blocks[index][name] = text if name == "input" else (blocks[index].get(name) or "") + text
    return list(blocks.values())


def _layout(blocks: list[Json], repeat_text: bool) -> Iterator[Json]:
    """What `native` keeps of a reply's blocks: thinking in full, and only the position of the rest."""
    for block in blocks:
        kind = block["type"]
        if kind == "text" and repeat_text:
            yield {"type": kind, "text": block.get("text") or ""}
        elif kind in ("text", "tool_use"):
            yield {"type": kind}
        elif kind in _THINKING and block.get("signature") != "":  # thinking that was cut off is unsigned
            yield block


def _blocks(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
        return
    calls = (
        {"type": "tool_use", "id": call.id, "name": call.name, "input": msgspec.json.decode(call.arguments)}
        for call in message.calls
    )
    layout = [{"type": "text"}]
    if message.native and not message.rewritten:
        layout = message.native.body
    for block in layout:
        if block["type"] == "text":
            text = block.get("text", message.text)
            if text and not text.isspace():
                yield {"type": "text", "text": text}
        elif block["type"] != "tool_use":
            yield block
        elif call := next(calls, None):
            yield call
    yield from calls
