"""Storing a reply's reasoning once, however many forms of the reply are sent back to the model.

A request often quotes a reply with a small change: it is marked `rewritten`, or its call was repaired. Such a
*variant* has a hash of its own, but its long fields, which hold the reasoning, are those of the reply. So it
goes into the table `variants` without them, and names the text that has each one. The table `long_fields`
finds that text by the field's hash, whichever writer stored it.

A reply is always stored whole in `texts`, where plain SQL can read it. A variant only ever borrows from a
whole text, so there are no chains, and it is checked against its hash like any other text.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping

import msgspec
from msgspec import Raw

from ..encoding import digest, encode

_LONG_BYTES = 1024
"""A shorter field would save little, and most replies without reasoning then cost no further row."""

_FROM_A_MODEL = b'{"role":"assistant"'
_NULL = Raw(b"null")

_FIELDS = msgspec.json.Decoder(dict[str, Raw])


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


def restore(body: bytes, borrowed: bytes, read_whole: Callable[[str], bytes]) -> bytes:
    """The text that a row of `variants` stands for. It is empty if the row or its source is damaged."""
    try:
        fields = _fields(body)
        for name, source in msgspec.json.decode(borrowed, type=dict[str, str]).items():
            fields[name] = _fields(read_whole(source))[name]
    except (ValueError, KeyError):
        return b""
    return encode(fields)


def _fields(message: bytes) -> dict[str, Raw]:
    try:
        return _FIELDS.decode(message)
    except RecursionError:  # it is then stored whole, since a commit must not fail for what a model wrote
        return {}


def _may_share(body: bytes) -> bool:
    return len(body) > _LONG_BYTES and body.startswith(_FROM_A_MODEL)


def _long_field_hashes(fields: Mapping[str, Raw]) -> dict[str, str]:
    """A hash covers the field's name too, since a field is borrowed under its own name."""
    return {name: digest(encode({name: value})) for name, value in fields.items() if len(value) > _LONG_BYTES}


def _insert_whole(connection: sqlite3.Connection, key: str, body: bytes) -> None:
    connection.execute(_INSERT_TEXT, (key, body))
    rows = [(field, key) for field in _long_field_hashes(_fields(body)).values()]
    connection.executemany("INSERT OR IGNORE INTO long_fields VALUES (?, ?)", rows)


def _insert_part(connection: sqlite3.Connection, key: str, body: bytes) -> None:
    fields, borrowed = _fields(body), {}
    for name, field in _long_field_hashes(fields).items():
        for (source,) in connection.execute("SELECT text FROM long_fields WHERE hash = ?", (field,)):
            borrowed[name] = source
    if borrowed:
        rest = fields | dict.fromkeys(borrowed, _NULL)  # the fields keep their order
        connection.execute(_INSERT_VARIANT, (key, encode(rest), encode(borrowed)))
    else:
        _insert_whole(connection, key, body)


_INSERT_TEXT = "INSERT OR IGNORE INTO texts VALUES (?, CAST(? AS TEXT))"
_INSERT_VARIANT = "INSERT INTO variants VALUES (?, CAST(? AS TEXT), CAST(? AS TEXT))"
_IS_STORED = "SELECT 1 FROM texts WHERE hash = :hash UNION ALL SELECT 1 FROM variants WHERE hash = :hash"
