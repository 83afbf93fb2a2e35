"""A call's arguments against the tool's schema.

`coerced` gives them the schema's types where they have one sensible reading, and refuses nothing. `fault_of`
then says what is still wrong, in words that the agent can act on. Both walk a call in Python, and nearly all
calls need neither. So `fits_exactly` goes first: it turns a schema into a msgspec type, once, and has the
call checked in C. Only its yes is relied on.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from ...compiler.errors import suggest
from ...eventlog.encoding import encode
from ...eventlog.messages import Tool
from ...eventlog.records import Action, Fault
from .literals import literal
from .numbers import may_be_thousands
from .tagged_calls import nested_values

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

Schema = Mapping[str, Any]

_SCHEMA_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},  # validation tells 3.0 from 3.5
    type(None): {"null"},
}


class Advisory(dict[str, Any]):
    """A part of a schema that is only shown, since providers demand it. No call is read by it."""


def coerced(value: Any, schema: Schema | bool) -> Any:
    """The value as `schema` wants it, or else unchanged."""
    if isinstance(schema, bool | Advisory):
        return value
    options = schema.get("anyOf") or schema.get("oneOf") or [schema]
    for reading in _readings(value, schema):
        fitting = [option for option in options if _has_type(reading, option)]
        if len(fitting) == 1:
            return _with_coerced_parts(reading, fitting[0])
        if fitting:
            return reading
    return value


def _readings(value: Any, schema: Schema) -> list[Any]:
    """What a value may stand for, the most literal first."""
    readings = [value]
    if isinstance(value, str):
        if may_be_thousands(value) and "number" not in _types(schema):
            return readings
        for read in (literal, nested_values):
            with suppress(ValueError):
                readings += _readings(read(value), schema)
    elif isinstance(value, bool):
        readings.append(str(value).lower())
    elif isinstance(value, int | float):
        text = f"{Decimal(repr(value)):f}"
        if not may_be_thousands(text):
            readings.append(text)
    # A lone string may be a list in prose, so it is not taken for a single item.
    elif isinstance(value, dict) and _types(schema.get("items", {})) == {"object"}:
        readings.append([value])
    return readings


def _with_coerced_parts(value: Any, schema: Schema | bool) -> Any:
    if isinstance(schema, bool):
        return value
    if isinstance(value, list):
        return [coerced(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        optional = properties.keys() - schema.get("required", ())
        return {
            name: coerced(item, properties.get(name, {}))
            for name, item in value.items()
            if not (name in optional and _stands_for_absence(item, properties[name]))
        }
    if isinstance(value, str):
        alike = [member for member in schema.get("enum", ()) if _folded(member) == _folded(value)]
        if len(alike) == 1:
            return alike[0]
    return value


def _stands_for_absence(value: Any, schema: Schema | bool) -> bool:
    """Models that were trained to fill every field write null in those that they do not need."""
    if "null" in _types(schema):
        return False
    return value is None or (value in ("null", "None", "") and not _has_type(value, schema))


def _types(schema: Schema | bool) -> set[str]:
    if isinstance(schema, Advisory) or not isinstance(schema, Mapping):
        return set()
    named = schema.get("type", ())
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return set([named] if isinstance(named, str) else named).union(*map(_types, options))


def _has_type(value: Any, schema: Schema | bool) -> bool:
    wanted = _types(schema)
    return not wanted or bool(wanted & _SCHEMA_TYPES[type(value)])


def _folded(member: object) -> object:
    return member.strip().casefold() if isinstance(member, str) else member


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


_SCALARS: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool}
_NOTES = ("description", "title")


class _Nothing:
    """No value has this type. It stands for a schema that no other is known to be as strict as."""


def fits_exactly(value: Any, schema: dict[str, Any]) -> bool:
    """True only if some decoded JSON is valid, holds no null, and has nothing that coercion would change."""
    try:
        msgspec.convert(value, _compiled(encode(schema)))
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


@lru_cache(maxsize=512)
def _compiled(schema: bytes) -> Any:
    return _type_of(msgspec.json.decode(schema))


def _type_of(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return _Nothing
    rules = {keyword: rule for keyword, rule in schema.items() if keyword not in _NOTES}
    match rules:
        case {} if not rules:
            return reduce(operator.or_, _SCALARS.values())
        case {"type": str(name), **others} if name in _SCALARS and not others:
            return _SCALARS[name]
        case {"type": "string", "enum": [*members], **others} if members and not others:
            if all(isinstance(member, str) for member in members):
                return Literal[tuple(members)]
        case {"type": "array", "items": items, **others} if others.keys() <= {"minItems", "maxItems"}:
            length = msgspec.Meta(min_length=others.get("minItems"), max_length=others.get("maxItems"))
            return Annotated[list[_type_of(items)], length]
        case {"type": "object", "properties": dict(properties), **others}:
            if others.keys() <= {"required", "additionalProperties"}:
                return _struct_of(properties, others.get("required", []))
    return _Nothing


def _struct_of(properties: dict[str, Any], required: list[str]) -> type:
    """It takes no further keys, whatever the schema says of them."""
    if not properties.keys() >= set(required) or not all(name.isidentifier() for name in properties):
        return _Nothing
    fields = []
    for number, (name, schema) in enumerate(properties.items()):
        default = msgspec.NODEFAULT if name in required else None
        # Numbered, since a struct keeps some names for itself.
        fields.append((f"field_{number}", _type_of(schema), msgspec.field(name=name, default=default)))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
