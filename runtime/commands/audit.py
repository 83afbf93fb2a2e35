"""`audit`: whether a benchmark can be learned, and cannot be scored on without learning.

The protocol's `Ladder` says who plays. `audit_verdict.py` says what their scores show.
"""

from __future__ import annotations

import math
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct

from ... import compiler
from ...compiler.datasets.resolve import is_compiled
from ...compiler.language.spec_text import Overrides
from ...compiler.scenario import Scenario
from ...eventlog import Log
from ...eventlog.metrics import aggregate
from ...eventlog.metrics.intervals import MIN_UNITS
from ...eventlog.registry import scorer_of
from ..core.ladder import AgentMetrics, Ladder
from ..core.protocol import protocol_named
from ..engine.scheduler import Monitor
from .audit_verdict import Finding, SplitAudit, conclude, worst
from .grid import Source
from .run import run

if TYPE_CHECKING:
    from ...compiler.spec import Spec

E = TypeVar("E", bound=compiler.BaseEpisode)

_MOST_OTHERS = 16
"""Shortcuts compare each episode with others, which would otherwise take quadratic time."""


class Audit(Struct, frozen=True):
    """`verdict` is `pass`, `fail`, or `undecided` if there were too few episodes to tell."""

    verdict: Finding
    splits: list[SplitAudit]


def audit(
    source: Source,
    *,
    seed: int = 0,
    episodes: int | None = None,
    played: int | None = None,
    set: Overrides = (),
    monitor: Monitor | None = None,
) -> Audit:
    """Score each split of a source with agents that learn and with shortcuts. No model is called.

    Args:
        source: A spec file, a compiled folder, a bundled name or a `Dataset`.
        seed: The seed of the episodes and of the agents.
        episodes: How many to examine of each scenario. By default, the fewest that usually give a verdict.
        played: How many of a split's episodes the agents play, which is the slow part. By default it is all
            if `episodes` is given, and otherwise a few, with one of each scenario.
        set: Attributes to change in each scenario, as for `run`.
        monitor: Shows progress. It serves the command line, and may change.

    Raises:
        InputError: The source cannot be used, or its protocol has no ladder.
    """
    if any(count is not None and count < 1 for count in (episodes, played)):
        raise compiler.InputError("`episodes` and `played` must be at least 1.")
    monitor = monitor or Monitor()
    splits = []
    for dataset, split in _splits(source, seed, episodes, set):
        ladder = _ladder_of(split.protocol)
        monitor.announce(f"Auditing {split.name}.")
        chosen = _first_of_each_scenario(split, episodes, ladder)
        scenario_of = {episode.id: episode.scenario for episode in chosen}
        by_default = len(chosen) if episodes else max(ladder.played, len({*scenario_of.values()}))
        examinee = _Examinee(dataset, chosen, played or by_default, seed)
        rungs = list(ladder.rungs(examinee))
        splits.append(
            conclude(split.name, split.protocol, rungs, scenario_of, [e.id for e in examinee.to_play])
        )
    return Audit(worst(split.verdict for split in splits), splits)


def _ladder_of(protocol: str) -> Ladder:
    ladder = protocol_named(protocol).ladder()
    if ladder is None:
        raise compiler.InputError(f"The protocol `{protocol}` has no ladder, so it cannot be audited.")
    return ladder


def _default_episodes(ladder: Ladder, scenarios: int) -> int:
    """For each scenario: enough to have an interval of its own."""
    return max(MIN_UNITS, math.ceil(ladder.episodes / scenarios))


def _splits(
    source: Source, seed: int, episodes: int | None, overrides: Overrides
) -> list[tuple[compiler.Dataset, compiler.Split]]:
    """A spec is compiled for as many episodes as are wanted, whatever number it asks for itself."""
    if isinstance(source, compiler.Dataset):
        if overrides:
            raise compiler.InputError("This dataset is compiled already. Give `set` to `compile` instead.")
        return [(source, split) for split in source.splits]
    compiled = is_compiled(os.fspath(source))
    dataset = compiler.compile(source, seed=seed, episodes=None if compiled else episodes or 1, set=overrides)
    if compiled or episodes:
        return [(dataset, split) for split in dataset.splits]

    # With one episode of each, a split's size is its number of scenarios. Nothing has been sampled yet.
    counts = [_default_episodes(_ladder_of(split.protocol), len(split)) for split in dataset.splits]
    sized = {n: compiler.compile(source, seed=seed, episodes=n, set=overrides) for n in dict.fromkeys(counts)}
    return [(sized[count], sized[count].splits[index]) for index, count in enumerate(counts)]


def _first_of_each_scenario(
    split: compiler.Split, count: int | None, ladder: Ladder
) -> list[compiler.BaseEpisode]:
    """Ordered so that the scenarios take turns, which those of an imported split need not."""
    seen: Counter[str] = Counter()
    ranked = []
    for episode in split:
        if seen[episode.scenario] < (count or _default_episodes(ladder, 1)):
            ranked.append((seen[episode.scenario], episode))
        seen[episode.scenario] += 1
    ranked.sort(key=lambda pair: pair[0])
    return [episode for rank, episode in ranked if rank < (count or _default_episodes(ladder, len(seen)))]


class _Examinee(Generic[E]):
    """Its methods are those of `Examinee`."""

    def __init__(self, dataset: compiler.Dataset, episodes: list[E], played: int, seed: int) -> None:
        self.episodes = episodes
        self.to_play = episodes[:played]
        self._dataset, self._seed = dataset, seed

    @cached_property
    def _spec(self) -> Spec | None:
        from ...compiler.spec import Spec  # slow to import, and only some ladders need it

        return self._dataset.spec and Spec(self._dataset.spec)

    def scenario(self, episode: E) -> Scenario | None:
        return self._spec and self._spec.scenario(episode.scenario)

    def others(self, episode: E) -> list[E]:
        alike = [each for each in self.episodes if each.scenario == episode.scenario]
        own = [each.id for each in alike].index(episode.id)
        return [*alike[own + 1 :], *alike[:own]][:_MOST_OTHERS]

    def play(self, episodes: Sequence[E], **options: str) -> AgentMetrics:
        if not episodes:
            return AgentMetrics({})
        protocol = episodes[0].protocol
        split = compiler.Split("audit", protocol, len(episodes), lambda: iter(episodes))
        with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
            path = Path(scratch, "audit.db")
            dataset = compiler.Dataset(self._dataset.source, (split,))
            (result,) = run(dataset, path, seed=self._seed, **options)  # pyright: ignore[reportArgumentType]
            if result.status != "finished":
                cause = result.errors[0].message if result.errors else result.stopped
                raise compiler.InputError(
                    f"There is no verdict, since `{result.name}` did not finish: {cause}"
                )
            with Log(path) as log:
                tasks = {
                    plan.episode: aggregate.judged(log, result.name, plan) for plan in log.plan(result.name)
                }
        return AgentMetrics(
            {id: aggregate.values(scorer_of(protocol), judged) for id, judged in tasks.items()}
        )
