"""`fork` and `rejudge`: new runs that inherit a parent's events by reference, and go on from there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...compiler import BaseEpisode, InputError
from ...compiler.datasets.dataset import encode_episode
from ...compiler.errors import closest
from ...compiler.language.spec_text import SpecText
from ...compiler.registry import decode_episode
from ...eventlog import RunScore, events, score
from ...eventlog.events import Data, Event, Lineage, Planned
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log, Run
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.options import Options
from ..config.settings import Settings
from ..core.protocol import ForkPoint
from ..engine import scheduler
from ..engine.executor import Executor, venue_at
from ..engine.run_context import RunConfig, RunContext
from ..engine.scheduler import Monitor
from . import run_setup

UNCERTIFIED = "its rules were changed by a fork, so its episodes are not certified."

_FORK_OPTIONS = (
    "agent",
    "model",
    "method",
    "prompts",
    "seed",
    "judge",
    "responder",
    "concurrency",
    "max_cost",
    "cluster",
)
_INHERITED = (
    events.Briefed,
    events.Observed,
    events.Acted,
    events.Answered,
    events.Judged,
    events.Called,
    events.Searched,
)

Tasks = dict[str, list[Event[Data]]]
Inherit = Callable[[RunContext, BaseEpisode, Event[Planned], Tasks], tuple[BaseEpisode, list[Event[Data]]]]
"""From the parent's episode and its events by task, to the new run's episode and the events it inherits."""


def fork(
    log: str | os.PathLike[str],
    run: str | None = None,
    *,
    at: str,
    name: str,
    change: str | None = None,
    episode: str | Sequence[str] = (),
    monitor: Monitor | None = None,
    **options: Any,
) -> RunScore:
    """Inherit a run up to `at`, and go on with another `agent`, `model`, `method`, `prompts` or `seed`.

    `change` holds the statements of a change block to insert there. `episode` chooses some by id or position.
    """
    given, monitor = Options.gather(options), monitor or Monitor()
    if fixed := sorted(given.model_fields_set.difference(_FORK_OPTIONS)):
        raise InputError(f"`{fixed[0]}` cannot change in a fork, since the inherited part depends on it.")
    with Writer(log) as writer, venue_at(given.cluster, monitor.announce) as venue:
        parent = _parent(writer, run)
        old = RunConfig.read(writer, parent)
        prompts = run_setup.overridden(old.prompts, given.prompts)
        script = RunConfig(name, old.protocol, _settings(old.settings, given), prompts)
        edit = _editor(writer, parent, change)

        def inherit(
            stage: RunContext, episode: BaseEpisode, plan: Event[Planned], tasks: Tasks
        ) -> tuple[BaseEpisode, list[Event[Data]]]:
            cut = _cut(stage.protocol.cuts(episode, old.settings), at, episode, change)
            return edit(episode, cut), list(_before(cut, stage, episode, plan, tasks))

        chosen = writer.episodes(parent.name, [episode] if isinstance(episode, str) else episode)
        lineage = Lineage(parent.name, at, change)
        return _derive(writer, parent, script, lineage, chosen, inherit, venue, monitor)


def rejudge(
    log: str | os.PathLike[str],
    run: str | None = None,
    *,
    judge: str | os.PathLike[str],
    name: str | None = None,
    monitor: Monitor | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
) -> RunScore:
    """Judge a run's answers again with another model. No agent is called."""
    given = Options.gather({"judge": judge, "concurrency": concurrency, "max_cost": max_cost})
    with Writer(log) as writer:
        parent = _parent(writer, run)
        old = RunConfig.read(writer, parent)
        settings = Settings.model_validate(
            old.settings.stored() | {"max_cost": None} | given.shared_settings()
        )
        name = name or f"{parent.name}-{Path(judge).stem}"
        script = RunConfig(name, old.protocol, settings, old.prompts, rejudging=True)
        lineage, plans = Lineage(parent.name), writer.plan(parent.name)
        return _derive(writer, parent, script, lineage, plans, _all_but_judging, Executor(), monitor)


def _parent(log: Log, name: str | None) -> Run:
    runs = log.runs(name)
    if len(runs) != 1:
        raise InputError(
            f"Say which run, with --run: {', '.join(run.name for run in runs) or 'there is none'}."
        )
    return runs[0]


def _settings(old: Settings, given: Options) -> Settings:
    players = given.players()
    if len(players) > 1:
        raise InputError("A fork has one agent and one model. Fork once for each.")
    changes: dict[str, Any] = {"max_cost": None} | given.shared_settings()
    for role in ("judge", "responder"):
        if role in changes:
            run_setup.unlike([getattr(old, role)], changes[role], role, getattr(given, role))
    for _, agent, model in players:
        # A plug-in and its model can each be swapped alone. A built-in agent replaces both.
        keeps_plugin = agent is None and plugins.is_plugin(old.agent or "")
        keeps_model = model is None and plugins.is_plugin(agent or "")
        changes |= {
            "agent": old.agent if keeps_plugin else agent,
            "model": old.model if keeps_model else model,
        }
    return Settings.model_validate(old.stored() | changes)


def _editor(log: Log, parent: Run, change: str | None) -> Callable[[BaseEpisode, ForkPoint], BaseEpisode]:
    if change is None:
        return lambda episode, _: episode
    if parent.started.spec is None:
        raise InputError(
            f"`{parent.name}` plays imported episodes, which have no spec for --change to speak of."
        )
    from ...compiler.spec import Spec

    spec = Spec(log.load(parent.started.spec, SpecText))
    return lambda episode, cut: spec.changed(episode, cut.change_at or "", change)


def _cut(cuts: dict[str, ForkPoint], at: str, episode: BaseEpisode, change: str | None) -> ForkPoint:
    usable = {name: cut for name, cut in cuts.items() if change is None or cut.change_at}
    if at in usable:
        return usable[at]
    if not usable:
        raise InputError(f"{episode.id} has no place where --change can go: its rules never change.")
    names = list(usable)
    listed = ", ".join(names if len(names) <= 80 else [*names[:60], "...", *names[-10:]])
    problem = "cannot take a --change" if at in cuts else "has no place"
    guess = f" Did you mean `{match}`?" if at not in cuts and (match := closest(at, names)) else ""
    raise InputError(f"{episode.id} {problem} {'at ' * (at in cuts)}`{at}`.{guess} --at takes: {listed}.")


def _before(
    cut: ForkPoint, stage: RunContext, episode: BaseEpisode, plan: Event[Planned], tasks: Tasks
) -> Iterator[Event[Data]]:
    def is_before(place: str) -> bool:
        return stage.protocol.position(episode, place) < cut.position

    for task in plan.data.tasks:
        recorded = tasks.get(task, [])
        played = (e for e in recorded if not isinstance(e.data, events.Called))
        got_there = any(isinstance(e.data, events.Judged) or not is_before(e.place) for e in played)
        if not got_there and is_before(
            stage.protocol.environment(episode, task, stage.settings).start().place
        ):
            raise InputError(
                f"`{plan.run}` has not got that far in {episode.id}: {task} is unfinished. Resume it first, "
                "fork earlier, or choose other episodes with --episode."
            )
        yield from (event for event in recorded if is_before(event.place))


def _all_but_judging(
    stage: RunContext, episode: BaseEpisode, plan: Event[Planned], tasks: Tasks
) -> tuple[BaseEpisode, list[Event[Data]]]:
    kept = []
    for recorded in tasks.values():
        turns = [event.place for event in recorded if isinstance(event.data, events.Observed)]
        for event in recorded:
            match event.data:
                case events.Judged() | events.Called(role="judge"):
                    continue
                case events.Answered() if event.place == turns[-1]:
                    continue
            kept.append(event)
    return episode, kept


def _estate(log: Log, plan: Event[Planned]) -> tuple[Tasks, list[Event[Data]]]:
    """What can be inherited of each task, and the restarts, which always are.

    A call that a restart set aside is among it, since later turns may have used its reply.
    """
    tasks = log.tasks(plan, *_INHERITED)
    where = {"episode": plan.episode, "repeat": plan.repeat}
    if restarts := list[Event[Data]](log.events(plan.run, events.Restarted, **where)):
        standing = {event.id for recorded in tasks.values() for event in recorded}
        for call in log.events(plan.run, events.Called, **where):
            if call.id not in standing:
                tasks.setdefault(call.task, []).append(call)
    return tasks, restarts


def _derive(
    writer: Writer,
    parent: Run,
    script: RunConfig,
    lineage: Lineage,
    plans: Sequence[Event[Planned]],
    inherit: Inherit,
    venue: Executor,
    monitor: Monitor | None,
) -> RunScore:
    """Write the new run in one transaction, and play it."""
    run_setup.claim(writer, [script.run])
    stage, monitor = venue.stage(script), monitor or Monitor()
    is_uncertified = lineage.change is not None or UNCERTIFIED in parent.started.notes
    notes = [UNCERTIFIED] * is_uncertified

    def batches() -> Iterator[Batch]:
        for plan in plans:
            tasks, restarts = _estate(writer, plan)
            episode, kept = inherit(
                stage, decode_episode(script.protocol, writer.text(plan.data.content)), plan, tasks
            )
            stage.protocol.tasks(episode, script.settings)  # refuses what cannot be played
            notes.extend(stage.protocol.notes(episode, script.settings))
            batch, planned = Batch(), plan.data
            if lineage.change is not None:
                content = batch.add_text(encode_episode(episode))
                planned = replace(planned, content=content, original=planned.original or planned.content)
            batch.events.append(run_setup.event(script.run, planned, plan.episode, plan.repeat))
            batch.inherited += (
                (script.run, plan.episode, plan.repeat, event.id) for event in (*kept, *restarts)
            )
            yield batch
        batch, started = Batch(), parent.started
        batch.events.append(
            run_setup.started(script, batch, started.source, started.spec, notes, lineage=lineage)
        )
        yield batch

    writer.commit(batches())
    stage.script = RunConfig.read(writer, writer.run(script.run))  # now it knows its ancestors
    for line in run_setup.announcements(script):
        monitor.announce(line)
    scheduler.play(writer, [stage], venue, monitor)
    return score(writer, script.run)[0]
