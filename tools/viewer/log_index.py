"""The logs that are being viewed, their runs, and the cells of those.

A log is open only while a page is being made, so nothing that is remembered may hold a `RunView`.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...compiler import InputError
from ...eventlog import Event, Log, LogError, RunScore
from ...eventlog.errors import EmptyLog, RunUnreadable
from ...eventlog.events import Planned
from ...eventlog.metrics.aggregate import RunPlans, Selection
from ...eventlog.metrics.coordinates import shown_seed
from ...eventlog.metrics.run_score import score_runs
from ...eventlog.registry import ProtocolUnavailable
from ...eventlog.store.reader import Run, opened
from .. import cells
from .cache import Cache, log_state
from .charts.protocol import charts_of
from .filters import EVERYTHING, Choices, Filter, choices
from .plots import style_of

T = TypeVar("T")

Plan = Event[Planned]
Paths = Sequence[str | os.PathLike[str]]


class NotFound(Exception):
    """A URL names something that the logs do not hold. The message says what."""


@dataclass(eq=False)
class RunView:
    """A run as the pages see it. Its `name` is unique among all the logs. Its cell gives it the last two."""

    log: Log
    run: Run
    name: str
    running: bool
    version: Hashable
    index: LogIndex
    title: str = ""
    colour: int = 0

    @property
    def protocol(self) -> str:
        return self.run.started.protocol

    def remember(self, key: Hashable, build: Callable[[], T], *others: RunView, bulky: bool = False) -> T:
        """A value that depends only on this run and the `others`, built again once any has moved on."""
        runs = (self, *others)
        cache = self.index.details if bulky else self.index.summaries
        identity = tuple((each.log.path, each.name, each.run.time) for each in runs)
        version = tuple(each.version for each in runs)
        return cache.get((identity, key), version, build, moving=any(each.running for each in runs))

    def plans(self, chosen: Filter = EVERYTHING) -> list[Plan]:
        if chosen == EVERYTHING:
            return self.remember("plans", lambda: self.log.plan(self.run.name))
        return self.remember(("plans", chosen), lambda: chosen.narrow(self.protocol, self.plans()))

    def _by_name(self) -> dict[tuple[str, int], Plan]:
        return self.remember("by name", lambda: {(plan.episode, plan.repeat): plan for plan in self.plans()})

    def like(self, other: Plan) -> Plan | None:
        return self._by_name().get((other.episode, other.repeat))

    def plan(self, episode: str, repeat: int) -> Plan:
        if (found := self._by_name().get((episode, repeat))) is None:
            raise NotFound(f"The run {self.name} has no episode {episode} with repeat {repeat}.")
        return found

    def choices(self) -> Choices:
        return self.remember("choices", lambda: choices(self.protocol, self.plans()))

    @property
    def seed(self) -> str:
        shard = self.run.started.shard
        return f"seed {shown_seed(self.run.seed)}" + (f", shard {shard.number}" if shard else "")

    @property
    def alone(self) -> CellView:
        return CellView(self.title, self.name, (self,))

    def pools_with(self, other: RunView) -> bool:
        """As in `table`, except that a second run of the same seed stays apart."""
        is_new = self.run.seed != other.run.seed or cells.are_different_shards(self.run, other.run)
        is_alike = self.run.started.agent == other.run.started.agent  # which is far quicker to tell
        return is_new and is_alike and self._setup() == other._setup()

    def _setup(self) -> object:
        return self.remember("setup", lambda: cells.setup(self.log, self.run))


class CellView(NamedTuple):
    """Runs that are shown as one: the seeds of a configuration, or a single run. `name` is for URLs."""

    title: str
    name: str
    runs: tuple[RunView, ...]

    @property
    def protocol(self) -> str:
        return self.runs[0].protocol

    @property
    def colour(self) -> int:
        return self.runs[0].colour

    @property
    def is_seed(self) -> bool:
        """Whether it is one run out of a pooled cell."""
        return len(self.runs) == 1 and self.title != self.name

    def remember(self, key: Hashable, build: Callable[[], T], *others: CellView) -> T:
        first, *rest = (shown for cell in (self, *others) for shown in cell.runs)
        return first.remember((key, self.title), build, *rest)

    def played(self, chosen: Filter = EVERYTHING) -> list[RunPlans]:
        return [RunPlans(shown.log, shown.run, shown.plans(chosen)) for shown in self.runs]

    def plays(self, chosen: Filter) -> list[tuple[RunView, Plan]]:
        return [(shown, plan) for shown in self.runs for plan in shown.plans(chosen)]

    def choices(self, name: str) -> list[str]:
        return list(dict.fromkeys(value for shown in self.runs for value in shown.choices()[name]))

    def score(self, chosen: Filter, selection: Selection) -> RunScore:
        build = partial(score_runs, self.played(chosen), selection=selection)
        return self.remember((chosen, selection), build)


@dataclass
class Snapshot:
    """What the logs hold at one moment. `problems` says why a log or a run is not shown."""

    files: list[str]
    runs: list[RunView] = field(default_factory=list)
    cells: list[CellView] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return any(shown.running for shown in self.runs)

    @property
    def menu(self) -> list[CellView]:
        """All that a URL can name: each cell, and then the runs of those that have several."""
        return self.cells + [shown.alone for cell in self.cells if cell.runs[1:] for shown in cell.runs]

    def named(self, name: str) -> CellView:
        """A name from the menu, or the axes of one cell or of one of its runs, as in `model=a`."""
        found = [cell for cell in self.menu if cell.name == name]
        if not found and "=" in name:
            with suppress(InputError):
                wanted = cells.conditions([name])
                runs = {each for each in self.runs if cells.is_chosen(each.log, each.run, wanted)}
                found = [c for c in self.cells if runs >= {*c.runs}] or [each.alone for each in runs]
        if len(found) > 1:
            raise NotFound(f"{name} fits {' and '.join(cell.title for cell in found)}. Add another axis.")
        if not found:
            raise NotFound(f"There is no run named {name}.")
        return found[0]


def _cells(runs: Sequence[RunView]) -> Iterator[CellView]:
    """Of one protocol's runs. A pooled cell is titled by its model, and by the axes that set it apart."""
    groups: list[list[RunView]] = []
    for shown in runs:
        if group := next((each for each in groups if all(map(shown.pools_with, each))), None):
            group.append(shown)
        else:
            groups.append([shown])
    axes = [cells.axes(first.log, first.run) | {"run": first.name} for first, *_ in groups]
    pooled = [own for own, group in zip(axes, groups, strict=True) if group[1:]]
    telling = ["model"]
    for axis in ("method", "mode", "overrides", "source", "agent", "profile", "run"):
        if len(set(map(itemgetter(*telling, axis), pooled))) > len(set(map(itemgetter(*telling), pooled))):
            telling.append(axis)
    taken: list[int] = []
    for group, own in zip(groups, axes, strict=True):
        taken.append(style_of(str(own["model"]), taken))
        title = ", ".join(dict.fromkeys(str(own[a]) for a in telling if own[a] not in ("default", "none")))
        for shown in group:
            shown.title, shown.colour = f"{title}, {shown.seed}" if group[1:] else shown.name, taken[-1]
        yield CellView(title, f"seeds of {group[0].name}", tuple(group)) if group[1:] else group[0].alone


class LogIndex:
    """Raises `LogError` for a file that is no log. An empty one is welcome, since a run may be starting.

    With `wait`, so is one that does not exist yet.
    """

    def __init__(self, paths: Paths, *, wait: bool = False) -> None:
        self.summaries, self.details = Cache(8192), Cache(48)
        self.paths = list({Path(path).resolve(): Path(path) for path in paths}.values())
        for path in self.paths:
            if wait and not path.exists():
                continue
            with suppress(EmptyLog), Log(path) as log:
                for problem in _viewable_runs(log)[1]:
                    warnings.warn(problem, RunUnreadable, stacklevel=2)

    @contextmanager
    def open(self) -> Iterator[Snapshot]:
        snapshot = Snapshot([path.name for path in self.paths])
        with ExitStack() as stack:
            for path in self.paths:
                try:
                    state = log_state(path)  # first, so that nothing read is older than it
                    self._add_runs(stack.enter_context(opened(path)), state, snapshot)
                except EmptyLog:
                    snapshot.problems.append(f"{path.name} is empty: no run has started in it.")
                except LogError as error:
                    snapshot.problems.append(str(error))
            for protocol in dict.fromkeys(shown.protocol for shown in snapshot.runs):
                snapshot.cells += _cells([shown for shown in snapshot.runs if shown.protocol == protocol])
            yield snapshot

    def _add_runs(self, log: Log, state: Hashable, snapshot: Snapshot) -> None:
        runs, problems = _viewable_runs(log)
        if not runs and not problems:
            raise EmptyLog
        snapshot.problems += problems
        (newest,) = next(log.query("SELECT max(id) FROM events"))
        for run in runs:
            names = (run.name, f"{run.name} ({log.path.name})", f"{run.name} ({log.path})")
            name = next((n for n in names if all(n != shown.name for shown in snapshot.runs)), names[-1])
            running = log.is_running(run)  # one that is not can change only by beginning again
            version = (state, run.began, run.stopped, running and newest)
            snapshot.runs.append(RunView(log, run, name, running, version, self))


def _viewable_runs(log: Log) -> tuple[list[Run], list[str]]:
    """The runs whose protocols and charts can be loaded, and a message about each of the others."""
    readable, problems = log.readable_runs()
    runs = []
    for run in readable:
        try:
            charts_of(run.started.protocol)
        except ProtocolUnavailable as error:
            problems.append(f"{log.path}: the run `{run.name}` cannot be shown. {error}")
        else:
            runs.append(run)
    return runs, problems
