"""Reading a JSON verdict from a model's reply, strictly."""

from __future__ import annotations

import json
import re
from typing import Any

from ...eventlog.messages import Reply
from .calls import Unreadable
from .reasoning_tags import split_reasoning


def only_object(reply: Reply, *keys: str) -> dict[str, Any]:
    """The object that begins with one of `keys`. Prose and code fences may surround it.

    Raises `Unreadable` if the verdict is in doubt: it was cut off, or there are two that differ.
    """
    if reply.finish != "stop":
        raise Unreadable(f"it ended early: {reply.finish}")
    _, text = split_reasoning(reply.message.text)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    starts = re.finditer(rf'\{{\s*"(?:{"|".join(keys)})"', text)
    try:
        objects = [decoder.raw_decode(text, start.start())[0] for start in starts]
    except (ValueError, RecursionError):
        raise Unreadable("it is not valid JSON") from None
    if not objects or any(other != objects[0] for other in objects):
        raise Unreadable(f"it must hold exactly one JSON object, with {' and '.join(f'`{k}`' for k in keys)}")
    return objects[0]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise Unreadable("it gives a key twice")
    return found
