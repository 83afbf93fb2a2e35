"""From a model's reply to an action, and from a bad action to a message that the agent can act on."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from ...compiler.errors import suggest
from ...eventlog.encoding import encode, safe
from ...eventlog.messages import Reply, Tool
from ...eventlog.records import Action, Fault, FaultKind
from ..errors import PluginError

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

MAX_CALL_CHARACTERS = 200_000
MAX_NESTING = 16

_OBJECT_START = re.compile(r'\{\s*"(?:tool|name|arguments)"')
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_ENDINGS: dict[str, tuple[FaultKind, str]] = {
    "length": ("cut_off", "The reply was cut off at the output limit. Be brief, and make the call."),
    "refused": ("refused", "The reply was a refusal, or was filtered."),
    "overflow": ("overflow", "The conversation no longer fits in the model's context."),
}


class _Unusable(Exception):
    """A reply holds no single, well-formed call."""


def read_action(reply: Reply, *, native: bool) -> Action:
    """The call in a reply. A complete one counts even if the reply was cut off after it."""
    message, prose = reply.message, ""
    try:
        calls = [(call.name, _parse(call.arguments or "{}")) for call in message.calls]
        calls = calls or ([] if native else _calls_in(without_thinking(message.text)))
        if len(calls) > 1:
            raise _Unusable(
                f"It made {len(calls)} tool calls, and none was carried out. Make one call a turn."
            )
        if not calls:
            prose = safe(without_thinking(message.text).strip()) if reply.finish == "stop" else ""
            how = "Call one of the tools." if native else 'Write {"tool": "<name>", "arguments": {...}}.'
            raise _Unusable(f"It held no tool call. {how}")
        return _action(*calls[0])
    except _Unusable as problem:
        return Action("", fault=Fault(*_ENDINGS.get(reply.finish, ("invalid", str(problem)))), text=prose)


def without_thinking(text: str) -> str:
    """A reply's text, less the reasoning that some local models write before it."""
    return _THINKING.sub("", text)


def _parse(arguments: str) -> Any:
    _limit_length(arguments)
    try:
        return json.loads(arguments, strict=False)
    except (ValueError, RecursionError) as error:
        raise _Unusable(f"The arguments are not valid JSON: {error}.") from None


def _calls_in(text: str) -> list[tuple[Any, Any]]:
    """The distinct calls written in some text, with or without prose and code fences around them."""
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
            call = (found.get("tool", found.get("name")), found.get("arguments", {}))
            calls += [call] * (call not in calls)
    return calls


def _limit_length(text: str) -> None:
    if len(text) > MAX_CALL_CHARACTERS:
        raise _Unusable(f"The call is longer than the limit of {MAX_CALL_CHARACTERS:,} characters.")


def _action(tool: Any, arguments: Any) -> Action:
    if isinstance(arguments, str):
        arguments = _parse(arguments)  # some models encode them twice
    if not isinstance(tool, str) or not isinstance(arguments, dict | None):
        raise _Unusable("The tool must be a name, and its arguments a JSON object.")
    level = [arguments]
    for _ in range(MAX_NESTING):
        containers = [
            value.values() if isinstance(value, dict) else value
            for value in level
            if isinstance(value, dict | list)
        ]
        level = [item for container in containers for item in container]
    if level:
        raise _Unusable(f"The arguments nest more than {MAX_NESTING} deep.")
    return Action(safe(tool[:200]), safe(arguments or {}))


def as_logged(action: Action) -> Action:
    """The action as it will be read back from the log, so that play and replay see the very same."""
    try:
        plain = msgspec.to_builtins(action, enc_hook=lambda array: array.tolist(), builtin_types=(Decimal,))
        return msgspec.json.decode(encode(safe(plain)), type=Action)
    except (AttributeError, TypeError, msgspec.DecodeError) as error:
        raise PluginError(f"an Action holds a tool's name and a dict of JSON data: {error}") from None


def fault_of(action: Action, tools: Sequence[Tool]) -> Fault | None:
    """What is wrong with an action that should call one of `tools`, with arguments that fit its schema."""
    if action.fault:
        return action.fault
    tool = next((tool for tool in tools if tool.name == action.tool), None)
    if tool is None:
        hint = suggest(action.tool, [tool.name for tool in tools])
        return Fault("invalid", f"There is no tool `{action.tool}` on this turn. {hint}")
    errors = list(_validator(encode(tool.parameters)).iter_errors(action.arguments))
    if not errors:
        return None
    problems = list(dict.fromkeys(map(_problem, errors)))
    more = f" There are {len(problems) - 3} more faults." if len(problems) > 3 else ""
    return Fault("invalid", f"Bad arguments for {tool.name}. {' '.join(problems[:3])}{more}")


def every_problem(value: Any, schema: dict[str, Any]) -> list[str]:
    """Each way in which a value misses a schema, where `fault_of` names only the first few."""
    problems = []
    for error in _validator(encode(schema)).iter_errors(value):
        problems += _unknown_keys(error) if error.validator == "additionalProperties" else [_problem(error)]
    return list(dict.fromkeys(problems))


@lru_cache(maxsize=512)
def _validator(schema: bytes) -> Validator:
    from jsonschema import Draft202012Validator

    return Draft202012Validator(json.loads(schema))


def _problem(error: ValidationError) -> str:
    """Our own words, since observations are logged and jsonschema's change between its releases."""
    where = _where(error)
    rule: Any = error.validator_value
    found: Any = error.instance
    shown = encode(found).decode()
    shown = shown if len(shown) <= 60 else shown[:60] + "..."
    extreme = "least" if str(error.validator).startswith("min") else "most"
    match error.validator:
        case "required":
            return f"{where} lacks {', '.join(f'`{name}`' for name in rule if name not in found)}."
        case "additionalProperties":
            return next(_unknown_keys(error))
        case "enum":
            return f"{where} cannot be {shown}. {suggest(str(found)[:60], map(str, rule))}"
        case "type":
            kinds = rule if isinstance(rule, str) else " or ".join(rule)
            return f"{where} must be of type {kinds}, not {shown}."
        case "minItems" | "maxItems":
            return f"{where} must have at {extreme} {rule} items, not {len(found)}."
        case "minimum" | "maximum":
            return f"{where} must be at {extreme} {rule}, not {shown}."
    return f"{where} cannot be {shown}: it breaks `{error.validator}: {encode(rule).decode()}`."


def _where(error: ValidationError) -> str:
    return f"`{error.json_path.removeprefix('$.')}`" if error.path else "The call"


def _unknown_keys(error: ValidationError) -> Iterator[str]:
    schema: Any = error.schema
    found: Any = error.instance
    known = schema.get("properties", {})
    for extra in (name[:60] for name in found if name not in known):
        hint = suggest(extra, known) if known else "It takes nothing."
        yield f"{_where(error)} does not take `{extra}`. {hint}"


def object_schema(properties: dict[str, Any], optional: Sequence[str] = ()) -> dict[str, Any]:
    """The JSON Schema of an object with exactly these properties."""
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
