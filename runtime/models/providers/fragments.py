"""Joining a call's streamed arguments, however the server cut or repeated them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence


def joined_arguments(fragments: Sequence[str]) -> str:
    """The first way of joining them that gives one JSON object, or else the plain one."""
    fragments = [fragment for fragment in fragments if fragment]
    for text in _joinings(fragments):
        if only := only_json_object(text):
            return only
    return "".join(fragments)


def only_json_object(text: str) -> str | None:
    """The text of the one object in a text. It may be repeated, or stand beside a placeholder `{}`."""
    decoder, rest = json.JSONDecoder(strict=False), text.strip()
    kept_value, kept_text = {}, None
    while rest:
        try:
            value, end = decoder.raw_decode(rest)
        except (ValueError, RecursionError):
            return None
        if not isinstance(value, dict) or (kept_value and value and value != kept_value):
            return None
        if not kept_value:
            kept_value, kept_text = value, rest[:end]
        rest = rest[end:].lstrip()
    return kept_text


def _joinings(fragments: Sequence[str]) -> Iterator[str]:
    yield "".join(fragments)
    if fragments[::2] == fragments[1::2]:  # a proxy sent every event twice
        yield "".join(fragments[::2])
    yield _with_restarts(fragments)


def _with_restarts(fragments: Sequence[str]) -> str:
    """A fragment that begins with everything so far replaces it, even if its spacing differs."""
    parts: list[str] = []
    so_far = ""
    for fragment in fragments:
        unspaced = "".join(fragment.split())
        if so_far == "{}" or unspaced.startswith(so_far):
            parts, so_far = [], ""
        parts.append(fragment)
        so_far += unspaced
    return "".join(parts)
