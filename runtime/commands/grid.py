"""The cells of an experiment, and their plans: a run for each combination of options, new or already logged.

A cell is known by its coordinates: the experiment's name, the source, agent, model's profile, method, seed
and overrides, and the protocol's own axes. Its name says only as many of them as it takes to tell it from the
others. All else about a logged cell must not have changed.
"""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

from ... import compiler
from ...compiler.datasets.dataset import fair_subset
from ...compiler.encoding import encode_episode, without_feedback
from ...compiler.episode import PERFECT, BaseEpisode
from ...compiler.errors import InputError
from ...eventlog.encoding import digest, encode, safe
from ...eventlog.errors import EmptyLog
from ...eventlog.events import Planned, Resumed, Shard, Started
from ...eventlog.metrics.coordinates import SECRET, Coordinates, coordinates, shown_seed, source_label
from ...eventlog.store.batch import Batch
from ...eventlog.store.merge import first_difference
from ...eventlog.store.reader import Log, Run
from ..config import plugins
from ..config.options import Options
from ..core.protocol import default_templates, protocol_named
from ..engine.run_config import RunConfig, logged_settings
from . import run_setup

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers

Source = str | os.PathLike[str] | compiler.Dataset
Sources = Source | Sequence[Source] | None

_ALWAYS_NAMED = ("who", "method", "own")
_LONGEST_NAME_PART = 60
_MOST_PLAYS = 1_000_000


@dataclass
class Cell:
    """One run of the grid. Cells that play the same episodes have the very same `dataset`."""

    dataset: compiler.Dataset
    options: Options
    config: RunConfig
    profile: str
    """The name of its model's profile."""
    logged: Run | None = None

    @property
    def source(self) -> str:
        return safe(f"{self.dataset.source}:{self.dataset.only_split().name}")

    @property
    def stays_settled(self) -> bool:
        """Whether `--until` has stopped its run, under the same rule as now."""
        if not (self.logged and self.logged.is_settled):
            return False
        old, new = logged_settings(self.logged), self.config.settings
        return (old.until, old.until_runs) == (new.until, new.until_runs)

    @property
    def overrides(self) -> list[str]:
        return sorted(self.dataset.spec.overrides) if self.dataset.spec else []

    def name_parts(self) -> dict[str, str]:
        """What each axis would add to its name."""
        settings = self.config.settings
        overrides = ",".join(self.overrides)
        if len(overrides) > _LONGEST_NAME_PART or not overrides.isprintable():
            overrides = f"set{digest(encode(self.overrides))[:8]}"
        return {
            "who": "-".join(filter(None, (settings.agent_label, self.profile))),
            "method": plugins.label(settings.method or ""),
            "own": "-".join(
                str(value) for axis in settings.axes if (value := getattr(settings, axis)) is not None
            ),
            "source": source_label(self.source).replace(":", "."),
            "set": overrides,
            "seed": SECRET if shown_seed(settings.seed) == SECRET else f"seed{settings.seed}",
        }

    def name_with(self, axes: Collection[str]) -> str:
        prefix = self.options.name
        if prefix is None:
            axes = {*axes, *_ALWAYS_NAMED}
        parts = [part for axis, part in self.name_parts().items() if axis in axes]
        return "-".join(filter(None, [prefix, *parts]))

    def rename(self, name: str) -> None:
        self.config = dataclasses.replace(self.config, run=name)

    def change(self, settings: dict[str, Any]) -> None:
        self.config = dataclasses.replace(self.config, settings=self.config.settings.changed(settings))


class Grid:
    """Building one checks the sources and the options. Nothing is written, and nobody is called."""

    def __init__(self, sources: Sources, options: Options, workers: Workers = 1) -> None:
        given = (
            [sources] if isinstance(sources, str | os.PathLike | compiler.Dataset) else list(sources or ())
        )
        if not given and not options.source:
            raise InputError("Say what to play: a SOURCE (see `driftlab list`), or `source` in a --config.")
        seeds = [
            _secret(options) if seed == "secret" else seed for seed in dict.fromkeys(options.seed or [0])
        ]
        self.cells = [
            cell for source in given or options.source for cell in _cells(source, seeds, options, workers)
        ]
        self.goes_on = len(self.cells) > 1 or bool(options.source or options.max_total_cost or options.until)
        """Whether it takes up the cells that a log has. A plain run refuses a name that is taken."""

        parts = [cell.name_parts() for cell in self.cells]
        self._varied = [axis for axis in parts[0] if len({each[axis] for each in parts}) > 1]
        for cell in self.cells:
            cell.rename(cell.name_with(self._varied))
        run_setup.check_names([cell.config.run for cell in self.cells])

    def locate(self, log: Log) -> None:
        """Find the cells that the log has. Raises `InputError` if the settings of one have changed."""
        runs = log.readable_runs()[0] if self.goes_on else []
        logged = [(run, coordinates(log, run)) for run in runs if not run.started.lineage]
        taken = set(log.names())
        for cell in self.cells if self.goes_on else ():
            cell.logged = next((run for run, found in logged if _is_cell(run, found, cell)), None)
            if cell.logged:
                cell.rename(cell.logged.name)
                _adopt(log, cell.logged, cell)
            elif cell.config.run in taken:  # by a cell of an earlier grid, with another seed for instance
                cell.rename(cell.name_with(cell.name_parts()))
        run_setup.check_names([cell.config.run for cell in self.cells])
        run_setup.claim(log, [cell.config.run for cell in self.cells if not cell.logged])

    def set_caps(self) -> None:
        """Give the cells their caps. Those in the log stay, and cover new cells too, unless others are given.

        Runs that shared the total earlier still count towards it, though they have left the grid. A logged
        cell keeps its `until` likewise.
        """
        logged = [logged_settings(cell.logged) for cell in self.cells if cell.logged]
        names = {cell.config.run for cell in self.cells}.union(*(each.budget_runs for each in logged))
        for cell in self.cells:
            given, own = cell.options, [logged_settings(cell.logged)] if cell.logged else logged
            total = given.max_total_cost or _lowest(each.max_total_cost for each in logged)
            cell.change({"max_cost": given.max_cost or _lowest(each.max_cost for each in own)})
            if total:
                cell.change({"max_total_cost": total, "budget_runs": sorted(names)})
            if given.until:
                cell.change(given.stopping(each.config.run for each in self.cells))
            elif cell.logged:
                cell.change(own[0].model_dump(include={"until", "until_runs"}, exclude_unset=True))

    def by_dataset(self) -> list[list[Cell]]:
        groups: dict[int, list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault(id(cell.dataset), []).append(cell)
        return list(groups.values())


def _lowest(caps: Iterable[float | None]) -> float | None:
    return min(filter(None, caps), default=None)


def _secret(options: Options) -> int:
    if options.shard:
        raise InputError(
            "Each shard would draw another secret seed. Run `driftlab compile SOURCE --seed secret -o DIR` "
            "once, and give the shards that folder."
        )
    if os.path.exists(options.log):
        with suppress(EmptyLog), Log(options.log) as log:
            return run_setup.secret_of(log)
    return run_setup.secret_of(None)


def _cells(source: Source, seeds: Sequence[int], options: Options, workers: Workers) -> Iterator[Cell]:
    datasets = [
        (seed, _compiled(source, seed, overrides, options.episodes, workers))
        for overrides in dict.fromkeys(options.set or [()])
        for seed in seeds
    ]
    protocol = datasets[0][1].only_split().protocol
    kind = protocol_named(protocol).settings_type
    variants = list(options.for_protocol(kind, protocol).variants(kind))
    players = options.players(protocol)
    if not players:
        raise InputError("Say who plays: --agent NAME (see `driftlab list`) or --model PROFILE.yaml.")
    templates = run_setup.overridden(default_templates(protocol), options.prompts)
    for variant, (seed, dataset), (profile, player) in product(variants, datasets, players):
        settings = kind(seed=seed, **variant, **player)
        yield Cell(dataset, options, RunConfig("", protocol, settings, templates), profile)


def _compiled(
    source: Source, seed: int, overrides: Sequence[str], episodes: int | None, workers: Workers
) -> compiler.Dataset:
    if not isinstance(source, compiler.Dataset):
        return compiler.compile(source, seed=seed, episodes=episodes, workers=workers, set=overrides)
    if episodes:
        raise InputError("This dataset is compiled already, so `episodes` cannot apply. Use `limit`.")
    if overrides:
        raise InputError("This dataset is compiled already. Give `set` to `compile` instead.")
    return source


def _is_cell(run: Run, found: Coordinates, cell: Cell) -> bool:
    if run.started.protocol != cell.config.protocol:
        return False
    logged, settings = logged_settings(run), cell.config.settings
    model = settings.model and settings.model.model
    return (
        (run.started.experiment == (cell.options.name or "") or run.name == cell.config.run)
        and (found.profile == cell.profile if found.profile else found.model == model)
        and logged.agent_label == settings.agent_label
        and (found.method or "") == plugins.label(settings.method or "")
        and all(getattr(logged, axis) == getattr(settings, axis) for axis in settings.axes)
        and (found.source, run.seed) == (source_label(cell.source), settings.seed)
        and sorted(found.overrides) == cell.overrides
    )


def _adopt(log: Log, run: Run, cell: Cell) -> None:
    """Let a cell go on with its logged run and that run's rules, under its own endpoints and limits."""
    logged = RunConfig.read(log, run)
    cell.change(logged.settings.model_dump(include={"former"}, exclude_unset=True))
    # A plug-in may have moved. `check_plugins` compares its text.
    old, new = (
        each.settings.identity() | {"agent": None, "method": None, "command": None}
        for each in (logged, cell.config)
    )
    if difference := first_difference(old, new):
        what, before, now = difference
        raise changed(cell, f"its {what} was {before!r} and is {now!r}")
    config = cell.config
    is_baseline = not config.profiles() and all(each.is_built_in for each in config.components())
    if logged.templates != config.templates and (config.settings.command or not is_baseline):
        raise changed(cell, "its prompts differ")


def check_files(log: Log, cell: Cell) -> None:
    """Raises `InputError` if a logged cell's files were edited. A class in memory has no text to compare."""
    if files := run_setup.changed_files(log, cell.config):
        raise changed(cell, f"{' and '.join(files)} was edited")
    plug_ins = [each.name for each in cell.config.components() if not each.is_built_in]
    plug_ins += [cell.config.settings.agent_label] if cell.config.settings.command else []
    if not plug_ins or any(map(plugins.is_in_memory, plug_ins)):
        return
    known = {event.data.player for event in log.events(cell.config.run, Started, Resumed, episode="")}
    if cell.config.fingerprint() not in known:
        raise changed(cell, f"the code of {' or '.join(map(plugins.label, plug_ins))} was edited")


def changed(cell: Cell, how: str) -> InputError:
    return InputError(
        f"{cell.options.log} has a run called `{cell.config.run}` already, but {how}. Nothing was started. "
        "Undo the change, or give the experiment another --name or --log. `driftlab resume` finishes the "
        "logged run."
    )


_OTHER_EPISODES = "its episodes differ: the spec, --episodes, --limit, --repeats or --shard has changed"


def plans(log: Log, cells: Sequence[Cell]) -> Iterator[Batch]:
    """Each episode with its plan for each new cell, one at a time, and last each one's `started` event.

    The cells share a dataset. Raises `InputError` if one that is logged was planned otherwise.
    """
    dataset, options = cells[0].dataset, cells[0].options
    split = dataset.only_split()
    protocol = protocol_named(split.protocol)
    share, shares = options.share()
    plays = min(len(split), options.limit or len(split)) * options.repeats
    if plays > _MOST_PLAYS:
        raise InputError(f"Episodes times --repeats can be at most {_MOST_PLAYS:,}, not {plays:,}.")
    if share >= plays:
        raise InputError(f"Shard {options.shard} would be empty: there are too few episodes.")

    new = [cell for cell in cells if not cell.logged]
    logged = [_LoggedPlan(log, cell) for cell in cells if cell.logged]
    notes: dict[str, set[str]] = defaultdict(set)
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
        batch, original = Batch(), _original(episode, content)
        for config in (cell.config for cell in new):
            tasks = tuple(protocol.tasks(episode, config.settings))
            stored = batch.add_text(content)
            planned = Planned(episode.scenario, episode.labels, stored, tasks, position, original)
            batch.events += (run_setup.event(config.run, planned, episode.id, repeat) for repeat in repeats)
            notes[config.run].update(protocol.notes(episode, config.settings))
        yield batch
    for plan in logged:
        plan.check_nothing_is_left()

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
            config,
            batch,
            cell.source,
            spec,
            remarks,
            dataset.notes,
            selection=selection,
            shard=shard,
            profile=cell.profile,
            experiment=options.name or "",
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


def _original(episode: BaseEpisode, content: bytes) -> str | None:
    """Runs are paired by the hash that an episode would have with perfect feedback. None if it has that."""
    if episode.feedback == PERFECT:
        return None
    return digest(without_feedback(content))


def _identity(config: RunConfig) -> dict[str, Any]:
    """What all shards of a run have in common, on whichever machine or in whichever process they play."""
    identity = config.settings.identity()
    for component in config.components():
        identity[component.kind] = plugins.describe(component.fingerprint())
    return identity | {"files": config.files_read(), "prompts": digest(encode(config.templates))}
