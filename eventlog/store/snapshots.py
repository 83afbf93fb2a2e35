"""How the log stores a folder, so that it grows with what is new in the folder.

A snapshot is a list of parts. Each folder and file has a heading, such as `file notes/today.txt`, and a
file's is followed by the hashes of its chunks. Like a request, the list is stored as its difference from an
earlier one. That difference and each chunk are texts of the log, under their hashes.

Where a chunk ends depends on its bytes (FastCDC), so a change adds a chunk or two wherever in a file it is.
A link is stored like a file that holds its target.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable

import msgspec
from msgspec import Struct

from ..encoding import encode
from .request_delta import Piece, assemble

ReadText = Callable[[str], bytes]


class SnapshotDelta(Struct, frozen=True):
    parent: str | None
    pieces: list[Piece]


def is_heading(part: str) -> bool:
    return " " in part


def chunks(data: bytes) -> list[bytes]:
    from pyfastcdc import FastCDC  # reading a log needs only the standard library and msgspec

    return [bytes(chunk.data) for chunk in FastCDC(avg_size=2048).cut_buf(data)] if data else []


def chunk_text(chunk: bytes) -> bytes:
    return encode(zlib.compress(chunk, level=1))


def chunk_of(text: bytes) -> bytes:
    return zlib.decompress(msgspec.json.decode(text, type=bytes))


def deltas_of(snapshot: str | None, read: ReadText) -> dict[str, SnapshotDelta]:
    """All the differences that a snapshot is made of, by hash, the latest first."""
    deltas = {}
    while snapshot:
        deltas[snapshot] = msgspec.json.decode(read(snapshot), type=SnapshotDelta)
        snapshot = deltas[snapshot].parent
    return deltas


def parts_of(snapshot: str | None, read: ReadText) -> list[str]:
    parts: list[str] = []
    for delta in reversed(deltas_of(snapshot, read).values()):
        parts = assemble(parts, delta.pieces)
    return parts


def texts_of(snapshot: str, read: ReadText) -> set[str]:
    """The hashes of all the texts that it takes to restore a snapshot."""
    chunks = {part for part in parts_of(snapshot, read) if not is_heading(part)}
    return chunks | deltas_of(snapshot, read).keys()
