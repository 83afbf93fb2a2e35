"""The cells of an experiment: a run for each combination of its options, new or already in the log.

A cell is known by its coordinates: the source, agent, model's profile, method, mode, seed and overrides.
Its name says only as many of them as it takes to tell it from the others. A grid that grows therefore names
its cells at greater length than it did before, so a logged cell is looked for under every name that it
could have had, and must have the same coordinates. All else about it must not have changed.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

from ... import compiler
from ...compiler.errors import InputError
from ...eventlog.encoding import digest, encode, safe
from ...eventlog.events import Resumed, Started
from ...eventlog.metrics.coordinates import coordinates, source_label
from ...eventlog.store.merge import first_difference
from ...eventlog.store.reader import Log, Run
from ..config import plugins
from ..config.options import Experiment, Options
from ..core.protocol import default_templates, protocol_named
from ..engine.run_config import RunConfig
from . import run_setup

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers

Source = str | os.PathLike[str] | compiler.Dataset
Sources = Source | Sequence[Source] | None

_ALWAYS_NAMED = ("who", "method", "mode")
_LONGEST_NAME_PART = 60


@dataclass
class Cell:
    """One run of the grid. Cells that play the same episodes have the very same `dataset`."""

    dataset: compiler.Dataset
    options: Options
    config: RunConfig
    who: str
    """The agent's name, the profile's, or both."""
    profile: str
    logged: Run | None = None

    @property
    def source(self) -> str:
        return safe(f"{self.dataset.source}:{self.dataset.only_split().name}")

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
            "who": self.who,
            "method": plugins.label(settings.method or ""),
            "mode": "-".join(settings.name_parts()),
            "source": source_label(self.source).replace(":", "."),
            "set": overrides,
            "seed": f"seed{settings.seed}",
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

    def __init__(self, sources: Sources, experiment: Experiment, workers: Workers = 1) -> None:
        given = (
            [sources] if isinstance(sources, str | os.PathLike | compiler.Dataset) else list(sources or ())
        )
        if not given and not experiment.source:
            raise InputError("Say what to play: a SOURCE (see `driftlab list`), or `source` in a --config.")
        self._budget = experiment.max_total_cost
        self.cells = [
            cell for source in given or experiment.source for cell in _cells(source, experiment, workers)
        ]
        self.goes_on = len(self.cells) > 1 or bool(experiment.source) or self._budget is not None
        """Whether it takes up the cells that a log has. A plain run refuses a name that is taken."""

        parts = [cell.name_parts() for cell in self.cells]
        self._varied = [axis for axis in parts[0] if len({each[axis] for each in parts}) > 1]
        for cell in self.cells:
            cell.rename(cell.name_with(self._varied))
        run_setup.check_names([cell.config.run for cell in self.cells])

    def locate(self, log: Log) -> None:
        """Find the cells that the log has. Raises `InputError` if the settings of one have changed."""
        taken = set(log.names())
        for cell in self.cells if self.goes_on else ():
            names = list(_possible_names(cell, self._varied))
            runs = (log.run(name) for name in names if name in taken)
            cell.logged = next((run for run in runs if _is_cell(log, run, cell)), None)
            if cell.logged:
                cell.rename(cell.logged.name)
                _adopt(log, cell.logged, cell)
            elif cell.config.run in taken:  # by a cell of an earlier grid, with another seed for instance
                cell.rename(cell.name_with(cell.name_parts()))
        run_setup.check_names([cell.config.run for cell in self.cells])
        run_setup.claim(log, [cell.config.run for cell in self.cells if not cell.logged])

    def share_budget(self) -> None:
        """Put the cells under one cap. Runs that shared it earlier still count, though they left the grid."""
        if self._budget is None:
            return
        names = {cell.config.run for cell in self.cells}
        for cell in self.cells:
            if cell.logged:
                names.update(cell.logged.settings.get("budget_runs", ()))
        for cell in self.cells:
            cell.change({"max_total_cost": self._budget, "budget_runs": sorted(names)})

    def by_dataset(self) -> list[list[Cell]]:
        groups: dict[int, list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault(id(cell.dataset), []).append(cell)
        return list(groups.values())


def _cells(source: Source, experiment: Experiment, workers: Workers) -> Iterator[Cell]:
    datasets: dict[tuple[int, tuple[str, ...]], compiler.Dataset] = {}
    for options in experiment.combinations():
        key = (options.seed, options.set)
        if key not in datasets:
            datasets[key] = _compiled(source, options, workers)
        protocol = datasets[key].only_split().protocol
        settings_type = protocol_named(protocol).settings_type
        shared = options.settings(settings_type, protocol)
        choices = options.agent_choices(protocol)
        if not choices:
            raise InputError("Say who plays: --agent NAME (see `driftlab list`) or --model PROFILE.yaml.")
        templates = run_setup.overridden(default_templates(protocol), options.prompts)
        for choice in choices:
            settings = settings_type(agent=choice.agent, model=choice.model, **shared)
            profile = choice.label
            if choice.agent:
                profile = profile.removeprefix(plugins.label(choice.agent)).removeprefix("-")
            config = RunConfig("", protocol, settings, templates)
            yield Cell(datasets[key], options, config, choice.label, profile)


def _compiled(source: Source, options: Options, workers: Workers) -> compiler.Dataset:
    if not isinstance(source, compiler.Dataset):
        return compiler.compile(
            source, seed=options.seed, episodes=options.episodes, workers=workers, set=options.set
        )
    if options.episodes:
        raise InputError("This dataset is compiled already, so `episodes` cannot apply. Use `limit`.")
    if options.set:
        raise InputError("This dataset is compiled already. Give `set` to `compile` instead.")
    return source


def _possible_names(cell: Cell, varied: Sequence[str]) -> Iterator[str]:
    yield cell.name_with(varied)
    axes = list(cell.name_parts())
    for count in range(len(axes) + 1):
        yield from map(cell.name_with, combinations(axes, count))


def _is_cell(log: Log, run: Run, cell: Cell) -> bool:
    if run.started.lineage or run.started.protocol != cell.config.protocol:
        return False
    found, settings = coordinates(log, run), cell.config.settings
    if found.profile:
        same_model = found.profile == cell.profile
    else:  # release 1.0 did not store the profile's name, but named the run after it
        same_model = cell.who in run.name or found.model == (settings.model and settings.model.model)
    return (
        same_model
        and plugins.label(run.settings.get("agent") or "") == plugins.label(settings.agent or "")
        and (found.method or "") == plugins.label(settings.method or "")
        and run.settings.get("mode") == settings.stored().get("mode")
        and found.source == source_label(cell.source)
        and found.seed == settings.seed
        and sorted(found.overrides) == cell.overrides
    )


def _adopt(log: Log, run: Run, cell: Cell) -> None:
    """Let a cell go on with its logged run, under its own endpoints and limits."""
    logged = RunConfig.read(log, run)
    if logged.settings.revision != cell.config.settings.revision:
        raise changed(cell, "it began under the rules of play of another release")
    # A plug-in may have moved. `check_plugins` compares its text.
    old, new = (each.settings.identity() | {"agent": None, "method": None} for each in (logged, cell.config))
    if difference := first_difference(old, new):
        what, before, now = difference
        raise changed(cell, f"its {what} was {before!r} and is {now!r}")
    if logged.templates != cell.config.templates:
        raise changed(cell, "its prompts differ")


def check_plugins(log: Log, cell: Cell) -> None:
    """Raises `InputError` if a logged cell's plug-in was edited. A class in memory has no text to compare."""
    plug_ins = [each.name for each in cell.config.components() if not each.is_built_in]
    if not plug_ins or any(map(plugins.is_in_memory, plug_ins)):
        return
    beginnings = (event.data for event in log.events(cell.config.run, episode=""))
    known = {data.player for data in beginnings if isinstance(data, Started | Resumed)}
    if cell.config.fingerprint() not in known:
        raise changed(cell, f"the code of {' or '.join(map(plugins.label, plug_ins))} was edited")


def changed(cell: Cell, how: str) -> InputError:
    return InputError(
        f"{cell.options.log} has a run called `{cell.config.run}` already, but {how}. Nothing was started. "
        "Undo the change, or give the experiment another --name or --log. `driftlab resume` finishes the "
        "logged run."
    )
