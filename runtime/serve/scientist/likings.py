"""At which values a customer likes an attribute. The scientist reads a value from the sheet's phrase."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, pairwise

from msgspec import Struct

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_MOST_PAIRED = 8
"""Among more phrases than this, there are too many pairs to try."""


class _Liking(Struct, frozen=True, tag_field="at"):
    pass


class AtLimit(_Liking, frozen=True, tag="limit"):
    """It is liked on one side of a limit. `position` says which of the phrase's numbers is meant."""

    position: int
    limit: float
    above: bool

    def holds(self, phrase: str) -> bool:
        numbers = _numbers_in(phrase)
        return self.position < len(numbers) and (numbers[self.position] > self.limit) == self.above


class AtPhrases(_Liking, frozen=True, tag="phrases"):
    """It is liked with these phrases or, if not `among`, with all others."""

    phrases: tuple[str, ...]
    among: bool

    def holds(self, phrase: str) -> bool:
        return (phrase in self.phrases) == self.among


Liking = AtLimit | AtPhrases

NEVER, ALWAYS = AtPhrases((), among=True), AtPhrases((), among=False)


def likings_by_value(phrases: Sequence[str]) -> Iterator[Liking]:
    """The likings that tell some of an attribute's phrases from the others. Limits are in ascending order."""
    distinct = sorted(set(phrases))
    numbers = [_numbers_in(phrase) for phrase in distinct]
    for position in range(max(map(len, numbers), default=0)):
        values = sorted({each[position] for each in numbers if position < len(each)})
        for above in (True, False):
            yield from (AtLimit(position, (low + high) / 2, above) for low, high in pairwise(values))
    if len({_NUMBER.sub("", phrase) for phrase in distinct}) > 1:
        for size in (1, 2) if 4 <= len(distinct) <= _MOST_PAIRED else (1,):
            for chosen in combinations(distinct, size):
                yield from (AtPhrases(chosen, among) for among in (True, False))


@lru_cache(maxsize=4096)
def _numbers_in(phrase: str) -> tuple[float, ...]:
    return tuple(map(float, _NUMBER.findall(phrase)))
