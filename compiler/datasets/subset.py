"""A few of a split's episodes that stand for all of them: what `--limit` plays.

The first few would not. A spec lists similar scenarios together, each scenario goes through its variants
(such as families of rules) in the same order, and an imported file may be sorted. So:

1. Episodes fall into strata: by scenario, and if they were imported, by their labels too.
2. The strata are ranked so that the first few are spread over the whole list.
3. Each gives episodes in proportion to its size, and each begins at another of its episodes.

Nothing is random, and no episode is changed. So a spec and its compiled folder give the same subset, a larger
subset holds every smaller one, and only the chosen episodes of a spec need to be sampled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction

from ..episode import BaseEpisode
from .dataset import Dataset


def fair_subset(dataset: Dataset, size: int | None) -> Iterator[BaseEpisode]:
    """So many episodes of the dataset's only split, in the split's order. None is all of them."""
    split = dataset.only_split()
    if size is None or size >= len(split):
        return iter(split)
    if split.index:
        return split.index.read(_positions(split.index.scenarios(), size))
    if dataset.spec:
        strata = [episode.scenario for episode in split]
    else:
        strata = [(episode.scenario, frozenset(episode.labels.items())) for episode in split]
    chosen = set(_positions(strata, size))
    return (episode for position, episode in enumerate(split) if position in chosen)


def _positions(strata: Sequence[Hashable], size: int) -> list[int]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for position, stratum in enumerate(strata):
        members[stratum].append(position)
    listed = list(members.values())
    # Sorting by reversed binary digits halves the gaps again and again: 0, 8, 4, 12, 2, 10, ...
    spread = sorted(range(len(listed)), key=lambda number: f"{number:064b}"[::-1])

    due: dict[int, Fraction] = {}
    for rank, number in enumerate(spread):
        positions = listed[number]
        # The rank itself would tie each quarter of the list to one of four variants. So it is permuted.
        start = rank ^ (rank >> 2)
        for turn in range(min(size, len(positions))):
            position = positions[(start + turn) % len(positions)]
            due[position] = (turn + Fraction(rank, len(listed))) / len(positions)
    return sorted(sorted(due, key=due.__getitem__)[:size])
