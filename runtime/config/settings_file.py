"""Validating a file of settings against a pydantic model, so that every fault names its line and cause.

No message quotes a value, which could be a key pasted by mistake.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails
from yaml.reader import ReaderError

from ...compiler.errors import InputError, suggest
from ...compiler.files import read_text
from .secrets import looks_like_key
from .yaml_loader import LOOK_ALIKES, Keys, YamlDocument, YamlFault

MAX_BYTES = 250_000
_MAX_FAULTS = 10
_SYNTAX_HINTS = {
    "could not find expected ':'": "Write `key: value`, with a space after the colon.",
    "mapping values": "Check the line above, indent with spaces, not tabs, and quote text that holds `: `.",
    "character '`'": "Remove the lines of ``` that came with the pasted text.",
    "escape": "Put text with backslashes in single quotes.",
    "end of stream": "A quote is not closed.",
    "<stream end>": "A bracket is not closed.",
    "<block end>": "Check the indentation and the quotes.",
}

Model = TypeVar("Model", bound=BaseModel)


class SettingError(ValueError):
    """Raised by a validator of a whole model, to point at the one key that is wrong."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def read_model(path: str | Path, model: type[Model]) -> Model:
    """A YAML or JSON file as a `model`, which should forbid extra keys. Any fault is an `InputError`."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        document = YamlDocument(text)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(_message(path, text, *_syntax_fault(error, text))) from None
    try:
        settings = model.model_validate(document.data)
    except ValidationError as error:
        faults = [_validation_fault(details, model, document) for details in error.errors()]
    else:
        faults = list(_misread(document.data, settings, (), document))
        if not faults:
            return settings

    messages: dict[Keys, str] = {}
    for keys, cause in faults:
        offset = document.marks[keys].index if keys in document.marks else 0
        # A union fails once for each of its members; the first is enough.
        messages.setdefault(keys, _message(path, text, offset, cause))
    raise InputError("\n".join(list(messages.values())[:_MAX_FAULTS]))


def _message(path: str | Path, text: str, offset: int, cause: str) -> str:
    """The place and the cause. A look-alike character is the likelier cause, and nobody can see it."""
    lines = text[:offset].split("\n")
    message = f"{path}:{len(lines)}:{len(lines[-1]) + 1}: {cause}"
    # PyYAML often trips one line after the cause.
    for number, line in list(enumerate(text.split("\n"), 1))[: len(lines)][-2:]:
        if odd := re.search(f"[{LOOK_ALIKES}]", line):
            name = unicodedata.name(odd[0]).lower()
            return f"{message} Line {number} has a {name} at column {odd.end()}: type it again."
    return message


def _syntax_fault(error: Exception, text: str) -> tuple[int, str]:
    """The offset and the cause of an error in loading a text."""
    if isinstance(error, ReaderError):
        return error.position, f"the character U+{error.character:04X} is not allowed."
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        # PyYAML hands an escape such as \UFFFFFFFF straight to chr(), whose error has no place.
        return max(text.find("\\U"), 0), "an escape or a number is out of range."
    mark, problem = error.problem_mark, error.problem or ""
    if isinstance(error, YamlFault):
        return mark.index, problem
    if error.context_mark and re.search("expected ':'|stream", problem):
        mark = error.context_mark
    hint = next((hint for sign, hint in _SYNTAX_HINTS.items() if sign in problem), "")
    # PyYAML quotes the aliases and tags that it trips on.
    problem = re.sub(r" '[^'<]{5,}'", "", ", ".join(filter(None, (error.context, problem))))
    return mark.index, f"this is not valid YAML ({problem}). {hint}".strip()


def _validation_fault(
    details: ErrorDetails, model: type[BaseModel], document: YamlDocument
) -> tuple[Keys, str]:
    kind, location = details["type"], details["loc"]
    keys: Keys = ()
    for key in location:  # pydantic's location also holds the names of union members
        if (*keys, key) in document.marks:
            keys = (*keys, key)
    name = f"`{_dotted(keys)}`" if keys else "the file"
    raised = details.get("ctx", {}).get("error")
    if isinstance(raised, SettingError):
        return (*keys, raised.key), str(raised)
    if raised is not None:
        return keys, f"{name}: {raised}" if keys else str(raised)
    if kind == "missing":
        return keys, f"`{_dotted((*keys, *location[-1:]))}` is required."
    if kind == "extra_forbidden":
        return keys, f"unknown key {name}. {_spelling(str(location[-1]), _known_keys(model, keys[:-1]))}"
    return keys, f"{name} {_expectation(details)}"


def _spelling(key: str, known: Iterator[str]) -> str:
    if key.isdigit():
        return "Write numbers with a decimal point, and no comma."
    return "Put a space after the colon." if ":" in key else suggest(key, known)


def _expectation(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if given is None:
        return "has no value."
    if kind in ("model_type", "dict_type"):
        return "should hold `key: value` pairs, with a space after each colon."
    if kind == "string_type" and isinstance(given, int | float):
        return "should be text. Put it in quotes."
    if kind in ("int_parsing", "float_parsing"):
        number = "a whole number such as 4096" if kind == "int_parsing" else "a number such as 0.5"
        return f"should be {number}, with no comma, space or unit."
    return re.sub(r"^(Input|String|Value|List|Tuple) ", "", details["msg"]) + "."


def _known_keys(annotation: Any, keys: Keys) -> Iterator[str]:
    """The keys that are allowed under `keys`, found by following the model's annotations."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
        if issubclass(annotation, RootModel):
            yield from _known_keys(fields["root"], keys)
        elif keys:
            yield from _known_keys(fields.get(str(keys[0])), keys[1:])
        else:
            yield from fields
        return
    is_container = getattr(annotation, "__origin__", None) in (dict, list, tuple)
    for argument in get_args(annotation):
        yield from _known_keys(argument, keys[1:] if is_container else keys)


def _misread(given: Any, read: Any, keys: Keys, document: YamlDocument) -> Iterator[tuple[Keys, str]]:
    """Where pydantic took `yes` for the number 1, or `16.000` for the count 16."""
    if isinstance(read, RootModel):
        read = read.root
    if isinstance(given, bool) and type(read) in (int, float):
        yield keys, f"`{_dotted(keys)}` should be a number, not true or false."
    elif type(read) is int and document.written.get(keys, "").endswith(".000"):
        yield keys, f"`{_dotted(keys)}` should be a whole number, with no point."
    elif isinstance(given, dict) and isinstance(read, BaseModel | dict):
        values = dict(read)
        for key, item in given.items():
            yield from _misread(item, values.get(key), (*keys, key), document)
    elif isinstance(given, list) and isinstance(read, list | tuple):
        for index, pair in enumerate(zip(given, read, strict=False)):
            yield from _misread(pair[0], pair[1], (*keys, index), document)


def _dotted(keys: Keys) -> str:
    names = (str(key) for key in keys)
    return ".".join("..." if looks_like_key(name) or len(name) > 60 else repr(name)[1:-1] for name in names)
