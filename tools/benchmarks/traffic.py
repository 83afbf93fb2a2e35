"""The two workloads that all three clients are given."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

MESSAGE_CHARACTERS = 600
REPLY_CHARACTERS = 300

_LETTERS = (b"eeetttaaooiinnsshrdlcumwf" + b" " * 7) * 8


def words(key: str, characters: int) -> str:
    """Text that depends only on the key."""
    return f"A{hashlib.shake_128(key.encode()).digest(characters - 2).translate(_LETTERS).decode()}."


@dataclass(frozen=True)
class Traffic:
    name: str
    conversations: int
    turns: int
    latency_seconds: float
    connections: int

    @property
    def calls(self) -> int:
        return self.conversations * self.turns

    @property
    def distinct_bytes(self) -> int:
        return self.calls * (MESSAGE_CHARACTERS + REPLY_CHARACTERS)

    def user_messages(self) -> list[list[str]]:
        return [
            [words(f"{conversation}/{turn}", MESSAGE_CHARACTERS) for turn in range(self.turns)]
            for conversation in range(self.conversations)
        ]


LONG = Traffic("Long", conversations=64, turns=40, latency_seconds=0, connections=64)
WIDE = Traffic("Wide", conversations=1024, turns=3, latency_seconds=1, connections=512)
