"""One way to turn values into the log's JSON, and JSON into content addresses."""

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
