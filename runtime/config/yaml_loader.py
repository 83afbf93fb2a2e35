"""Reading a YAML or JSON file of settings into a pydantic model.

Every fault names its place and cause. None quotes a value, which could be a key pasted by mistake.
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

from ...compiler.errors import InputError, suggest
from ...compiler.files import read_text
from ...eventlog.encoding import safe
from .secrets import looks_like_key

MAX_BYTES = 250_000
MAX_DEPTH = 32
MAX_VALUES = 50_000
"""Counted with every alias written out, as is `MAX_CHARACTERS`."""
MAX_CHARACTERS = 2_000_000

Model = TypeVar("Model", bound=BaseModel)
_Keys = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_CURLY_QUOTES = "“”„‟‘’‚‛«»"
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LOOK_ALIKES = re.compile("[\u00a0\u2000-\u200f\u202f\u2060\u3000\ufeff\uff1a]")
_SYNTAX_HINTS = {
    "could not find expected ':'": "Write `key: value`, with a space after the colon.",
    "mapping values are not allowed": "Check the indentation and the line above; quote text that holds `: `.",
    "character '`'": "Remove the lines of ``` that came with the pasted text.",
    "unknown escape": "Put text with backslashes in single quotes.",
    "escape sequence": "Put text with backslashes in single quotes.",
    "end of stream": "A quote is not closed.",
    "<stream end>": "A bracket is not closed.",
    "<block end>": "Check the indentation and the quotes.",
}


class SettingError(ValueError):
    """Raised by a validator of a whole model, to point at the one key that is wrong."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def read_model(path: str | Path, model: type[Model]) -> Model:
    """The file's settings as a `model`, which should forbid extra keys. Any fault is an `InputError`."""
    text = read_text(path, max_bytes=MAX_BYTES)
    document = _Document()
    try:
        root = _YamlLoader(text).get_single_node()
        data = {} if root is None else document.value(root, ())
    except yaml.YAMLError as error:
        line, column, cause = _syntax_fault(error, text)
        raise InputError(f"{path}:{line + 1}:{column + 1}: {cause}") from None
    try:
        settings = model.model_validate(data)
        faults = list(_misread(data, settings, (), document))
    except ValidationError as error:
        faults = [_validation_fault(details, model, document) for details in error.errors()]
        settings = None
    if settings is not None and not faults:
        return settings
    # A union fails once for each of its members; the first is enough.
    causes = dict(reversed([((document.place(keys), keys), cause) for keys, cause in faults]))
    lines = [f"{path}:{line}:{column}: {cause}" for ((line, column), _), cause in causes.items()]
    raise InputError("\n".join(lines[::-1][:10]))


class _Fault(yaml.MarkedYAMLError):
    """A fault that we found and worded ourselves."""

    def __init__(self, mark: Any, cause: str) -> None:
        super().__init__(problem=cause, problem_mark=mark)


class _YamlLoader(yaml.SafeLoader):
    """PyYAML's parser with a limit on nesting, and with tabs allowed wherever YAML allows them."""

    depth = 0

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.peek() == "\t":
            mark = self.get_mark()
            while self.peek() in " \t":
                self.forward()
            indents = not self.buffer[self.pointer - self.column : self.pointer].strip()
            if indents and not self.flow_level and self.peek() not in "#\n\0":
                raise _Fault(mark, "this line is indented with a tab. YAML needs spaces.")
            super().scan_to_next_token()

    def fetch_more_tokens(self) -> Any:
        try:
            return super().fetch_more_tokens()
        except (ValueError, OverflowError):  # PyYAML hands an escape such as \UFFFFFFFF straight to chr()
            raise _Fault(self.get_mark(), "this escape or number is out of range.") from None

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise _Fault(self.get_mark(), f"nesting is deeper than the limit of {MAX_DEPTH}.")
        super().fetch_flow_collection_start(TokenClass)

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth > MAX_DEPTH:
            raise _Fault(self.get_mark(), f"nesting is deeper than the limit of {MAX_DEPTH}.")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Document:
    """Turns nodes into plain data within the limits, and remembers where each key stood."""

    def __init__(self) -> None:
        self.marks: dict[_Keys, Any] = {}
        self.maybe_thousands: set[_Keys] = set()
        self._values = 0
        self._characters = 0

    def place(self, keys: _Keys) -> tuple[int, int]:
        """The line and column of a key."""
        mark = self.marks.get(keys)
        return (mark.line + 1, mark.column + 1) if mark else (1, 1)

    def value(self, node: yaml.Node, keys: _Keys, depth: int = 0) -> Any:
        """The data under a node, with aliases written out."""
        self._count(node, depth)
        self.marks.setdefault(keys, node.start_mark)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]
        if node.value.endswith(".000"):
            self.maybe_thousands.add(keys)
        return _scalar(node)

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise _Fault(
                node.start_mark, f"with its aliases written out, the file is over the limit of {limit}."
            )
        if depth > MAX_DEPTH:
            raise _Fault(node.start_mark, f"aliases nest deeper than the limit of {MAX_DEPTH}.")
        if not node.tag.startswith(_TAG) or node.tag.startswith(_TAG + "python"):
            raise _Fault(
                node.start_mark, "tags such as `!name` are not supported. Quote text that begins with `!`."
            )

    def _mapping(self, node: yaml.Node, keys: _Keys, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if key.tag == _TAG + "merge":
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(source, yaml.MappingNode):
                        raise _Fault(key.start_mark, "`<<` needs a mapping to merge.")
                    merged = self.value(source, keys, depth) | merged
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise _Fault(key.start_mark, "a key must be plain text.")
            self._count(key, depth)
            name = _text(key)
            if name in own:
                first, _ = self.place((*keys, name))
                raise _Fault(key.start_mark, f"`{_dotted((name,))}` is already set on line {first}.")
            self.marks[(*keys, name)] = key.start_mark
            own[name] = self.value(item, (*keys, name), depth)
        return merged | own


def _text(node: Any) -> str:
    text = node.value
    if node.style is None and text:
        if text[0] in _CURLY_QUOTES:
            raise _Fault(node.start_mark, 'this is a curly quote. Use straight quotes ("), or none.')
        if odd := _LOOK_ALIKES.match(text) or _LOOK_ALIKES.match(text[-1]):
            raise _Fault(node.start_mark, _look_alike(odd[0]))
    return safe(text)


def _scalar(node: Any) -> Any:
    """Numbers are read as JSON reads them: `1e-3` is one, `010` is ten, and dates and times stay text."""
    text = _text(node)
    if node.style is not None:
        return text
    if node.tag == _TAG + "null":
        return None
    if node.tag == _TAG + "bool":
        return text.lower() in ("true", "yes", "on")
    if len(text) < 100 and _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if len(text) < 100 and _DECIMAL.fullmatch(text) else text


def _look_alike(character: str) -> str:
    name = unicodedata.name(character).lower()
    return f"there is a {name} (U+{ord(character):04X}) here. Type the line again in plain characters."


def _syntax_fault(error: yaml.YAMLError, text: str) -> tuple[int, int, str]:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        position = getattr(error, "position", 0)
        lines = text[:position].split("\n")
        return len(lines) - 1, len(lines[-1]), f"the character U+{ord(text[position]):04X} is not allowed."
    mark, problem = error.problem_mark, error.problem or ""
    if isinstance(error, _Fault):
        return mark.line, mark.column, problem
    if error.context_mark and re.search("expected ':'|stream", problem):
        mark = error.context_mark
    lines = text.split("\n")
    for number in range(max(mark.line - 1, 0), min(mark.line + 1, len(lines))):
        if odd := _LOOK_ALIKES.search(lines[number]):
            return number, odd.start(), _look_alike(odd[0])
    hint = next((hint for sign, hint in _SYNTAX_HINTS.items() if sign in problem), "")
    # PyYAML quotes the aliases and tags that it trips on.
    problem = re.sub(r" '[^'<]{5,}'", "", ", ".join(filter(None, (error.context, problem))))
    return mark.line, mark.column, f"this is not valid YAML ({problem}). {hint}".strip()


def _validation_fault(
    details: ErrorDetails, model: type[BaseModel], document: _Document
) -> tuple[_Keys, str]:
    kind, location = details["type"], details["loc"]
    keys: _Keys = ()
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
    if odd := _LOOK_ALIKES.search(key):
        return "T" + _look_alike(odd[0])[1:]
    if key.isdigit():
        return "Write numbers with a decimal point, and no comma."
    return "Put a space after the colon." if ":" in key else suggest(key, known)


def _expectation(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if given is None:
        return "has no value."
    if isinstance(given, str) and (odd := _LOOK_ALIKES.search(given)):
        return f"cannot be read: {_look_alike(odd[0])}"
    if kind in ("model_type", "dict_type"):
        return "should hold `key: value` pairs, with a space after each colon."
    if kind == "string_type" and isinstance(given, int | float):
        return "should be text. Put it in quotes."
    if kind in ("int_parsing", "float_parsing"):
        number = "a whole number such as 4096" if kind == "int_parsing" else "a number such as 0.5"
        return f"should be {number}, with no comma, space or unit."
    return re.sub(r"^(Input|String|Value|List|Tuple) ", "", details["msg"]) + "."


def _known_keys(annotation: Any, keys: _Keys) -> Iterator[str]:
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


def _misread(given: Any, read: Any, keys: _Keys, document: _Document) -> Iterator[tuple[_Keys, str]]:
    """Where pydantic took `yes` for the number 1, or `16.000` for the count 16."""
    if isinstance(read, RootModel):
        read = read.root
    if isinstance(given, bool) and type(read) in (int, float):
        yield keys, f"`{_dotted(keys)}` should be a number, not true or false."
    elif type(read) is int and keys in document.maybe_thousands:
        yield keys, f"`{_dotted(keys)}` should be a whole number, with no point."
    elif isinstance(given, dict) and isinstance(read, BaseModel | dict):
        values = dict(read)
        for key, item in given.items():
            yield from _misread(item, values.get(key), (*keys, key), document)
    elif isinstance(given, list) and isinstance(read, list | tuple):
        for index, pair in enumerate(zip(given, read, strict=False)):
            yield from _misread(pair[0], pair[1], (*keys, index), document)


def _dotted(keys: _Keys) -> str:
    names = (str(key) for key in keys)
    return ".".join("..." if looks_like_key(name) or len(name) > 60 else repr(name)[1:-1] for name in names)
