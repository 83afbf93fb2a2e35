"""Episodes in named splits, wherever they come from. They are produced one at a time, as they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from typing import TypeVar

from ..episode import BaseEpisode
from ..errors import InputError
from ..language.spec_text import SpecText

E = TypeVar("E", bound=BaseEpisode)

MAX_EPISODES = 100_000
"""In a split."""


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

    def at(self, positions: Sequence[int]) -> Iterator[BaseEpisode]:
        """The episodes at some positions, in the split's order."""
        wanted = set(positions)
        return self.index.read(positions) if self.index else (e for n, e in enumerate(self) if n in wanted)


@dataclass(frozen=True)
class Dataset:
    """What a SOURCE names: episodes in named splits.

    Attributes:
        source: The path or bundled name that it came from, without any `:NAME`.
        splits: In the order of the spec. There is at least one.
        seed: The seed of the episodes. None if they were imported.
        spec: The text of the spec and of all that it uses. None if the episodes were imported.
        also: Scenarios that could be picked instead of a split, for the error of `only_split`.
        notes: What the scores of its runs must say, such as how an import differs from the published data.
    """

    source: str
    splits: tuple[Split, ...]
    seed: int | None = None
    spec: SpecText | None = None
    also: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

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


def imported(
    source: str, episodes: Iterable[E], notes: Callable[[list[E]], tuple[str, ...]] = lambda _: ()
) -> Dataset:
    """A dataset of episodes that no spec describes, with the `notes` that they call for."""
    held = list(islice(episodes, MAX_EPISODES + 1))
    if not held:
        raise InputError(f"{source}: holds no episodes.")
    if len(held) > MAX_EPISODES:
        raise InputError(f"{source}: holds more than the limit of {MAX_EPISODES:,} episodes.")
    return Dataset(
        source, (Split("test", held[0].protocol, len(held), lambda: iter(held)),), notes=notes(held)
    )


def fair_subset(dataset: Dataset, size: int | None) -> Iterator[BaseEpisode]:
    """So many episodes of the only split, in its order, that stand for all of it: what `--limit` plays.

    The first few would not. A spec lists similar scenarios together, each scenario goes through its variants
    (such as families of rules) in the same order, and an imported file may be sorted. So:

    1. Episodes fall into strata: by scenario, and if they were imported, by their labels too.
    2. The strata are ranked so that the first few are spread over the whole list.
    3. Each gives episodes in proportion to its size, and each begins at another of its episodes.

    Nothing is random, and no episode is changed. So a spec and its compiled folder give the same subset, a
    larger subset holds every smaller one, and only the chosen episodes of a spec need to be sampled.
    """
    split = dataset.only_split()
    if size is None or size >= len(split):
        return iter(split)
    if split.index:
        strata = split.index.scenarios()
    elif dataset.spec:
        strata = [episode.scenario for episode in split]
    else:
        strata = [(episode.scenario, frozenset(episode.labels.items())) for episode in split]
    return split.at(_positions(strata, size))


def spread(count: int) -> list[int]:
    """The numbers below `count` by reversed binary digits, which halves the gaps: 0, 8, 4, 12, 2, ..."""
    return sorted(range(count), key=lambda number: f"{number:064b}"[::-1])


def _positions(strata: Sequence[Hashable], size: int) -> list[int]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for position, stratum in enumerate(strata):
        members[stratum].append(position)
    listed = list(members.values())
    due: dict[int, Fraction] = {}
    for rank, number in enumerate(spread(len(listed))):
        positions = listed[number]
        # The rank itself would tie each quarter of the list to one of four variants. So it is permuted.
        start = rank ^ (rank >> 2)
        for turn in range(min(size, len(positions))):
            position = positions[(start + turn) % len(positions)]
            due[position] = (turn + Fraction(rank, len(listed))) / len(positions)
    return sorted(sorted(due, key=due.__getitem__)[:size])
