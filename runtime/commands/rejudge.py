"""`rejudge`: a new run that inherits all of a parent's play, and has another model judge it."""

from __future__ import annotations

from pathlib import Path

from ...compiler import BaseEpisode
from ...eventlog import RunScore, events
from ...eventlog.events import Event, Lineage, Planned
from ...eventlog.store.writer import Writer
from ..config.options import Options
from ..config.settings import NO_CAPS
from ..engine.executor import Executor
from ..engine.run_config import RunConfig
from ..engine.scheduler import Monitor
from .derive import Inheritance, TaskEvents, derive, parent_run
from .run_setup import PathName


def rejudge(
    log: PathName,
    run: str | None = None,
    *,
    judge: PathName,
    name: str | None = None,
    monitor: Monitor | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
) -> RunScore:
    """Judge a run's answers again with another model, and return the new run's scores. No agent is called.

    Args:
        log: The log that holds the parent, and gets the new run.
        run: The parent, if the log has several runs.
        judge: The profile of the new judge.
        name: The new run's name. By default it is made of the parent's and the profile's.
        monitor: Shows progress. It serves the command line, and may change.
        concurrency: How many tasks are judged at once.
        max_cost: Pause once the new judge has cost so many US dollars.
    """
    options = Options.gather({"judge": judge, "concurrency": concurrency, "max_cost": max_cost})
    with Writer(log) as writer:
        parent = parent_run(writer, run)
        old = RunConfig.read(writer, parent)
        settings = old.settings.changed(NO_CAPS | options.settings(type(old.settings), old.protocol))
        name = name or f"{parent.name}-{Path(judge).stem}"
        config = RunConfig(name, old.protocol, settings, old.templates, rejudging=True)
        lineage, plans = Lineage(parent.name), writer.plan(parent.name)
        return derive(writer, config, lineage, plans, _all_but_judging, Executor(), monitor or Monitor())


def _all_but_judging(episode: BaseEpisode, plan: Event[Planned], tasks: TaskEvents) -> Inheritance:
    kept = []
    for recorded in tasks.values():
        turns = [event.place for event in recorded if isinstance(event.data, events.Observed)]
        for event in recorded:
            match event.data:
                case events.Judged() | events.Called(role="judge"):
                    continue
                case events.Answered() if event.place == turns[-1]:  # the old judge's verdict
                    continue
            kept.append(event)
    return Inheritance(episode, kept)
