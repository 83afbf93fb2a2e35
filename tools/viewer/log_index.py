"""The logs that are being viewed, and their runs. A log is open only while a page is being made."""

from __future__ import annotations

import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ...eventlog import Event, Log, LogError, RunScore
from ...eventlog.errors import EmptyLog, RunUnreadable
from ...eventlog.events import Planned
from ...eventlog.metrics.aggregate import WHOLE_RUN, Selection, only
from ...eventlog.metrics.run_score import score_run
from ...eventlog.registry import ProtocolUnavailable
from ...eventlog.store.reader import Run
from .cache import Cache, FileState, log_state
from .charts.protocol import charts_of
from .filters import EVERYTHING, Choices, Filter, choices
from .run_styles import RunStyles

T = TypeVar("T")

Plan = Event[Planned]
Paths = Sequence[str | os.PathLike[str]]


class NotFound(Exception):
    """A URL names something that the logs do not hold. The message says what."""


@dataclass(frozen=True)
class RunView:
    """A run as the pages see it. Its `name` is unique among all the logs, and `colour` is its style."""

    log: Log
    run: Run
    name: str
    colour: int
    running: bool
    last_event: int
    log_state: FileState | None
    index: LogIndex

    @property
    def protocol(self) -> str:
        return self.run.started.protocol

    def remember(self, key: Hashable, build: Callable[[], T], *others: RunView, bulky: bool = False) -> T:
        """A value that depends only on this run and the `others`, built again once any has moved on."""
        runs = (self, *others)
        cache = self.index.details if bulky else self.index.summaries
        identity = tuple((each.log.path, each.name, each.run.time) for each in runs)
        version = tuple((each.last_event, each.running, each.log_state) for each in runs)
        return cache.get((identity, key), version, build, moving=any(each.running for each in runs))

    def plans(self, chosen: Filter = EVERYTHING) -> list[Plan]:
        if chosen == EVERYTHING:
            return self.remember("plans", lambda: self.log.plan(self.run.name))
        return self.remember(("plans", chosen), lambda: chosen.narrow(self.protocol, self.plans()))

    def place(self, episode: str, repeat: int) -> int | None:
        """An episode's position in `plans()`, if the run has it."""
        places = self.remember(
            "places", lambda: {(plan.episode, plan.repeat): n for n, plan in enumerate(self.plans())}
        )
        return places.get((episode, repeat))

    def plan(self, episode: str, repeat: int) -> Plan:
        place = self.place(episode, repeat)
        if place is None:
            raise NotFound(f"The run {self.name} has no episode {episode} with repeat {repeat}.")
        return self.plans()[place]

    def choices(self) -> Choices:
        return self.remember("choices", lambda: choices(self.protocol, self.plans()))

    def headline_plans(self, chosen: Filter) -> list[Plan]:
        """The plans with only the tasks that the run's own figures rest on: of branches, the first."""
        plans = self.plans(chosen)
        if not self._has_other_branches(chosen):
            return plans
        return self.remember(("first", chosen), lambda: [only(plan, plan.data.tasks[0]) for plan in plans])

    def headline_score(self, chosen: Filter) -> RunScore:
        """The run's own metrics of `score`, with a coverage that counts just the episodes in them."""
        if not self._has_other_branches(chosen):
            return self.score(chosen)
        plans = self.headline_plans(chosen)
        return self.remember(
            ("headline", chosen), lambda: score_run(self.log, self.run, plans=plans, selection=WHOLE_RUN)
        )

    def _has_other_branches(self, chosen: Filter) -> bool:
        return not chosen.branch and len(self.choices()["branch"]) > 1

    def score(self, chosen: Filter = EVERYTHING, selection: Selection | None = None) -> RunScore:
        """By default, it has only the breakdowns that the overview shows."""
        selection = selection or charts_of(self.protocol).main_figures
        return self.remember(
            ("score", chosen, selection),
            lambda: score_run(self.log, self.run, plans=self.plans(chosen), selection=selection),
        )


@dataclass
class Snapshot:
    """What the logs hold at one moment. `problems` says why a log or a run is not shown."""

    paths: list[Path]
    states: list[FileState | None] = field(default_factory=list)
    """Of the logs that could be opened. It is None for one that is being written, or was a moment ago."""
    runs: list[RunView] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    styles: RunStyles = field(default_factory=RunStyles)

    @property
    def files(self) -> list[str]:
        return [path.name for path in self.paths]

    @property
    def is_at_rest(self) -> bool:
        """Whether the logs' states alone decide what the pages show."""
        is_running = any(shown.running for shown in self.runs)
        return all(self.states) and not self.problems and not is_running

    def named(self, name: str) -> RunView:
        for shown in self.runs:
            if shown.name == name:
                return shown
        raise NotFound(f"There is no run named {name}.")

    def by_protocol(self) -> dict[str, list[RunView]]:
        found = defaultdict(list)
        for shown in self.runs:
            found[shown.protocol].append(shown)
        return dict(found)


class LogIndex:
    """Raises `LogError` for a file that is no log. An empty one is welcome, since a run may be starting.

    With `wait`, so is one that does not exist yet.
    """

    def __init__(self, paths: Paths, *, wait: bool = False) -> None:
        self.summaries, self.details = Cache(1024), Cache(48)
        self.paths = list({Path(path).resolve(): Path(path) for path in paths}.values())
        self._progress = {path: _Progress() for path in self.paths}
        for path in self.paths:
            if wait and not path.exists():
                continue
            try:
                with Log(path) as log:
                    _, problems = _viewable_runs(log)
            except EmptyLog:
                continue
            for problem in problems:
                warnings.warn(problem, RunUnreadable, stacklevel=2)

    @contextmanager
    def open(self) -> Iterator[Snapshot]:
        snapshot = Snapshot(self.paths)
        with ExitStack() as stack:
            for path in self.paths:
                try:
                    log, state = stack.enter_context(_frozen(path))
                    snapshot.states.append(state)
                    self._add_runs(log, state, snapshot)
                except EmptyLog:
                    snapshot.problems.append(f"{path.name} is empty: no run has started in it.")
                except LogError as error:
                    snapshot.problems.append(str(error))
            yield snapshot

    def _add_runs(self, log: Log, state: FileState | None, snapshot: Snapshot) -> None:
        runs, problems = _viewable_runs(log)
        if not runs and not problems:
            raise EmptyLog
        snapshot.problems += problems
        last_events = self._progress[log.path].last_events(log, runs)
        for run in runs:
            names = (run.name, f"{run.name} ({log.path.name})", f"{run.name} ({log.path})")
            name = next((n for n in names if all(n != shown.name for shown in snapshot.runs)), names[-1])
            colour = snapshot.styles.next(run.started.protocol, run.name)
            snapshot.runs.append(
                RunView(log, run, name, colour, log.is_running(run), last_events[run.name], state, self)
            )


@contextmanager
def _frozen(path: Path) -> Iterator[tuple[Log, FileState | None]]:
    """A snapshot of a log, and the state of its file if the snapshot is certain to show just that state."""
    opened_at = time.time()
    before = log_state(path, opened_at)
    with Log(path) as log, log.snapshot():
        log.names()  # a snapshot begins with its first read
        yield log, before if log_state(path, opened_at) == before else None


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


class _Progress:
    """Follows which runs of a log have grown, by reading only the events that are new."""

    def __init__(self) -> None:
        self._seen = 0
        self._last: dict[str, int] = {}

    def last_events(self, log: Log, runs: Sequence[Run]) -> dict[str, int]:
        """For each run, an id that none of its events exceeds, and that changes when it gains one."""
        (newest,) = next(log.query("SELECT max(id) FROM events"))
        if 0 < self._seen <= newest:
            # The plus keeps SQLite from walking the whole index of runs.
            grown = "SELECT run, max(id) FROM events WHERE id > ? GROUP BY +run"
            self._last.update(log.query(grown, self._seen))
        else:  # the first time, or the file was replaced by a shorter one
            self._last = {}
        self._seen = newest
        return {run.name: self._last.setdefault(run.name, newest) for run in runs}
