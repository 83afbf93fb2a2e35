"""Bringing a call's arguments to the types of the tool's schema, where they have one sensible reading.

Nothing is refused here. A value with no such reading is left as it is, for the environment to describe.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from .literals import literal
from .tagged_calls import nested_values

Schema = Mapping[str, Any]

_READS_AS_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
"""As text, 1.234 is a thousand and more in much of the world. As a number it is not in doubt."""
_SCHEMA_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},  # validation tells 3.0 from 3.5
    type(None): {"null"},
}


def coerced(value: Any, schema: Schema | bool) -> Any:
    """The value as `schema` wants it, or else unchanged."""
    if isinstance(schema, bool):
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
        if _READS_AS_THOUSANDS.fullmatch(value) and "number" not in _types(schema):
            return readings
        for read in (literal, nested_values):
            with suppress(ValueError):
                readings += _readings(read(value), schema)
    elif isinstance(value, bool):
        readings.append(str(value).lower())
    elif isinstance(value, int | float):
        text = f"{Decimal(repr(value)):f}"
        if not _READS_AS_THOUSANDS.fullmatch(text):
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
    if not isinstance(schema, Mapping):
        return set()
    named = schema.get("type", ())
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return set([named] if isinstance(named, str) else named).union(*map(_types, options))


def _has_type(value: Any, schema: Schema | bool) -> bool:
    wanted = _types(schema)
    return not wanted or bool(wanted & _SCHEMA_TYPES[type(value)])


def _folded(member: object) -> object:
    return member.strip().casefold() if isinstance(member, str) else member
