"""From a model's reply to an action. Every protocol's calls are read here.

Strict reading takes a call only in the form that was asked for. Lenient reading, the default, also undoes
what a server did to a native call, takes a call that was left in the text, and gives arguments their types.
A written call counts only if it ends the reply: one that the model goes on to discuss may be one it rejects.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...eventlog.encoding import encode, made_safe, safe
from ...eventlog.messages import Reply, Tool, ToolCall
from ...eventlog.records import Action, Fault, FaultKind
from ..errors import PluginError
from .arguments import coerced, fits_exactly
from .reasoning import reasoning_of, said
from .written_calls import WrittenCall, calls_in, calls_in_data, offered_name, values_in

T = TypeVar("T")

MAX_CALL_CHARACTERS = 200_000
MAX_NESTING = 16

_CONTAINERS = (dict, list)
_ENDINGS: dict[str, tuple[FaultKind, str]] = {
    "length": ("cut_off", "The reply was cut off at the output limit. Be brief, and make the call."),
    "refused": ("refused", "The reply was a refusal, or was filtered."),
    "overflow": ("overflow", "The conversation no longer fits in the model's context."),
}


class _Unusable(Exception):
    """A reply holds no single, well-formed call. `prose` is its text, if it made no call at all."""

    def __init__(self, problem: str, prose: str = "") -> None:
        super().__init__(problem)
        self.prose = prose


@dataclass(frozen=True)
class CallReader:
    """How a run reads replies. `native` is false for a model that was asked for JSON text."""

    native: bool
    strict: bool = False

    def read(self, reply: Reply, tools: Sequence[Tool]) -> Action:
        """The call in a reply. A complete one counts even if the reply was cut off after it."""
        offered = {tool.name: tool for tool in tools}
        try:
            if reply.message.calls:
                return self._native(reply.message.calls, offered)
            return self._written(reply, offered)
        except _Unusable as problem:
            fault = Fault(*_ENDINGS.get(reply.finish, ("invalid", str(problem))))
            return Action("", fault=fault, text=safe(problem.prose) if reply.finish == "stop" else "")

    def _native(self, calls: Sequence[ToolCall], tools: dict[str, Tool]) -> Action:
        if self.strict:
            call = _only(calls)
            return _action(WrittenCall(call.name, _parse(call.arguments or "{}")))
        return self._one_action([found for call in calls for found in _mended(call, tools)], tools)

    def _written(self, reply: Reply, tools: dict[str, Tool]) -> Action:
        prose = said(reply.message)
        # Reasoning holds drafts, so a call in it counts only if the model ended its reply with nothing else.
        text = (
            reasoning_of(reply.message) if not prose and reply.finish == "stop" and not self.strict else prose
        )
        _limit_length(text)
        found = list(calls_in(text, tools)) if reply.finish in ("stop", "length") else []
        as_asked = [each for each in found if each.is_plain_json and prose and not self.native]
        if self.strict or not any(offered_name(each.call.name, tools) for each in found):
            found = as_asked
        how = "Call one of the tools." if self.native else 'Write {"tool": "<name>", "arguments": {...}}.'
        if not any(each.ends_text for each in found):
            what = "Text followed the call, so it was not made." if found else "It held no tool call."
            raise _Unusable(f"{what} {how}", prose)
        action = self._one_action([each.call for each in found], tools)
        return action if as_asked else replace(action, recovered=True)

    def _one_action(self, calls: list[WrittenCall], tools: dict[str, Tool]) -> Action:
        """A call that is repeated word for word was made once."""
        actions = [_action(call) if self.strict else _fitted(_action(call), tools) for call in calls]
        if len(actions) > 1:
            actions = list({json.dumps([a.tool, a.arguments], sort_keys=True): a for a in actions}.values())
        return _only(actions)


def _mended(call: ToolCall, tools: dict[str, Tool]) -> list[WrittenCall]:
    """A native call, less what a server did to its arguments."""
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
    with suppress(ValueError, RecursionError):  # quicker, but `json` takes more
        return msgspec.json.decode(arguments)
    try:
        return json.loads(arguments, strict=False)
    except (ValueError, RecursionError) as error:
        raise _Unusable(f"The arguments are not valid JSON: {error}.") from None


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


def as_logged(action: Action) -> Action:
    """The action as it will be read back from the log, so that play and replay see the very same."""
    try:
        plain = msgspec.to_builtins(action, enc_hook=lambda array: array.tolist(), builtin_types=(Decimal,))
        return msgspec.json.decode(encode(made_safe(plain)), type=Action)
    except (AttributeError, TypeError, msgspec.DecodeError) as error:
        raise PluginError(f"an Action holds a tool's name and a dict of JSON data: {error}") from None
