"""The manual's entries, read from the checker's tables."""

from __future__ import annotations

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import get_args

from pydantic.fields import FieldInfo

from ...compiler.language.attributes import Attributes, ValueReader
from ...compiler.language.descriptions import Takes


@dataclass(frozen=True)
class AttributeEntry:
    """`default` is as a spec would write it. It is None where the sentence says what leaving it out means."""

    name: str
    takes: Takes
    is_required: bool
    default: str | None
    about: str


@cache
def attribute_entries(model: type[Attributes]) -> dict[str, AttributeEntry]:
    """The attributes of one kind of block, by name."""
    sentences = _sentences(model)
    entries = {}
    for name, field in model.model_fields.items():
        takes = _takes(field)
        default = None if field.is_required() else _as_written(field.default, takes)
        entries[name] = AttributeEntry(name, takes, field.is_required(), default, sentences.get(name, ""))
    return entries


def _sentences(model: type[Attributes]) -> dict[str, str]:
    """The docstring under each attribute. Pydantic can read them too, but would do so at every import."""
    sentences = {}
    for owner in reversed(model.__mro__):
        if owner is Attributes or not issubclass(owner, Attributes):
            continue
        for statement, following in pairwise(_statements(owner)):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                    sentences[name] = " ".join(docstring.split())
    return sentences


def _statements(model: type[Attributes]) -> list[ast.stmt]:
    try:
        source = inspect.getsource(model)
    except (OSError, TypeError):  # a plug-in may build its model at run time, or ship without source
        return []
    (definition,) = ast.parse(textwrap.dedent(source)).body
    assert isinstance(definition, ast.ClassDef)
    return definition.body


def _takes(field: FieldInfo) -> Takes:
    """Of several descriptions in a type, the last is the most specific."""
    found = Takes()
    for part in (*_parts(field.annotation), *field.metadata):
        if isinstance(part, ValueReader):
            found = part.takes
        elif isinstance(part, Takes):
            found = part
    return found


def _parts(annotation: object) -> Iterator[object]:
    for argument in get_args(annotation):
        yield argument
        yield from _parts(argument)


def _as_written(default: object, takes: Takes) -> str | None:
    match default:
        case None | "" | ():
            return None
        case bool():
            return str(default).lower()
        case str():
            return default if default in takes.words else json.dumps(default)
        case Decimal() if "%" in takes.what:
            return f"{default:%}"
        case (low, high):
            return f"{low}" if low == high else f"{low}..{high}"
    return str(default)
