"""`audit`: whether a benchmark can be learned, and cannot be scored on without learning.

The protocol's `Ladder` says who plays. `audit_verdict.py` says what their scores show.
"""

from __future__ import annotations

import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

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
    from ...compiler.datasets.generate import Workers
    from ...compiler.spec import Spec

E = TypeVar("E", bound=compiler.BaseEpisode)
T = TypeVar("T")
R = TypeVar("R")

_MOST_OTHERS = 16
"""Shortcuts compare each episode with others, which would otherwise take quadratic time."""
_MOST_RUNS = 12
"""An agent's episodes are divided among so many runs: the steps of progress and of parallel work."""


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
    workers: int = 1,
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
        workers: How many processes a long audit may use. The result does not depend on it. With more than
            one, a script must guard its top level with `if __name__ == "__main__":`.
        set: Attributes to change in each scenario, as for `run`.
        monitor: Shows progress. It serves the command line, and may change.

    Raises:
        InputError: The source cannot be used, or its protocol has no ladder.
    """
    if any(count is not None and count < 1 for count in (episodes, played, workers)):
        raise compiler.InputError("`episodes`, `played` and `workers` must be at least 1.")
    monitor = monitor or Monitor()
    splits = []
    with AuditWorkers(workers) as pool:
        for dataset, split in _splits(source, seed, episodes, set, pool.map if workers > 1 else 1):
            ladder = _ladder_of(split.protocol)
            monitor.announce(f"Auditing {split.name}.")
            chosen = _examined(split, ladder, episodes, may_stop=not (episodes or played), monitor=monitor)
            scorer = scorer_of(split.protocol)
            strata = {each.id: scorer.stratum(each.scenario, each.labels) for each in chosen}
            by_default = len(chosen) if episodes else max(ladder.played, len({e.scenario for e in chosen}))
            examinee = _Examinee(chosen, chosen[: played or by_default], dataset, seed, pool, monitor)
            rungs = list(ladder.rungs(examinee))
            played_ids = [episode.id for episode in examinee.to_play]
            splits.append(conclude(split.name, split.protocol, rungs, strata, played_ids))
    return Audit(worst(split.verdict for split in splits), splits)


def _with_progress(monitor: Monitor, stage: str, items: Iterable[T], total: int) -> Iterator[T]:
    monitor.count(stage, 0, total)
    for done, item in enumerate(items, 1):
        monitor.count(stage, done, total)
        yield item


def _ladder_of(protocol: str) -> Ladder:
    ladder = protocol_named(protocol).ladder()
    if ladder is None:
        raise compiler.InputError(f"The protocol `{protocol}` has no ladder, so it cannot be audited.")
    return ladder


def _default_episodes(ladder: Ladder, scenarios: int) -> int:
    """For each scenario: enough to have an interval of its own."""
    return max(MIN_UNITS, math.ceil(ladder.episodes / scenarios))


def _splits(
    source: Source, seed: int, episodes: int | None, overrides: Overrides, workers: Workers
) -> list[tuple[compiler.Dataset, compiler.Split]]:
    """A spec is compiled for as many episodes as are wanted, whatever number it asks for itself."""
    if isinstance(source, compiler.Dataset):
        if overrides:
            raise compiler.InputError("This dataset is compiled already. Give `set` to `compile` instead.")
        return [(source, split) for split in source.splits]
    compiled = is_compiled(os.fspath(source))
    compile_with = partial(compiler.compile, source, seed=seed, workers=workers, set=overrides)
    dataset = compile_with(episodes=None if compiled else episodes or 1)
    if compiled or episodes:
        return [(dataset, split) for split in dataset.splits]

    # With one episode of each, a split's size is its number of scenarios. Nothing has been sampled yet.
    counts = [_default_episodes(_ladder_of(split.protocol), len(split)) for split in dataset.splits]
    sized = {count: compile_with(episodes=count) for count in dict.fromkeys(counts)}
    return [(sized[count], sized[count].splits[index]) for index, count in enumerate(counts)]


def _examined(
    split: compiler.Split, ladder: Ladder, count: int | None, *, may_stop: bool, monitor: Monitor
) -> list[compiler.BaseEpisode]:
    """The first episodes of each scenario, in turns, which those of an imported split need not take.

    With `may_stop`, a scenario needs no interval of its own if its first episodes come with a proof.
    """
    scenarios = split.index.scenarios() if split.index else [episode.scenario for episode in split]
    counters = {scenario: itertools.count() for scenario in scenarios}
    turns = [next(counters[scenario]) for scenario in scenarios]
    most = count or _default_episodes(ladder, len(counters))
    first = max(2, math.ceil(ladder.episodes / len(counters))) if may_stop else most

    def read(positions: list[int]) -> dict[int, compiler.BaseEpisode]:
        produced = _with_progress(monitor, "preparing episodes", split.at(positions), len(positions))
        return dict(zip(positions, produced, strict=True)) if positions else {}

    found = read([position for position, turn in enumerate(turns) if turn < first])
    unproven = {episode.scenario for episode in found.values() if not ladder.is_proven(episode)}
    found |= read([n for n, turn in enumerate(turns) if first <= turn < most and scenarios[n] in unproven])
    return [found[position] for position in sorted(found, key=turns.__getitem__)]


@dataclass
class _Examinee(Generic[E]):
    """Its methods are those of `Examinee`."""

    episodes: list[E]
    to_play: list[E]
    _dataset: compiler.Dataset
    _seed: int
    _workers: AuditWorkers
    _monitor: Monitor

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

    def map(self, stage: str, job: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return list(_with_progress(self._monitor, stage, self._workers.map(job, items), len(items)))

    def play(self, episodes: Sequence[E], **options: str) -> AgentMetrics:
        shares = [episodes[first::_MOST_RUNS] for first in range(min(len(episodes), _MOST_RUNS))]
        job = partial(_play, self._dataset.source, self._seed, options)
        metrics: dict[str, Mapping[str, float]] = {}
        for of_share in self.map(f"playing {', '.join(options.values())}", job, shares):
            metrics |= of_share
        return AgentMetrics({each.id: metrics[each.id] for each in episodes})


def _play(
    source: str, seed: int, options: Mapping[str, str], episodes: Sequence[compiler.BaseEpisode]
) -> dict[str, Mapping[str, float]]:
    """Each episode's metrics by its id, from a run in a temporary log."""
    protocol = episodes[0].protocol
    split = compiler.Split("audit", protocol, len(episodes), lambda: iter(episodes))
    with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
        path = Path(scratch, "audit.db")
        (result,) = run(compiler.Dataset(source, (split,)), path, seed=seed, **options)  # pyright: ignore[reportArgumentType]
        if result.status != "finished":
            cause = result.errors[0].message if result.errors else result.stopped
            raise compiler.InputError(f"There is no verdict, since `{result.name}` did not finish: {cause}")
        with Log(path) as log:
            tasks = {plan.episode: aggregate.judged(log, result.name, plan) for plan in log.plan(result.name)}
    return {id: aggregate.values(scorer_of(protocol), judged) for id, judged in tasks.items()}


_PATIENCE_SECONDS = 5.0
"""Each process takes a second or two to start, which is more than a small audit would gain."""


class AuditWorkers:
    """Up to `count` processes, once an audit has turned out to be long. No result depends on them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._began = time.process_time()
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=kind is None, cancel_futures=True)

    def map(self, job: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The job's result for each item, in order. All three must be picklable."""
        for position, item in enumerate(items):
            if self._count > 1 and time.process_time() - self._began > _PATIENCE_SECONDS:
                from ...compiler.datasets.generate import process_pool  # it imports the parser

                self._pool = self._pool or process_pool(self._count)
                yield from self._pool.map(job, items[position:])
                return
            yield job(item)
