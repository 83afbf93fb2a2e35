"""The arguments that a run gives to the constructor of its agent or its method."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, JsonValue, TypeAdapter, ValidationError

from ...compiler.errors import InputError, suggest
from .secrets import looks_like_key, names_a_key


def _from_flags(given: Any) -> Any:
    """`NAME=VALUE` strings as a mapping. A value is JSON if it can be read as that, and otherwise text."""
    if not isinstance(given, str | list | tuple):
        return given
    arguments = {}
    for flag in [given] if isinstance(given, str) else given:
        name, equals, value = str(flag).partition("=")
        if not equals or not name.isidentifier():
            raise ValueError("write each argument as NAME=VALUE")
        try:
            arguments[name] = json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            arguments[name] = value
    return arguments


def _holds_secret(name: str, value: JsonValue) -> bool:
    if isinstance(value, dict):
        return any(_holds_secret(*entry) for entry in value.items())
    if isinstance(value, list):
        return any(_holds_secret(name, item) for item in value)
    return isinstance(value, str) and bool(value) and (names_a_key(name) or looks_like_key(value))


def _without_secrets(arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name, value in arguments.items():
        if _holds_secret(name, value):
            raise ValueError(
                f"`{name}` looks like a secret by its name or its value, and arguments are stored in the "
                "log. Have your code read it from an environment variable"
            )
    return dict(sorted(arguments.items()))


GivenArguments = Annotated[
    dict[str, JsonValue], BeforeValidator(_from_flags), AfterValidator(_without_secrets)
]


def check_arguments(what: str, build: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` unless a plug-in's class can be called with these arguments and no others."""
    try:
        signature = inspect.signature(build)
    except ValueError:  # it derives from a class that is written in C
        return
    try:
        signature.bind(**arguments)
    except TypeError as error:
        taken = ", ".join(signature.parameters) or "no arguments"
        raise InputError(f"{what} cannot be built: {error}. It takes {taken}.") from None


def check_built_in_arguments(what: str, build: type, arguments: Mapping[str, Any]) -> None:
    """The same for a built-in class. Only its keyword-only parameters can be given, and types are checked."""
    if not arguments:
        return
    parameters = inspect.signature(build, eval_str=True).parameters.values()
    types = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
    for name, value in arguments.items():
        if name not in types:
            raise InputError(f"{what} has no argument `{name}`. {suggest(name, types)}".rstrip())
        try:
            TypeAdapter(types[name]).validate_python(value, strict=True)
        except ValidationError as failure:
            problem = failure.errors()[0]["msg"]
            raise InputError(f"{what} cannot take {name}={value!r}: {problem}.") from None
