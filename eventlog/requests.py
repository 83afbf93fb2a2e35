"""Storing a request as a difference from an earlier one, so that a log grows with what is new.

A request is a list of parts: its tools, then each message. A part is stored once, under its hash. The list
is stored as hashes and `[start, stop]` slices of the parent's list.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .encoding import digest, encode
from .messages import Request

Piece = str | tuple[int, int]


class Addressed(NamedTuple):
    """A request as its hash, and the hashes and bodies of its parts."""

    hash: str
    parts: list[str]
    bodies: list[bytes]


def address(request: Request) -> Addressed:
    bodies = [encode(part) for part in (request.tools, *request.messages)]
    parts = list(map(digest, bodies))
    return Addressed(digest("".join(parts).encode()), parts, bodies)


def difference(parent: Sequence[str], parts: Sequence[str]) -> list[Piece]:
    """The pieces that `assemble` turns back into `parts`."""
    position = {part: index for index, part in reversed(list(enumerate(parent)))}
    pieces: list[Piece] = []
    for part in parts:
        last = pieces[-1] if pieces else ""
        if isinstance(last, tuple) and last[1] < len(parent) and parent[last[1]] == part:
            pieces[-1] = (last[0], last[1] + 1)
        elif part in position:
            pieces.append((position[part], position[part] + 1))
        else:
            pieces.append(part)
    return pieces


def assemble(parent: Sequence[str], pieces: Sequence[Piece]) -> list[str]:
    return [
        part for piece in pieces for part in ([piece] if isinstance(piece, str) else parent[slice(*piece)])
    ]
