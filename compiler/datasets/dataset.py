"""Episodes in named splits, wherever they come from. They are produced one at a time, as they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import msgspec

from ..episode import BaseEpisode
from ..errors import InputError
from ..language.spec_text import SpecText


@dataclass(frozen=True)
class SplitIndex:
    """Reaches some episodes of a split without producing the others."""

    scenarios: Callable[[], list[str]]
    """Gives the scenario at each position."""
    read: Callable[[Sequence[int]], Iterator[BaseEpisode]]
    """Produces the episodes at some positions."""


@dataclass(frozen=True)
class Split:
    """The episodes of one protocol, which `len` counts and `iter` gives.

    Its scenarios take turns.

    Attributes:
        name: The split's name in the spec, or the scenario's if no dataset declares it.
        protocol: The protocol of every episode, such as `explore`.
        size: The number of episodes, known without producing them.
        read: Produces the episodes from the start. Nothing is cached, so each pass samples or reads again.
        index: Only a split that is sampled has one, since its episodes are slow to produce.
    """

    name: str
    protocol: str
    size: int
    read: Callable[[], Iterator[BaseEpisode]]
    index: SplitIndex | None = None

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[BaseEpisode]:
        return self.read()


@dataclass(frozen=True)
class Dataset:
    """What a SOURCE names: episodes in named splits.

    Attributes:
        source: The path or bundled name that it came from, without any `:NAME`.
        splits: In the order of the spec. There is at least one.
        seed: The seed of the episodes. None if they were imported.
        spec: The text of the spec and of all that it uses. None if the episodes were imported.
        also: Scenarios that could be picked instead of a split, for the error of `only_split`.
    """

    source: str
    splits: tuple[Split, ...]
    seed: int | None = None
    spec: SpecText | None = None
    also: tuple[str, ...] = ()

    def only_split(self) -> Split:
        """The one split, or all those of an imported suite as one. Otherwise the error lists them."""
        is_suite = self.spec is None and len({split.protocol for split in self.splits}) == 1
        if len(self.splits) > 1 and is_suite:
            size = sum(map(len, self.splits))
            return Split("all", self.splits[0].protocol, size, lambda: chain.from_iterable(self.splits))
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
