"""OpenAI Chat Completions, and the many servers that speak it.

A `native` body holds the message's reasoning fields, and under `calls` each call's `extra_content`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ....eventlog.messages import Finish, Message, Native, Reply, Tokens, Tool, ToolCall
from ...config.model_profile import ModelProfile
from .base import (
    END_OF_STREAM,
    OPENAI_CALL_ID,
    GaveUp,
    Incomplete,
    Json,
    arguments_text,
    bearer,
    content,
    described,
    openai_tokens,
    turns,
)
from .fragments import joined_arguments, only_json_object

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "safety": "refused",
    "prohibited_content": "refused",
    "recitation": "refused",
    "sensitive": "refused",
    "model_length": "overflow",
    "model_context_window_exceeded": "overflow",
}
_GAVE_UP = re.compile("error|abort|timeout|insufficient_system_resource|malformed_|unexpected_tool_call")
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
    function_call: _Function | None = None
    """The older form of a call, which some servers still give."""
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: list[Json] | None = None
    extra_content: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.content, list):
            self.content = "".join(part.text for part in self.content if part.type == "text")
        function = self.function_call
        if function and (function.name or function.arguments) and not self.tool_calls:
            self.tool_calls = [_Call(index=0, function=function)]


class _Choice(Struct):
    message: _ChatMessage | None = None
    delta: _ChatMessage | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None
    """What OpenRouter's upstream said. It can be an error where `finish_reason` is `stop`."""
    error: Any = None
    usage: Any = None


class _Completion(Struct):
    choices: list[_Choice] | None = None


class OpenAIChat:
    """The `openai-chat` wire format."""

    route = "/chat/completions"
    call_id = OPENAI_CALL_ID
    one_call = {"parallel_tool_calls": False}

    def __init__(self, profile: ModelProfile) -> None:
        self._profile = profile
        self._host = urlsplit(profile.endpoint()).hostname or ""
        model = profile.model.lower().removeprefix("models/")
        self.is_openai = bool(re.search(r"(^|\.)(openai\.com|azure\.com|azure\.us)$", self._host))
        self._is_gemini = model.startswith("gemini")
        self._is_deepseek = self._host == "api.deepseek.com" or model.startswith("deepseek")

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key)

    def settings(self, stream: bool) -> Json:
        profile = self._profile
        # OpenAI's reasoning models refuse the old name, and several other servers ignore the new one.
        limit = profile.max_tokens_name or ("max_completion_tokens" if self.is_openai else "max_tokens")
        return {
            limit: profile.max_tokens,
            "reasoning_effort": profile.effort,
            "stream_options": {"include_usage": True} if stream else None,
        }

    def conversation(
        self, messages: Sequence[Message], tools: Sequence[Tool], marks: Mapping[int, Json]
    ) -> Json:
        if marks:
            sent = [self._message(t[0][1], content(t, marks, "text"), bool(tools)) for t in turns(messages)]
        else:  # then no message is in parts, and looking for them would add a twentieth to a call's CPU
            sent = [self._message(message, message.text, bool(tools)) for message in messages]
        body: Json = {"messages": sent}
        if tools:
            functions = ({**described(tool), "parameters": tool.parameters} for tool in tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        return body

    def _message(self, message: Message, said: str | list[Json], with_tools: bool) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": said}
        sent: Json = {"role": message.role, "content": said}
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
        message, reasons, is_done = _Streamed(), {}, False
        unstreamed = None
        for event in events:
            is_done = event is END_OF_STREAM
            body.update({name: event[name] for name in ("usage", "error", "service_tier") if event.get(name)})
            for choice in msgspec.convert(event, _Completion).choices or ():
                message.add(choice.delta or _ChatMessage())
                unstreamed = choice.message or unstreamed
                reasons |= _reasons(choice)
                body["error"] = body.get("error") or choice.error
                body["usage"] = event.get("usage") or choice.usage or body.get("usage")
            if body.get("error"):
                return
        if unstreamed and message.is_empty:  # some servers send the whole message in one event
            message.add(unstreamed)
        whole = message.whole()
        # Some servers give no reason. A proxy also ends a broken stream with [DONE], so that is not enough.
        arguments = [call["function"]["arguments"] for call in whole["tool_calls"]]
        calls_are_whole = bool(arguments) and all(map(only_json_object, arguments))
        if not reasons and not (is_done and (body.get("usage") or calls_are_whole)):
            raise Incomplete("the stream ended before the reply did")
        body["choices"] = [{"message": whole, **reasons}]

    def tokens(self, usage: Any) -> Tokens | None:
        tokens = openai_tokens(usage, "prompt_tokens", "completion_tokens")
        if tokens and self._profile.prompt_cache == "1h":  # this API does not say for how long it wrote
            return replace(tokens, long_cache_write=tokens.cache_write)
        return tokens or openai_tokens(usage, "input_tokens", "output_tokens")

    def reply(self, body: Json) -> Reply:
        choice = next(iter(msgspec.convert(body, _Completion).choices or ()), _Choice())
        body["usage"] = body.get("usage") or choice.usage
        reasons = list(_reasons(choice).values())
        words = (reason.lower().partition(":")[0] for reason in reasons)
        finishes: list[Finish] = [_FINISHES[word] for word in words if word in _FINISHES]
        if choice.error:
            raise GaveUp(choice.error)
        if not finishes and _GAVE_UP.search(" ".join(reasons).lower()):
            raise GaveUp(f"the server gave up on the reply: {', '.join(reasons)}")
        if choice.message is None and not finishes:
            raise GaveUp(f"the reply holds no message: {arguments_text(body)}")
        given = choice.message or _ChatMessage()
        calls = tuple(map(_call, given.tool_calls or ()))
        text = str(given.content or given.refusal or "")
        kept = _reasoning(given)
        native = Native(self._profile.api, self._profile.model, kept) if kept else None
        reasoning = arguments_text(given.reasoning_content or given.reasoning)
        message = Message("assistant", text, calls, native=native, reasoning=reasoning)
        if given.refusal:
            return Reply(message, "refused")
        return Reply(message, finishes[0] if finishes else "stop")


def _reasons(choice: _Choice) -> dict[str, str]:
    given = {"finish_reason": choice.finish_reason, "native_finish_reason": choice.native_finish_reason}
    return {name: str(reason) for name, reason in given.items() if reason}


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

    @property
    def is_empty(self) -> bool:
        return not self._calls and not any(self._texts.get("content", ()))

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
            call["function"]["arguments"] = joined_arguments(call["function"]["arguments"])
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
        last = self._calls[-1] if self._calls else None
        if call is None and last and not function.name and fragment.id in (None, "", last["id"]):
            call = last  # some servers count fragments in `index`, or give it only once
        if call is None or _opens_another(fragment, call):
            call = self._open_calls[fragment.index] = {"id": None, "function": {"name": "", "arguments": []}}
            self._calls.append(call)
        call["id"] = call["id"] or fragment.id
        call["extra_content"] = fragment.extra_content or call.get("extra_content")
        name_so_far = call["function"]["name"]
        if function.name:
            is_repeated = function.name.startswith(name_so_far)
            call["function"]["name"] = function.name if is_repeated else name_so_far + function.name
        call["function"]["arguments"].append(arguments_text(function.arguments))


def _opens_another(fragment: _Call, call: Json) -> bool:
    """Some servers give all calls one index, or none. Others repeat the name, with a new id each time."""
    name = fragment.function and fragment.function.name
    name_so_far, arguments = call["function"]["name"], call["function"]["arguments"]
    if not name or not name_so_far:
        return False
    is_new_id = fragment.id not in (None, "", call["id"])
    is_unlabelled = fragment.index is None and not fragment.id
    if name != name_so_far:
        return is_new_id or is_unlabelled or any(arguments)
    if not (is_new_id or is_unlabelled) or not arguments[-1].rstrip().endswith("}"):
        return False
    return only_json_object(joined_arguments(arguments)) not in (None, "{}")
