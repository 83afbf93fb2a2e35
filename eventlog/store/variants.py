"""Storing a reply's reasoning once, however many forms of the reply are sent back to the model.

A request often quotes a reply with a small change: it is marked `rewritten`, its call was repaired, or an
agent's own client picked it out of the provider's response. Such a *variant* has a hash of its own, but its
long JSON values, which hold the reasoning, are those of the reply. So it goes into the table `variants` as a
list of pieces: its own JSON, and in between a reference to each value that it borrows. The table
`long_values` finds the text that has a value by the value's hash, whichever writer stored it.

A reply is always stored whole in `texts`, where plain SQL can read it. A variant only ever borrows from a
whole text, so there are no chains, and it is checked against its hash like any other text.

Reasoning inside a longer value is not found, and so is stored again. The recording endpoint keeps a response
verbatim beside the reply's text, which repeats `<think>` tags and a stream's pieces. And in ServeLearnBench's
published tasks, a method's memory quotes past reasoning inside its own text.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ..encoding import digest, encode

_LONG_BYTES = 1024
"""A shorter value would save little, and most replies without reasoning then cost no further row."""

_DEEPEST = 12
"""How many levels of a message are searched. No provider puts its reasoning further down."""

_FROM_A_MODEL = b'{"role":"assistant"'
_CONTAINER = msgspec.json.Decoder(dict[str, Raw] | list[Raw])


class _Borrowed(NamedTuple):
    """Both are hashes."""

    text: str
    value: str


def insert(connection: sqlite3.Connection, texts: Mapping[str, bytes], parts: Mapping[str, bytes]) -> None:
    """Add `texts` whole, and each of the `parts` of requests whole or as a variant."""
    plain = [item for given in (texts, parts) for item in given.items() if not _may_share(item[1])]
    connection.executemany(_INSERT_TEXT, plain)
    for key, body in texts.items():
        if _may_share(body):
            _insert_whole(connection, key, body)
    for key, body in parts.items():
        if _may_share(body) and not connection.execute(_IS_STORED, {"hash": key}).fetchone():
            _insert_part(connection, key, body)


def restore(pieces: bytes, read_whole: Callable[[str], bytes]) -> bytes:
    """The text that a row of `variants` stands for. It is empty if the row or a source of it is damaged."""
    try:
        return b"".join(
            piece.encode() if isinstance(piece, str) else _values_by_hash(read_whole(piece.text))[piece.value]
            for piece in msgspec.json.decode(pieces, type=list[str | _Borrowed])
        )
    except (ValueError, KeyError):
        return b""


def _may_share(body: bytes) -> bool:
    return len(body) > _LONG_BYTES and body.startswith(_FROM_A_MODEL)


def _insert_whole(connection: sqlite3.Connection, key: str, body: bytes) -> None:
    connection.execute(_INSERT_TEXT, (key, body))
    rows = [(value, key) for value in _values_by_hash(body)]
    connection.executemany("INSERT OR IGNORE INTO long_values VALUES (?, ?)", rows)


def _insert_part(connection: sqlite3.Connection, key: str, body: bytes) -> None:
    pieces: list[str | _Borrowed] = [body.decode()]
    for value_hash, value in _values_by_hash(body).items():
        for (source,) in connection.execute("SELECT text FROM long_values WHERE hash = ?", (value_hash,)):
            pieces = list(_borrowing(pieces, value.decode(), _Borrowed(source, value_hash)))
    if len(pieces) > 1:
        connection.execute("INSERT INTO variants VALUES (?, CAST(? AS TEXT))", (key, encode(pieces)))
    else:
        _insert_whole(connection, key, body)


def _borrowing(pieces: list[str | _Borrowed], value: str, borrowed: _Borrowed) -> Iterator[str | _Borrowed]:
    """The pieces, with the reference wherever they had the value."""
    for piece in pieces:
        first, *others = piece.split(value) if isinstance(piece, str) else [piece]
        yield first
        for other in others:
            yield from (borrowed, other)


def _values_by_hash(message: bytes) -> dict[str, bytes]:
    """Stored variants are read through this, so it must go on finding every value that it finds now."""
    return {digest(value): value for value in _long_values(message, _DEEPEST)}


def _long_values(value: bytes, levels: int) -> Iterator[bytes]:
    """Outer ones come first. A container that is little more than its long items is left out."""
    items = [bytes(item) for item in _items(value) if len(item) > _LONG_BYTES] if levels else []
    if value.startswith(b'"') or len(value) - sum(map(len, items)) > _LONG_BYTES:
        yield value
    for item in items:
        yield from _long_values(item, levels - 1)


def _items(value: bytes) -> list[Raw]:
    """What is in an object or an array, or in a string of JSON such as a provider's whole response."""
    try:
        if value.startswith(b'"{'):  # encoded anew, since the provider may escape other characters than we do
            value = encode(msgspec.json.decode(msgspec.json.decode(value)))
        container = _CONTAINER.decode(value)
    except (ValueError, RecursionError):  # it is no container, or a model wrote one that is far too deep
        return []
    return list(container.values() if isinstance(container, dict) else container)


_INSERT_TEXT = "INSERT OR IGNORE INTO texts VALUES (?, CAST(? AS TEXT))"
_IS_STORED = "SELECT 1 FROM texts WHERE hash = :hash UNION ALL SELECT 1 FROM variants WHERE hash = :hash"
