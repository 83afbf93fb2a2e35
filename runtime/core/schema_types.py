"""A quick test for arguments that fit their JSON Schema just as they are, which nearly all do.

Coercion and validation each walk a call in Python. Here a schema becomes a msgspec type, once, and msgspec
checks the call in C. Only a yes is relied on: a no, and any schema with keywords that are not known here, is
left to the full validator, which also words the faults.
"""

from __future__ import annotations

import operator
from functools import lru_cache, reduce
from typing import Annotated, Any, Literal

import msgspec

from ...eventlog.encoding import encode

_SCALARS: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool}
_NOTES = ("description", "title")


class _UnknownSchema(Exception):
    """No type is known to be at least as strict as the schema."""


def fits_exactly(value: Any, schema: dict[str, Any]) -> bool:
    """True only if some decoded JSON is valid, holds no null, and has nothing that coercion would change."""
    wanted = _compiled(encode(schema))
    if wanted is None:
        return False
    try:
        msgspec.convert(value, wanted)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


@lru_cache(maxsize=512)
def _compiled(schema: bytes) -> Any:
    try:
        return _type_of(msgspec.json.decode(schema))
    except _UnknownSchema:
        return None


def _type_of(schema: Any) -> Any:
    if not isinstance(schema, dict):
        raise _UnknownSchema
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
    raise _UnknownSchema


def _struct_of(properties: dict[str, Any], required: list[str]) -> type:
    """It takes no further keys, whatever the schema says of them."""
    if not properties.keys() >= set(required) or not all(name.isidentifier() for name in properties):
        raise _UnknownSchema
    fields = []
    for number, (name, schema) in enumerate(properties.items()):
        default = msgspec.NODEFAULT if name in required else None
        # Numbered, since a struct keeps some names for itself.
        fields.append((f"field_{number}", _type_of(schema), msgspec.field(name=name, default=default)))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
