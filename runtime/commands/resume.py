"""`resume`: going on with runs, from the log's episodes, prompts and profiles."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ...compiler.errors import InputError
from ...compiler.registry import decode_episode
from ...eventlog import RunScore, score
from ...eventlog.events import Called, Data, Event, Judged, Observed, Restarted, Resumed
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.model_profile import load_profile
from ..config.options import Options
from ..config.settings import Settings
from ..core.protocol import protocol_named
from ..engine import scheduler
from ..engine.episode_runner import EpisodeRunner
from ..engine.executor import venue_at
from ..engine.recorder import Recorder
from ..engine.recording import Recording
from ..engine.run_context import RunConfig, RunContext
from ..engine.scheduler import Monitor
from . import run_setup

_MAY_CHANGE = {
    "agent",
    "method",
    "model",
    "judge",
    "responder",
    "branch",
    "concurrency",
    "max_cost",
    "cluster",
}


class Mismatch(Exception):
    """An unfinished task no longer plays as it was recorded. No call was made, and nothing was written."""


def resume(
    log: str | os.PathLike[str],
    run: str | None = None,
    *,
    restart_unfinished: bool = False,
    monitor: Monitor | None = None,
    **options: Any,
) -> list[RunScore]:
    """Finish the log's runs, or the named one, and return their scores.

    `branch` adds branches. `concurrency` and `max_cost` may change, and `model`, `judge` and `responder` may
    say anew how the same models are reached. `agent` and `method` say where the same plug-in is now.
    """
    given, monitor = Options.gather(options), monitor or Monitor()
    if fixed := sorted(given.model_fields_set.difference(_MAY_CHANGE)):
        raise InputError(f"`{fixed[0]}` cannot change when a run resumes. Fork it, or start another.")
    with Writer(log) as writer, venue_at(given.cluster, monitor.announce) as venue:
        if not (runs := writer.runs(run)):
            raise InputError(f"{log}: holds no run: it was stopped before one began. Start it again.")
        batch, stages = Batch(), []
        for script in _updated([RunConfig.read(writer, each) for each in runs], given):
            added = list(_added_branches(writer, script)) if given.branch else []
            if added or any(scheduler.unfinished(writer, script.run)):
                for line in run_setup.announcements(script):
                    monitor.announce(line)
                stages.append(venue.stage(script))
                resumed = Resumed(script.settings.stored(), run_setup.player(script))
                batch.events += [*added, run_setup.event(script.run, resumed)]
                if restart_unfinished:
                    batch.events += _restarts(writer, script.run)
        if stages:
            if not restart_unfinished:
                _rehearse(writer, stages)
            writer.commit([batch])
            scheduler.play(writer, stages, venue, monitor)
        return score(writer, run)


def _updated(scripts: list[RunConfig], options: Options) -> list[RunConfig]:
    changes: list[dict[str, Any]] = [{} for _ in scripts]
    profiles = [
        *(("model", path) for path in options.model),
        ("judge", options.judge),
        ("responder", options.responder),
    ]
    for role, path in profiles:
        if path:
            profile = load_profile(path)
            unlike = run_setup.unlike(
                [getattr(script.settings, role) for script in scripts], profile, role, path
            )
            for change, difference in zip(changes, unlike, strict=True):
                change.update({} if difference else {role: profile})

    for kind, name in (*(("agent", name) for name in options.agent), ("method", options.method)):
        if name:
            same = [
                plugins.label(getattr(script.settings, kind) or "") == plugins.label(name)
                for script in scripts
            ]
            if not any(same):
                raise InputError(
                    f"No run here has the {kind} `{plugins.label(name)}`. Use `driftlab fork` for that."
                )
            for change, matches in zip(changes, same, strict=True):
                change.update({kind: name} if matches else {})

    limits = options.model_dump(include={"concurrency", "max_cost"}, exclude_none=True)
    updated = []
    for script, change in zip(scripts, changes, strict=True):
        if options.branch:
            change["branch"] = options.branch
        settings = Settings.model_validate(script.settings.stored() | change | limits)
        updated.append(dataclasses.replace(script, settings=settings))
    return updated


def _added_branches(log: Log, script: RunConfig) -> Iterator[Event[Data]]:
    protocol = protocol_named(script.protocol)
    if "branch" not in protocol.options or log.run(script.run).started.lineage:
        raise InputError(
            f"`{script.run}` cannot get another branch: only an explore run that is no fork can."
        )
    for plan in log.plan(script.run):
        episode = decode_episode(script.protocol, log.text(plan.data.content))
        settings = script.settings.model_copy(update={"branch": (*plan.data.tasks, *script.settings.branch)})
        if (tasks := tuple(protocol.tasks(episode, settings))) != plan.data.tasks:
            yield run_setup.event(script.run, replace(plan.data, tasks=tasks), plan.episode, plan.repeat)


def _restarts(log: Log, run: str) -> Iterator[Event[Data]]:
    for plan in scheduler.unfinished(log, run):
        for task, events in log.tasks(plan, Observed, Called, Judged).items():
            if not any(isinstance(event.data, Judged) for event in events):
                yield run_setup.event(run, Restarted(), plan.episode, plan.repeat, task)


def _rehearse(log: Log, stages: Sequence[RunContext]) -> None:
    """Play every unfinished task as far as it is recorded, before any of them goes live."""
    differences = []

    async def rehearse() -> None:
        for stage in stages:
            for plan in scheduler.unfinished(log, stage.script.run):
                recording = Recording.read(log, stage.script.run, plan)
                if any(event.task for event in recording.events):
                    session = EpisodeRunner(stage, recording, Recorder(recording, None, log.request))
                    await session.play_all()
                    differences.extend(
                        f"{recording.run}, {plan.episode}, {found}" for found in session.differences
                    )

    scheduler.supervise(rehearse, [stage.control for stage in stages], Monitor())
    if differences:
        more = f"\n{len(differences) - 1} more tasks differ too." if len(differences) > 1 else ""
        raise Mismatch(
            "An unfinished task no longer matches its recording, so no call was made.\n"
            f"{differences[0]}{more}\n"
            "Undo the change, or add --restart-unfinished to play unfinished tasks again from their start."
        )
