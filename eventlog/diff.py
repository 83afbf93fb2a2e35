"""Saying exactly where a record differs from its recording."""

from __future__ import annotations

from typing import Any

import msgspec

from .encoding import encode

_SHOWN = 120
_ABSENT = object()


def difference(logged: Any, now: Any) -> str | None:
    """The path of the first difference and both values there, or None if there is none.

    How a fault is worded does not count, so that a release can word it better and still replay old logs.
    """
    first, second = encode(logged), encode(now)
    return None if first == second else _first(msgspec.json.decode(first), msgspec.json.decode(second), "")


def _first(logged: Any, now: Any, path: str) -> str | None:
    if logged == now or path.endswith("fault.message"):
        return None
    if isinstance(logged, list) and isinstance(now, list):
        logged, now = dict(enumerate(logged)), dict(enumerate(now))
    if isinstance(logged, dict) and isinstance(now, dict):
        for key in {**logged, **now}:
            inner = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".lstrip(".")
            if found := _first(logged.get(key, _ABSENT), now.get(key, _ABSENT), inner):
                return found
        return None
    old, new = ("nothing" if value is _ABSENT else encode(value).decode() for value in (logged, now))
    alike = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = max(0, alike - _SHOWN // 3)
    return f"{path or 'it'} differs:\n  logged: {_excerpt(old, start)}\n  now:    {_excerpt(new, start)}"


def _excerpt(text: str, start: int) -> str:
    excerpt = text[start : start + _SHOWN]
    if start > 0:
        excerpt = f"...{excerpt}"
    if len(text) > start + _SHOWN:
        excerpt = f"{excerpt}..."
    return excerpt
