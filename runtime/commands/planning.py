"""The first events of new runs: a plan for each episode, and `started`."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ...compiler.datasets.dataset import encode_episode
from ...compiler.datasets.subset import fair_subset
from ...compiler.episode import BaseEpisode
from ...compiler.errors import InputError
from ...eventlog.encoding import digest, encode
from ...eventlog.events import Planned, Shard
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log
from ..config import plugins
from ..core.protocol import protocol_named
from ..engine.run_config import RunConfig
from ..engine.scheduler import Monitor
from . import run_setup
from .grid import Cell, changed

_OTHER_EPISODES = "its episodes differ: the spec, --episodes, --limit, --repeats or --shard has changed"


def plans(log: Log, cells: Sequence[Cell], monitor: Monitor) -> Iterator[Batch]:
    """Each episode with its plan for each new cell, one at a time, and last each one's `started` event.

    The cells share a dataset. Raises `InputError` if one that is logged was planned otherwise.
    """
    dataset, options = cells[0].dataset, cells[0].options
    split = dataset.only_split()
    protocol = protocol_named(split.protocol)
    share, shares = options.share()
    plays = min(len(split), options.limit or len(split)) * options.repeats
    if share >= plays:
        raise InputError(f"Shard {options.shard} would be empty: there are too few episodes.")

    new = [cell for cell in cells if not cell.logged]
    logged = [_LoggedPlan(log, cell) for cell in cells if cell.logged]
    notes: dict[str, set[str]] = defaultdict(set)
    warnings: set[str] = set()
    all_episodes = hashlib.sha256()
    for position, episode in enumerate(fair_subset(dataset, options.limit)):
        content = encode_episode(episode)
        if options.shard:
            all_episodes.update(content)
        first_play = position * options.repeats
        repeats = [repeat for repeat in range(options.repeats) if (first_play + repeat) % shares == share]
        if not repeats:
            continue
        for plan in logged:
            plan.tick_off(episode, digest(content), repeats)
        batch = Batch()
        for config in (cell.config for cell in new):
            tasks = tuple(protocol.tasks(episode, config.settings))
            stored = batch.add_text(content)
            planned = Planned(episode.scenario, episode.labels, stored, tasks, position, _original(episode))
            batch.events += (run_setup.event(config.run, planned, episode.id, repeat) for repeat in repeats)
            notes[config.run].update(protocol.notes(episode, config.settings))
            warnings.update(protocol.warnings(episode, config.settings))
        yield batch
    for plan in logged:
        plan.check_nothing_is_left()
    run_setup.announce_warnings(warnings, monitor)

    batch = Batch()
    spec = dataset.spec and batch.add_text(encode(dataset.spec))
    for cell in new:
        config, shard = cell.config, None
        if options.shard:
            whole = _identity(config) | {"repeats": options.repeats, "episodes": all_episodes.hexdigest()}
            shard = Shard(share + 1, shares, plays, whole)
        notes[config.run].update(config.notes())
        remarks = [*run_setup.override_notes(dataset.spec), *sorted(notes[config.run])]
        selection = options.model_dump(include={"episodes", "limit", "repeats"}, exclude_defaults=True)
        started = run_setup.started(
            config, batch, cell.source, spec, remarks, selection=selection, shard=shard, profile=cell.profile
        )
        batch.events.append(started)
    yield batch


class _LoggedPlan:
    """What the log has planned for a cell, to hold against what would be planned now."""

    def __init__(self, log: Log, cell: Cell) -> None:
        self._cell = cell
        self._left = {(plan.episode, plan.repeat): plan.data for plan in log.plan(cell.config.run)}

    def tick_off(self, episode: BaseEpisode, content: str, repeats: Sequence[int]) -> None:
        config = self._cell.config
        tasks = list(protocol_named(config.protocol).tasks(episode, config.settings))
        for repeat in repeats:
            planned = self._left.pop((episode.id, repeat), None)
            if planned is None or planned.content != content:
                raise changed(self._cell, _OTHER_EPISODES)
            # A resume may have added tasks. The first one gives the run its figures.
            if tasks[0] != planned.tasks[0] or not set(tasks) <= set(planned.tasks):
                options = " or ".join(f"--{name}" for name in sorted(config.settings.adding_tasks))
                raise changed(self._cell, f"its {options or 'list of tasks'} differs")

    def check_nothing_is_left(self) -> None:
        if self._left:
            raise changed(self._cell, _OTHER_EPISODES)


def _original(episode: BaseEpisode) -> str | None:
    """Runs are paired by the hash that an episode would have with perfect feedback. None if it has that."""
    if episode.feedback is UNSET:
        return None
    return digest(encode_episode(replace(episode, feedback=UNSET)))


def _identity(config: RunConfig) -> dict[str, Any]:
    """What all shards of a run have in common, on whichever machine or in whichever process they play."""
    identity = config.settings.identity()
    for component in config.components():
        identity[component.kind] = plugins.describe(component.fingerprint())
    return identity | {"prompts": digest(encode(config.templates))}
