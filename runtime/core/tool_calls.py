"""Checking an action against the tools on offer, with a message that the agent can act on."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from ...compiler.errors import suggest
from ...eventlog.encoding import encode, made_safe
from ...eventlog.messages import Tool
from ...eventlog.records import Action, Fault
from ..errors import PluginError
from .schema_types import fits_exactly

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator


def as_logged(action: Action) -> Action:
    """The action as it will be read back from the log, so that play and replay see the very same."""
    try:
        plain = msgspec.to_builtins(action, enc_hook=lambda array: array.tolist(), builtin_types=(Decimal,))
        return msgspec.json.decode(encode(made_safe(plain)), type=Action)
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
    if fits_exactly(action.arguments, tool.parameters):
        return None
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
