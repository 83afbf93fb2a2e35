"""Reading a YAML or JSON file into a pydantic model, so that every fault names its line and cause.

PyYAML parses, and we turn its nodes into values. Its own constructor would keep the last of two equal keys in
silence, read `1e-3` as text and `010` as eight, and expand aliases without a limit. No message quotes a
value, which could be a key pasted by mistake.
"""

from __future__ import annotations

import re
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import ErrorDetails
from yaml.reader import ReaderError

from ...compiler.errors import InputError, suggest
from ...compiler.files import read_text
from .secrets import looks_like_key

MAX_BYTES = 250_000
MAX_DEPTH = 32
MAX_SIZE = 2_000_000
"""Of a file with every alias written out. A value counts as its characters, and as at least 40."""
_MAX_FAULTS = 10
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{1,30})*")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FROM_A_WORD_PROCESSOR = re.compile(r"^[“”„‘’«»]|[\u00a0\u2000-\u200f\u202f\u2060\u3000\ufeff\uff1a]")
_EXPECTED = {
    **dict.fromkeys(("model_type", "dict_type"), "hold `key: value` pairs, with a space after the colon"),
    "string_type": "be text. Put it in quotes",
    "int_parsing": "be a whole number such as 4096, with no comma, space or unit",
    "float_parsing": "be a number such as 0.5, with no comma, space or unit",
}

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


class SettingsModel(BaseModel):
    """The base of all that people write settings for."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_misread_number(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic would take `yes` for 1, and `16.000` for 16."""
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("write a number, not true or false.")
        if type(value) is int and str(given).endswith((".0", ".000")):
            raise ValueError("write a whole number, with no point.")
        return value


class SettingError(ValueError):
    """Raised by a validator of a whole model, to point at the one key that is wrong."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def read_model(path: str | Path, model: type[Model]) -> Model:
    """A file as a `model`, whose validators get the file's folder as their context. Raises `InputError`."""
    document = _Document(path)
    try:
        return model.model_validate(document.data, context=Path(path).parent)
    except ValidationError as error:
        # A union fails once for each of its members, and the first is enough.
        faults = dict(reversed([_fault(details, model, document) for details in error.errors()]))
    messages = [document.located(document.marks.get(keys), cause) for keys, cause in reversed(faults.items())]
    raise InputError("\n".join(messages[:_MAX_FAULTS]))


class _Document:
    """The `data` of a file, and the `marks` of its keys."""

    def __init__(self, path: str | Path) -> None:
        self.marks: dict[Keys, yaml.Mark] = {}
        self._path, self._size = path, 0
        text = re.sub(r"(?m)^[ \t]+$", "", read_text(path, max_bytes=MAX_BYTES))
        try:
            self._check_nesting(text)
            root = yaml.compose(text, yaml.CSafeLoader)
        except ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise InputError(
                f"{path}:{line}: the character U+{error.character:04X} is not allowed."
            ) from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            assert mark is not None
            cause = f"this is not valid YAML ({', '.join(filter(None, (error.context, error.problem)))})."
            if text[mark.index : mark.index + 1] == "\t":
                cause = "this line is indented with a tab. YAML needs spaces."
            elif error.context_mark and "expected ':'" in cause:
                mark, cause = error.context_mark, "write `key: value`, with a space after the colon."
            if odd := _FROM_A_WORD_PROCESSOR.search(text, 0, mark.index + 1):  # nobody can see it
                line = text.count("\n", 0, odd.start()) + 1
                cause += f" Line {line} has a {unicodedata.name(odd[0]).lower()}."
            raise InputError(self.located(mark, cause)) from None
        self.data = {} if root is None else self._value(root, (), 0)

    def located(self, mark: yaml.Mark | None, cause: str) -> str:
        return (
            f"{self._path}:{mark.line + 1}:{mark.column + 1}: {cause}"
            if mark
            else f"{self._path}:1:1: {cause}"
        )

    def _refusal(self, at: yaml.Node | yaml.Event, cause: str) -> InputError:
        return InputError(self.located(at.start_mark, cause))

    def _check_nesting(self, text: str) -> None:
        """`compose` is recursive, in C."""
        depth = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._refusal(event, f"nesting is deeper than the limit of {MAX_DEPTH}.")

    def _value(self, node: yaml.Node, keys: Keys, depth: int) -> Any:
        self._size += max(40, len(node.value))
        if self._size > MAX_SIZE or depth > MAX_DEPTH:
            raise self._refusal(node, "with its aliases written out, the file is too large or too deep.")
        if not re.match(r"tag:yaml.org,2002:(?!python)", node.tag):
            raise self._refusal(
                node, "tags such as `!name` are not supported. Quote text that begins with `!`."
            )
        self.marks.setdefault(keys, node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys, depth + 1)
        return self._scalar(node)

    def _mapping(self, node: yaml.MappingNode, keys: Keys, depth: int) -> dict[str, Any]:
        merged, own = {}, {}
        for key, item in node.value:
            if key.tag.endswith(":merge"):
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self._refusal(key, "`<<` needs a mapping to merge.")
                    merged = self._value(source, keys, depth) | merged
                continue
            if isinstance(self._value(key, keys, depth), list | dict):
                raise self._refusal(key, "a key must be plain text.")
            name = key.value
            if name in own:
                raise self._refusal(
                    key, f"this key is already set on line {self.marks[*keys, name].line + 1}."
                )
            self.marks[*keys, name] = key.start_mark
            own[name] = self._value(item, (*keys, name), depth)
        return merged | own

    def _scalar(self, node: Any) -> Any:
        """Numbers are read as JSON reads them, and dates and times stay text."""
        text = node.value
        if node.style:
            return text
        if _FROM_A_WORD_PROCESSOR.search(text):  # it would become part of the text unnoticed
            raise self._refusal(
                node, 'this has a curly quote or an odd space. Type it again, or put it in "".'
            )
        if node.tag.endswith(":null"):
            return None
        if node.tag.endswith(":bool"):
            return text.lower() in ("true", "yes", "on")
        if len(text) < 100 and _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if _DECIMAL.fullmatch(text) else text


def _fault(details: ErrorDetails, model: type[BaseModel], document: _Document) -> tuple[Keys, str]:
    kind, location, given = details["type"], details["loc"], details["input"]
    keys: Keys = ()
    for key in location:  # pydantic's location also holds the names of union members
        if (*keys, key) in document.marks:
            keys = (*keys, key)
    name = f"`{_dotted(keys)}`" if keys else "the file"
    if isinstance(raised := details.get("ctx", {}).get("error"), SettingError):
        return (*keys, raised.key), str(raised)
    if kind == "missing":
        return keys, f"`{_dotted((*keys, *location[-1:]))}` is required."
    if kind == "extra_forbidden":
        if str(location[-1]).isdigit() or ":" in str(location[-1]):
            return keys, f"unknown key {name}. Write a decimal point, and a space after the colon."
        schema = model.model_json_schema()
        known = [
            key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())
        ]
        return keys, f"unknown key {name}. {suggest(str(location[-1]), known)}"
    if given is None:
        return keys, f"{name} has no value."
    if kind in _EXPECTED:
        return keys, f"{name} should {_EXPECTED[kind]}."
    return keys, f"{name}: {raised or details['msg'] + '.'}"


def _dotted(keys: Keys) -> str:
    names = (str(key) for key in keys)
    return ".".join("..." if looks_like_key(name) or len(name) > 60 else repr(name)[1:-1] for name in names)
