"""Storing a request as a difference from an earlier one, so that a log grows with what is new.

A request is a list of parts: its tools, then each message. A part is stored once, under its hash. The list
is stored as hashes and `[start, stop]` slices of the parent's list.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..encoding import digest, encode
from ..messages import Request

Piece = str | tuple[int, int]


class Addressed(NamedTuple):
    """A request as its hash, the hashes and bodies of its parts, and the request that those came from."""

    hash: str
    parts: list[str]
    bodies: list[bytes]
    request: Request


def address(request: Request, earlier: Addressed | None = None) -> Addressed:
    """The parts that it begins with in common with `earlier` are not encoded and hashed again."""
    if earlier and earlier.request.tools is request.tools:
        parts, bodies = earlier.parts[:1], earlier.bodies[:1]
    else:
        bodies = [encode(request.tools)]
        parts = [digest(bodies[0])]
    if earlier:
        kept = 1 + _common_start(earlier.request.messages, request.messages)
        parts += earlier.parts[1:kept]
        bodies += earlier.bodies[1:kept]
    bodies += map(encode, request.messages[len(parts) - 1 :])
    parts += map(digest, bodies[len(parts) :])
    return Addressed(digest("".join(parts).encode()), parts, bodies, request)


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
    parts: list[str] = []
    for piece in pieces:
        parts += [piece] if isinstance(piece, str) else parent[slice(*piece)]
    return parts


class Assembler:
    """Puts the lists of stored requests back together. `read` gives a request's parent and pieces.

    A chain of parents is as long as its episode, so walking it for every request would take quadratic time.
    A parent is nearly always a request that was assembled shortly before, and so the latest lists are kept.
    """

    _KEPT = 4096

    def __init__(self, read: Callable[[str], tuple[str | None, list[Piece]]]) -> None:
        self._read = read
        self._latest: OrderedDict[str, list[str]] = OrderedDict()

    def parts(self, request: str) -> Sequence[str]:
        chain: dict[str, list[Piece]] = {}
        link = request
        while link and link not in self._latest and link not in chain:  # only a damaged chain loops
            parent, chain[link] = self._read(link)
            link = parent
        parts = []
        if link in self._latest:
            self._latest.move_to_end(link)
            parts = self._latest[link]
        for link, pieces in reversed(chain.items()):
            parts = self._latest[link] = assemble(parts, pieces)
            if len(self._latest) > self._KEPT:
                self._latest.popitem(last=False)
        return parts
