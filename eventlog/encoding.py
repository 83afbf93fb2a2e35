"""Values as the log stores them: their JSON, its hash, and where two of them differ."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder(decimal_format="number")


def safe(value: Any) -> Any:
    """A copy of plain data that JSON and SQLite can hold.

    Lone surrogates and NUL become U+FFFD, and NaN and the infinities become None.
    """
    if isinstance(value, str):
        if not value.isascii():
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value.replace("\0", "\ufffd")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {safe(key): safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [safe(item) for item in value]
    return value


def made_safe(data: Any) -> Any:
    """As `safe`, but quicker for decoded JSON, which is not copied unless something in it may change."""
    try:
        written = _encoder.encode(data)
    except UnicodeEncodeError:
        return safe(data)
    return safe(data) if b"null" in written or b"\\u0000" in written else data  # NaN is written as null


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON for plain data or a struct, whatever text it holds."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _encoder.encode(safe(msgspec.to_builtins(value)))


def digest(data: bytes) -> str:
    """The content address of some bytes: the first 128 bits of their SHA-256, in hex."""
    return hashlib.sha256(data).hexdigest()[:32]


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
