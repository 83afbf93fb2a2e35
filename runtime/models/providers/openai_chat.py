"""OpenAI Chat Completions, and the many servers that speak it.

A `native` body holds the message's reasoning fields, and under `calls` each call's `extra_content`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from ....eventlog.messages import Finish, Message, Native, Reply, Tokens, Tool, ToolCall
from ...config.model_profile import ModelProfile
from .base import OPENAI_CALL_ID, Incomplete, Json, arguments_text, bearer, described, openai_tokens

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "model_length": "overflow",
    "model_context_window_exceeded": "overflow",
}
_SERVER_GAVE_UP = ("error", "abort", "insufficient_system_resource")
_STREAMED_TEXT = ("content", "refusal", "reasoning", "reasoning_content")
_GEMINI_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Call(Struct):
    id: str | int | None = None
    index: int | None = None
    function: _Function | None = None
    extra_content: Any = None


class _ChatPart(Struct):
    type: str = "text"
    text: str = ""


class _ChatMessage(Struct):
    content: str | list[_ChatPart] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: list[Json] | None = None
    extra_content: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.content, list):
            self.content = "".join(part.text for part in self.content if part.type == "text")


class _Choice(Struct):
    message: _ChatMessage | None = None
    delta: _ChatMessage | None = None
    finish_reason: str | None = None
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice] | None = None


class OpenAIChat:
    """The `openai-chat` wire format."""

    route = "/chat/completions"
    call_id = OPENAI_CALL_ID

    def __init__(self, profile: ModelProfile) -> None:
        self._profile = profile
        self._host = urlsplit(profile.endpoint()).hostname or ""
        model = profile.model.lower().removeprefix("models/")
        self._is_gemini = model.startswith("gemini")
        self._is_deepseek = self._host == "api.deepseek.com" or model.startswith("deepseek")

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key)

    def settings(self, stream: bool) -> Json:
        profile = self._profile
        # OpenAI's reasoning models refuse the old name, and several other servers ignore the new one.
        at_openai = re.search(r"(^|\.)(openai\.com|azure\.com|azure\.us)$", self._host)
        limit = profile.max_tokens_name or ("max_completion_tokens" if at_openai else "max_tokens")
        return {
            limit: profile.max_tokens,
            "reasoning_effort": profile.effort,
            "stream_options": {"include_usage": True} if stream else None,
        }

    def conversation(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Json:
        body: Json = {"messages": [self._message(message, bool(tools)) for message in messages]}
        if tools:
            functions = ({**described(tool), "parameters": tool.parameters} for tool in tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        return body

    def _message(self, message: Message, with_tools: bool) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        sent: Json = {"role": message.role, "content": message.text}
        if message.role != "assistant":
            return sent
        native = message.native.body if message.native else {}
        kept = {} if message.rewritten else dict(native)
        extras = kept.pop("calls", ())
        # Where reasoning was dropped or never existed, these two still demand something in its place.
        if with_tools and (self._is_deepseek or "reasoning_content" in native):
            sent["reasoning_content"] = ""
        if not extras and (self._is_gemini or "calls" in native):
            extras = [_GEMINI_UNSIGNED]
        if message.calls:
            sent["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in message.calls
            ]
            for call, extra in zip(sent["tool_calls"], extras, strict=False):
                if extra:
                    call["extra_content"] = extra
        return sent | kept

    def assemble(self, events: Iterable[Json], body: Json) -> None:
        message, finish = _Streamed(), None
        for event in events:
            body.update({name: event[name] for name in ("usage", "error") if event.get(name)})
            for choice in msgspec.convert(event, _Completion).choices or ():
                message.add(choice.delta or _ChatMessage())
                finish = choice.finish_reason or finish
                body["error"] = body.get("error") or choice.error
            if body.get("error"):
                return
        if finish is None:
            raise Incomplete("the stream ended before the reply did")
        body["choices"] = [{"message": message.whole(), "finish_reason": finish}]

    def tokens(self, usage: Any) -> Tokens | None:
        return openai_tokens(usage, "prompt_tokens", "completion_tokens")

    def reply(self, body: Json) -> Reply:
        choice = next(iter(msgspec.convert(body, _Completion).choices or ()), _Choice())
        reason = (choice.finish_reason or "").lower().partition(":")[0]
        if choice.error or reason in _SERVER_GAVE_UP:
            raise Incomplete(f"the server gave up on the reply: {choice.error or reason}")
        if choice.message is None and reason not in _FINISHES:
            raise Incomplete("the reply holds no message")
        given = choice.message or _ChatMessage()
        calls = tuple(map(_call, given.tool_calls or ()))
        text = str(given.content or given.refusal or "")
        kept = _reasoning(given)
        native = Native(self._profile.api, self._profile.model, kept) if kept else None
        finish = "refused" if given.refusal else _FINISHES.get(reason, "stop")
        return Reply(Message("assistant", text, calls, native=native), finish)


def _call(call: _Call) -> ToolCall:
    function = call.function or _Function()
    return ToolCall(str(call.id or ""), function.name or "", arguments_text(function.arguments))


def _reasoning(message: _ChatMessage) -> Json:
    kept = {
        # Servers that give reasoning twice need only one form back.
        "reasoning": None if message.reasoning_details or message.reasoning_content else message.reasoning,
        "reasoning_content": message.reasoning_content,
        "reasoning_details": message.reasoning_details,
        "extra_content": message.extra_content,
    }
    extras = [call.extra_content for call in message.tool_calls or ()]
    kept["calls"] = extras if any(extras) else None
    return {name: value for name, value in kept.items() if value}


class _Streamed:
    """A message that arrives in fragments."""

    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._extra_content = None
        self._calls: list[Json] = []
        self._open_calls: dict[int | None, Json] = {}

    def add(self, delta: _ChatMessage) -> None:
        for name in _STREAMED_TEXT:
            text = getattr(delta, name)
            if isinstance(text, str):
                self._texts[name].append(text)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        for call in delta.tool_calls or ():
            self._add_call(call)
        self._extra_content = delta.extra_content or self._extra_content

    def whole(self) -> Json:
        for call in self._calls:
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
        message: Json = {name: "".join(parts) for name, parts in self._texts.items()}
        return message | {
            "tool_calls": self._calls,
            "reasoning_details": self._details,
            "extra_content": self._extra_content,
        }

    def _add_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        continues = last and all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not continues or "data" in detail:  # an encrypted detail always comes whole
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if value:
                last[name] = f"{last.get(name) or ''}{value}" if name in ("text", "summary") else value

    def _add_call(self, fragment: _Call) -> None:
        function = fragment.function or _Function()
        call = self._open_calls.get(fragment.index)
        # Some servers give every call the same index, or none. A named fragment with a new id opens one.
        opens = function.name and call and call["function"]["name"]
        if call is None or (opens and (fragment.index is None or fragment.id not in (None, "", call["id"]))):
            call = self._open_calls[fragment.index] = {"id": None, "function": {"name": "", "arguments": []}}
            self._calls.append(call)
        call["id"] = call["id"] or fragment.id
        call["extra_content"] = fragment.extra_content or call.get("extra_content")
        if function.name and function.name != call["function"]["name"]:
            call["function"]["name"] += function.name
        call["function"]["arguments"].append(arguments_text(function.arguments))
