"""Episodes in named splits, wherever they come from. They are produced one at a time, as they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec

from ..episode import BaseEpisode
from ..errors import InputError
from ..language.spec_text import SpecText


@dataclass(frozen=True)
class Split:
    """`len` and `iter` give its episodes. Its scenarios take turns, so the first few are a fair sample."""

    name: str
    protocol: str
    size: int
    read: Callable[[], Iterator[BaseEpisode]]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[BaseEpisode]:
        return self.read()


@dataclass(frozen=True)
class Dataset:
    """What a SOURCE names. `seed` and `spec` are None for imported episodes."""

    source: str
    splits: tuple[Split, ...]
    seed: int | None = None
    spec: SpecText | None = None
    also: tuple[str, ...] = ()
    """Scenarios that could be picked instead of a split."""

    def only_split(self) -> Split:
        """The one split. Where there are several, the error lists them."""
        if len(self.splits) > 1:
            names = dict.fromkeys([*(split.name for split in self.splits), *self.also])
            choices = "".join(f"\n  {self.source}:{name}" for name in names)
            raise InputError(f"{self.source} holds several splits or scenarios. Name one:{choices}")
        return next(iter(self.splits))


def imported(source: str, episodes: Iterable[BaseEpisode], split: str = "test") -> Dataset:
    """A dataset of episodes that no spec describes."""
    held = list(episodes)
    if not held:
        raise InputError(f"{source}: holds no episodes.")
    return Dataset(source, (Split(split, held[0].protocol, len(held), lambda: iter(held)),))


def encode_episode(episode: BaseEpisode) -> bytes:
    """The episode as one line of JSON: the bytes that identify it."""
    return msgspec.json.encode(episode)
