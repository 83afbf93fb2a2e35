"""From a model's reply to an action. Every protocol's calls are read here.

Strict reading takes a call only in the form that was asked for. Lenient reading, the default, also takes what
has one sensible reading: `written_calls.py` finds a call that was left in the text, and `coercion.py` gives
arguments their types. Neither ever chooses between two calls, or completes one.

Revision 1 is strict, and knows only `</think>` as the end of reasoning.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...eventlog.encoding import made_safe, safe
from ...eventlog.messages import Reply, Tool, ToolCall
from ...eventlog.records import Action, Fault, FaultKind
from .coercion import coerced
from .reasoning_tags import split_reasoning, without_thinking
from .schema_types import fits_exactly
from .written_calls import WrittenCall, calls_in, calls_in_data, offered_name, values_in

T = TypeVar("T")

MAX_CALL_CHARACTERS = 200_000
MAX_NESTING = 16

_CONTAINERS = (dict, list)
_OBJECT_START = re.compile(r'\{\s*"(?:tool|name|arguments)"')
_ENDINGS: dict[str, tuple[FaultKind, str]] = {
    "length": ("cut_off", "The reply was cut off at the output limit. Be brief, and make the call."),
    "refused": ("refused", "The reply was a refusal, or was filtered."),
    "overflow": ("overflow", "The conversation no longer fits in the model's context."),
}


class _Unusable(Exception):
    """A reply holds no single, well-formed call. `prose` is its text, if it held no call at all."""

    def __init__(self, problem: str, prose: str = "") -> None:
        super().__init__(problem)
        self.prose = prose


@dataclass(frozen=True)
class CallReader:
    """How a run reads replies. `native` is false for a model that was asked for JSON text."""

    native: bool
    revision: int
    strict: bool = False

    def read(self, reply: Reply, tools: Sequence[Tool]) -> Action:
        """The call in a reply. A complete one counts even if the reply was cut off after it."""
        try:
            if self.strict or self.revision < 2:
                return self._as_asked(reply)
            return self._leniently(reply, {tool.name: tool for tool in tools})
        except _Unusable as problem:
            fault = Fault(*_ENDINGS.get(reply.finish, ("invalid", str(problem))))
            return Action("", fault=fault, text=problem.prose if reply.finish == "stop" else "")

    def _as_asked(self, reply: Reply) -> Action:
        message = reply.message
        said = without_thinking(message.text) if self.revision < 2 else split_reasoning(message.text)[1]
        calls = [WrittenCall(call.name, _parse(call.arguments or "{}")) for call in message.calls]
        if not calls and not self.native:
            calls = _json_calls(said)
        if not calls:
            how = "Call one of the tools." if self.native else 'Write {"tool": "<name>", "arguments": {...}}.'
            raise _Unusable(f"It held no tool call. {how}", prose=safe(said.strip()))
        return _action(_only(calls))

    def _leniently(self, reply: Reply, tools: dict[str, Tool]) -> Action:
        if reply.message.calls:
            calls = [found for call in reply.message.calls for found in _native_calls(call, tools)]
            return _only(_distinct_actions(calls, tools))

        written = _distinct_actions(calls_in(_text_to_search(reply), tools), tools) if tools else []
        if not any(action.tool in tools for action in written):
            return self._as_asked(reply)  # which says what is wrong
        action = _only(written)
        with suppress(_Unusable):
            if _fitted(self._as_asked(reply), tools) == action:
                return action
        return replace(action, recovered=True)


def _text_to_search(reply: Reply) -> str:
    """Reasoning holds drafts, so a call in it counts only if the model ended its reply with nothing else."""
    if reply.finish not in ("stop", "length"):
        return ""
    reasoning, text = split_reasoning(reply.message.text)
    if not text.strip() and reply.finish == "stop":
        text = reasoning or reply.message.reasoning
    return text if len(text) <= MAX_CALL_CHARACTERS else ""


def _native_calls(call: ToolCall, tools: dict[str, Tool]) -> list[WrittenCall]:
    _limit_length(call.arguments)
    try:
        values = [_parse(call.arguments.strip() or "{}")]
    except _Unusable as not_json:
        try:
            values = [value for value in values_in(call.arguments) if value != {}] or [{}]
        except ValueError:
            raise not_json from None
    return [_unwrapped(WrittenCall(call.name, value), tools) for value in values]


def _unwrapped(call: WrittenCall, tools: dict[str, Tool]) -> WrittenCall:
    """Some parsers give the whole of `{"name": ..., "arguments": ...}` as a call's arguments, or a list."""
    name = offered_name(call.name, tools)
    properties = tools[name].parameters.get("properties", {}) if name else {}
    given = call.arguments
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], dict):
        return _unwrapped(WrittenCall(call.name, given[0]), tools)
    if not isinstance(given, dict) or given.keys() & properties.keys():
        return call
    if given.keys() in ({"arguments"}, {"parameters"}):
        return WrittenCall(call.name, *given.values())
    if given.keys() in ({"name", "arguments"}, {"name", "parameters"}, {"tool", "arguments"}):
        _limit_nesting(given)
        inner = calls_in_data(given, tools)
        if len(inner) == 1 and name in (None, inner[0].name):
            return inner[0]
    return call


def _distinct_actions(calls: list[WrittenCall], tools: dict[str, Tool]) -> list[Action]:
    """A call that is repeated word for word was made once."""
    actions = [_fitted(_action(call), tools) for call in calls]
    if len(actions) == 1:
        return actions
    return list({json.dumps([a.tool, a.arguments], sort_keys=True): a for a in actions}.values())


def _fitted(action: Action, tools: dict[str, Tool]) -> Action:
    name = offered_name(action.tool, tools)
    if name is None:
        return action
    if fits_exactly(action.arguments, tools[name].parameters):
        return Action(name, action.arguments)
    arguments = coerced(action.arguments, tools[name].parameters)
    return _action(WrittenCall(name, arguments))


def _only(calls: Sequence[T]) -> T:
    if len(calls) > 1:
        raise _Unusable(f"It made {len(calls)} tool calls, and none was carried out. Make one call a turn.")
    return calls[0]


def _parse(arguments: str) -> Any:
    _limit_length(arguments)
    with suppress(ValueError, RecursionError):  # quicker, but `json` takes more, and its errors are logged
        return msgspec.json.decode(arguments)
    try:
        return json.loads(arguments, strict=False)
    except (ValueError, RecursionError) as error:
        raise _Unusable(f"The arguments are not valid JSON: {error}.") from None


def _json_calls(text: str) -> list[WrittenCall]:
    """The distinct calls in the JSON form that is asked for, with or without prose and code fences."""
    _limit_length(text)
    decoder, calls, end = json.JSONDecoder(strict=False), [], 0
    for start in _OBJECT_START.finditer(text):
        if start.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise _Unusable(f"The call is not valid JSON: {error}.") from None
        if "tool" in found or {"name", "arguments"} <= found.keys():
            call = WrittenCall(found.get("tool", found.get("name")), found.get("arguments", {}))
            if call not in calls:
                calls.append(call)
    return calls


def _action(call: WrittenCall) -> Action:
    tool, arguments = call
    if isinstance(arguments, str):
        arguments = _parse(arguments)  # some models encode them twice
    if not isinstance(tool, str) or not isinstance(arguments, dict | None):
        raise _Unusable("The tool must be a name, and its arguments a JSON object.")
    _limit_nesting(arguments)
    return Action(safe(tool[:200]), made_safe(arguments or {}))


def _limit_length(text: str) -> None:
    if len(text) > MAX_CALL_CHARACTERS:
        raise _Unusable(f"The call is longer than the limit of {MAX_CALL_CHARACTERS:,} characters.")


def _limit_nesting(arguments: Any) -> None:
    level = [arguments]
    for _ in range(MAX_NESTING):
        containers = [value for value in level if isinstance(value, _CONTAINERS)]
        if not containers:
            return
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    if level:
        raise _Unusable(f"The arguments nest more than {MAX_NESTING} deep.")
