"""Reading the reply of a model that judges, responds or writes for driftlab. A doubtful one is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from ...eventlog.messages import Reply
from .literals import LiteralParser
from .reasoning import said

T = TypeVar("T")

_DECORATION = " .!*_`\"'“”‘’。"
_ENDINGS = {
    "length": "it was cut off",
    "refused": "it was a refusal",
    "overflow": "the request does not fit the model's context",
}


class Unreadable(Exception):
    """A reply is not in the form that was asked for. The message says how."""


def only_object(reply: Reply, *keys: str) -> dict[str, Any]:
    """The one object that begins with one of `keys`. Prose and code fences may surround it."""
    text = whole_text(reply)
    starts = re.finditer(rf'\{{\s*"(?:{"|".join(keys)})"', text)
    try:
        objects = [LiteralParser(text, start.start()).value() for start in starts]
    except ValueError as error:
        raise Unreadable(f"it is not valid JSON: {error}") from None
    if not objects or any(other != objects[0] for other in objects):
        raise Unreadable(f"it must hold exactly one JSON object, with {' and '.join(f'`{k}`' for k in keys)}")
    return objects[0]


def one_of(reply: Reply, meanings: Mapping[str, T], problem: str) -> T:
    """What a reply means that is nothing but one of some phrases. They are given in lower case."""
    words = " ".join(whole_text(reply).casefold().replace("’", "'").split()).strip(_DECORATION)
    if words not in meanings:
        raise Unreadable(problem)
    return meanings[words]


def whole_text(reply: Reply) -> str:
    """What a reply says, without its reasoning."""
    if reply.finish != "stop":  # a cut-off "No" may have been "No idea"
        raise Unreadable(_ENDINGS[reply.finish])
    return said(reply.message)
