"""Rows on their way into the log. A batch is committed whole or not at all."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..encoding import digest, encode
from ..events import Data, Event
from .request_delta import Addressed, difference


@dataclass
class Batch:
    events: list[Event[Data]] = field(default_factory=list)
    texts: dict[str, bytes] = field(default_factory=dict)
    requests: list[tuple[str, str | None, bytes]] = field(default_factory=list)
    """(hash, parent, pieces), each after its parent."""
    inherited: list[tuple[str, str, int, int]] = field(default_factory=list)
    """(run, episode, repeat, event id)"""
    parts: dict[str, bytes] = field(default_factory=dict)
    """The texts of requests. Unlike `texts`, they may be stored as variants of others."""

    def __bool__(self) -> bool:
        return any((self.events, self.texts, self.requests, self.inherited, self.parts))

    def add_text(self, body: bytes) -> str:
        """Store some JSON, and return its hash."""
        key = digest(body)
        self.texts[key] = body
        return key

    def add_request(self, request: Addressed, parent: Addressed | None) -> None:
        """Store a request as its difference from one that is stored already."""
        pieces = difference(parent.parts if parent else [], request.parts)
        bodies = dict(zip(request.parts, request.bodies, strict=True))
        self.parts.update((piece, bodies[piece]) for piece in pieces if isinstance(piece, str))
        self.requests.append((request.hash, parent and parent.hash, encode(pieces)))

    def extend(self, other: Batch) -> None:
        self.events += other.events
        self.texts |= other.texts
        self.requests += other.requests
        self.inherited += other.inherited
        self.parts |= other.parts
