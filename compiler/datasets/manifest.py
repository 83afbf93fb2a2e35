"""`manifest.json`: what a compiled folder holds, and the hashes that identify it."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict

from msgspec import Struct

from ..episode import BaseEpisode
from ..language.spec_text import SpecText
from ..registry import package_of

FORMAT = 1


class Extent(Struct, frozen=True):
    min: float
    max: float


class SplitEntry(Struct, frozen=True, omit_defaults=True):
    """`sha256` is that of the split's lines, each ended by a line feed."""

    protocol: str
    episodes: int
    sha256: str
    composition: dict[str, dict[str, int]]
    """Episodes by scenario, and by each of their labels."""
    certificates: dict[str, dict[str, Extent]]
    """For each scenario, the least and the greatest of each certified figure."""
    package: str = ""
    """The distribution that brought the protocol, unless it is built in."""


class Manifest(Struct, frozen=True):
    format: int
    seed: int | None
    splits: dict[str, SplitEntry]
    spec: SpecText | None


class SplitCounter:
    """Builds a split's entry as its episodes go by."""

    def __init__(self, protocol: str) -> None:
        self._protocol = protocol
        self._hash = hashlib.sha256()
        self._composition: dict[str, Counter[str]] = defaultdict(Counter)
        self._certificates: dict[str, dict[str, Extent]] = defaultdict(dict)

    def add(self, episode: BaseEpisode, line: bytes) -> None:
        self._hash.update(line)
        for label, value in {"scenario": episode.scenario, **episode.labels}.items():
            self._composition[label][value] += 1
        extents = self._certificates[episode.scenario]
        for name, figure in episode.certificate.items():
            known = extents.get(name, Extent(figure, figure))
            extents[name] = Extent(min(known.min, figure), max(known.max, figure))

    def entry(self) -> SplitEntry:
        composition = {label: dict(counts) for label, counts in self._composition.items()}
        episodes = self._composition["scenario"].total()
        package = package_of(self._protocol)
        return SplitEntry(
            self._protocol,
            episodes,
            self._hash.hexdigest(),
            composition,
            dict(self._certificates),
            package="" if package == "driftlab" else package,
        )
