"""Storing a request as a difference from an earlier one, so that a log grows with what is new.

A request is a list of parts: its tools, then each message. A part is stored once, under its hash. The list
is stored as hashes and `[start, stop]` slices of the parent's list.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..encoding import digest, encode
from ..messages import Message, Request

Piece = str | tuple[int, int]


class Addressed(NamedTuple):
    """A request as its hash, the hashes and bodies of its parts, and the messages that those came from."""

    hash: str
    parts: list[str]
    bodies: list[bytes]
    messages: tuple[Message, ...]


def address(request: Request, earlier: Addressed | None = None) -> Addressed:
    """The messages that it begins with in common with `earlier` are not encoded and hashed again."""
    messages, tools = tuple(request.messages), encode(request.tools)
    parts, bodies = [digest(tools)], [tools]
    if earlier:
        kept = 1 + _common_start(earlier.messages, messages)
        parts += earlier.parts[1:kept]
        bodies += earlier.bodies[1:kept]
    bodies += map(encode, messages[len(parts) - 1 :])
    parts += map(digest, bodies[len(parts) :])
    return Addressed(digest("".join(parts).encode()), parts, bodies, messages)


def _common_start(first: Sequence[object], second: Sequence[object]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:  # much quicker, and most conversations only grow
        return length
    return next((index for index in range(length) if first[index] != second[index]), length)


def difference(parent: Sequence[str], parts: Sequence[str]) -> list[Piece]:
    """The pieces that `assemble` turns back into `parts`."""
    position = dict(zip(reversed(parent), reversed(range(len(parent))), strict=True))
    common = _common_start(parent, parts)
    pieces: list[Piece] = [(0, common)] if common else []
    for part in parts[common:]:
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
