"""What a protocol's compiler gives the rest of the compiler."""

from __future__ import annotations

import hashlib
import random
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from .episode import BaseEpisode
from .language.syntax import Declaration


def secret_seed() -> int:
    """128 random bits, after one that makes it too long for a seed that is shown."""
    return 2**128 + secrets.randbits(128)


@dataclass(frozen=True)
class SampleKey:
    """One place in a dataset, and the source of all randomness in what is sampled for it."""

    seed: int
    scenario: str
    split: str | None
    index: int

    @classmethod
    def of_fork(cls, episode: Any, position: int) -> SampleKey:
        """Its seed comes from the episode's content, so that it is as hard to guess as the episode's."""
        content = hashlib.sha256(msgspec.json.encode([episode.visible, episode.hidden]))
        return cls(int.from_bytes(content.digest()), episode.id, None, position)

    @property
    def id(self) -> str:
        return "-".join(filter(None, (self.scenario, self.split, f"{self.index:04d}")))

    def entropy(self, purpose: str) -> int:
        """128 bits that depend on seed, scenario, episode and purpose, and on nothing else."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{self.id}/{purpose}".encode()).digest()[:16])

    def stream(self, purpose: str) -> random.Random:
        """A random stream of its own for one purpose."""
        return random.Random(self.entropy(purpose))


class Scenario(Protocol):
    """A checked scenario: compiled once, sampled often. It may say how many `variants` take turns in it."""

    @property
    def episodes(self) -> int:
        """How many episodes to compile when nobody says."""
        ...

    def sample(self, key: SampleKey) -> BaseEpisode:
        """One certified episode. Raises `SpecError`, naming what rejected most samples, if there is none."""
        ...

    def examine(self, seed: int) -> None:
        """Hold the rules to the author's `example` blocks. Raises `SpecError` for those that fail."""
        ...

    def change(self, episode: Any, at: str, change: Declaration) -> BaseEpisode:
        """The episode with one more `change { … }` block, in force from `at` on.

        Its tasks or cases stay, later changes apply on top, and the result is not certified.
        """
        ...


@dataclass(frozen=True)
class Panel:
    """One piece of a preview: some text, a table, or both."""

    title: str
    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str | int | float | None]] = ()
