"""`fork` and `rejudge`: a new run that inherits a parent's events, by reference, and plays the rest."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ...compiler import BaseEpisode, InputError
from ...compiler.encoding import decode_episode, encode_episode
from ...compiler.errors import closest
from ...compiler.language.spec_text import SpecText
from ...eventlog import RunScore, events, score
from ...eventlog.events import Data, Event, Lineage, Planned
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import EpisodeNames, Log, Run
from ...eventlog.store.writer import Writer
from ..config import plugins
from ..config.model_profile import profile_name
from ..config.options import Options, documented
from ..config.settings import NO_CAPS, UNSEALING, Settings
from ..core.protocol import ForkPoint, protocol_named
from ..engine import scheduler
from ..engine.executor import Executor
from ..engine.run_config import RunConfig, played_alike
from ..engine.scheduler import Monitor
from . import run_setup
from .run_setup import AgentName, MethodName, PathName

_PLACES_LISTED = 80
_UNCERTIFIED = "its rules were changed by a fork, so its episodes are not certified."


@documented
def fork(
    log: PathName,
    run: str | None = None,
    *,
    at: str,
    name: str,
    change: str | None = None,
    episode: EpisodeNames = (),
    agent: AgentName | Sequence[AgentName] = (),
    model: PathName | Sequence[PathName] = (),
    agent_command: str | Sequence[str] | None = None,
    agent_timeout: float | None = None,
    stateless: bool | None = None,
    sandbox: str | None = None,
    allow_path: PathName | Sequence[PathName] = (),
    allow_env: str | Sequence[str] = (),
    allow_network: bool | None = None,
    extra_model: PathName | Sequence[PathName] = (),
    method: MethodName | None = None,
    agent_args: Mapping[str, Any] | None = None,
    method_args: Mapping[str, Any] | None = None,
    prompts: PathName | None = None,
    seed: int | str | None = None,
    judge: PathName | None = None,
    responder: PathName | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    cluster: str | None = None,
    monitor: Monitor | None = None,
    **fixed: None,
) -> RunScore:
    """Inherit a run up to a place, go on with another agent or other rules, and return the new run's scores.

    What is inherited is not paid for again. Whatever is not given stays as in the parent.

    Args:
        log: The log that holds the parent, and gets the fork.
        run: The parent, if the log has several runs.
        at: The first place that is not inherited: a window, a batch (`b7`), a block or a round (`r3`).
        name: The new run's name.
        change: The statements of a change block to insert there, such as `set limit = 300`.
        episode: Fork only these episodes, by id or by position from 0.
        agent_args: Keywords for the agent's class, in place of the parent's. Another agent starts with none.
        method_args: The same for the method's.
        prompts: A folder of templates that override the parent's.
        seed: Another seed for `turn.rng`.
        judge: A profile that says anew how the same judge is reached.
        responder: The same for the responder.
        monitor: Shows progress. It serves the command line, and may change.
        **fixed: Any other option of `run` is refused, since the inherited part depends on it.
    """
    options = Options.of_call(locals(), "log")
    for option in Options.gather(fixed).model_fields_set:
        raise InputError(f"`{option}` cannot change in a fork, since the inherited part depends on it.")
    monitor = monitor or Monitor()
    with Writer(log) as writer, run_setup.executor_at(options.cluster, monitor) as executor:
        parent = parent_run(writer, run)
        old = RunConfig.read(writer, parent)
        templates = run_setup.overridden(old.templates, options.prompts)
        config = RunConfig(name, old.protocol, _settings(writer, old, options), templates)
        with_change = _changer(writer, parent, change)

        def inherit(original: BaseEpisode, plan: Event[Planned], tasks: TaskEvents) -> Inheritance:
            points = protocol_named(old.protocol).fork_points(original, old.settings)
            point = _fork_point(points, at, original, needs_change=change is not None)
            return with_change(original, point), list(_before(point, config, original, plan, tasks))

        plans = writer.episodes(parent.name, episode)
        return derive(writer, config, Lineage(parent.name, at, change), plans, inherit, executor, monitor)


def _settings(log: Log, old: RunConfig, options: Options) -> Settings:
    players = [player for _, player in options.players(old.protocol)]
    if len(players) > 1:
        raise InputError("A fork has one agent and one model. Fork once for each.")
    changes: dict[str, Any] = NO_CAPS | options.only_variant(type(old.settings), old.protocol)
    if changes.get("seed") == "secret":
        changes["seed"] = run_setup.secret_of(log)
    for role in ("judge", "responder"):
        logged = [getattr(old.settings, role)]
        if role in changes and changes[role] is None and logged != [None]:
            raise InputError("A fork keeps its parent's judge. For another, rejudge the run.")
        if changes.get(role) and not (logged == [None] and role in old.settings.late_roles):
            run_setup.profile_differences(logged, changes[role], role, getattr(options, role))

    def calls_a_model(agent: str | None) -> bool:
        return agent is None or not plugins.find("agent", old.protocol, agent).is_built_in

    # An agent and its model can each be swapped alone, unless the agent is built in and so has none.
    for player in players:
        if player.keys() != {"model"} or not calls_a_model(old.settings.agent):
            changes = {**UNSEALING, "stateless": False, **changes, "agent": None, "command": ()}
        if not calls_a_model(player.get("agent")):
            changes["model"] = None
        changes |= player
    for kind in ("agent", "method"):
        logged = getattr(old.settings, kind)
        is_another = plugins.label(changes.get(kind, logged) or "") != plugins.label(logged or "")
        if is_another and getattr(old.settings, f"{kind}_args"):
            changes.setdefault(f"{kind}_args", {})
    return old.settings.changed(changes)


def _changer(log: Log, parent: Run, change: str | None) -> Callable[[BaseEpisode, ForkPoint], BaseEpisode]:
    """What gives an episode with the change inserted at a point."""
    if change is None:
        return lambda episode, _: episode
    if parent.started.spec is None:
        raise InputError(f"`{parent.name}` plays imported episodes, and --change needs a spec.")
    from ...compiler.spec import Spec  # the parser is slow to import, and only this needs it

    spec = Spec(log.load(parent.started.spec, SpecText))
    return lambda episode, point: spec.changed(episode, point.change_at or "", change)


def _fork_point(
    points: dict[str, ForkPoint], at: str, episode: BaseEpisode, *, needs_change: bool
) -> ForkPoint:
    usable = [name for name, point in points.items() if point.change_at or not needs_change]
    if at in usable:
        return points[at]
    if not usable:
        raise InputError(f"{episode.id} has no place where --change can go: its rules never change.")
    problem = f"cannot take a --change at `{at}`." if at in points else f"has no place `{at}`."
    if at not in points and (guess := closest(at, usable)):
        problem += f" Did you mean `{guess}`?"
    if len(usable) > _PLACES_LISTED:
        usable = [*usable[:60], "...", *usable[-10:]]
    raise InputError(f"{episode.id} {problem} --at takes: {', '.join(usable)}.")


def _before(
    point: ForkPoint, config: RunConfig, episode: BaseEpisode, plan: Event[Planned], tasks: TaskEvents
) -> Iterator[Event[Data]]:
    """The events before a point. Raises `InputError` if the parent has not played all that lies before it."""
    protocol = protocol_named(config.protocol)

    def is_before(place: str) -> bool:
        return protocol.position(episode, place) < point.position

    for task in plan.data.tasks:
        recorded = tasks.get(task, [])
        is_finished = any(isinstance(event.data, events.Judged) for event in recorded)
        turns = (event for event in recorded if not isinstance(event.data, events.Called))
        later_turns = [event.id for event in turns if not is_before(event.place)]
        if not is_finished and not later_turns:
            first_turn = protocol.environment(episode, task, config.settings).start().place
            if is_before(first_turn):
                raise InputError(
                    f"`{plan.run}` has not got that far in {episode.id}: {task} is unfinished. Resume it "
                    "first, fork earlier, or choose other episodes with --episode."
                )
        # An agent that owns its loop makes all its calls at one place, so for those the order in time counts.
        first_later_turn = min(later_turns, default=math.inf)
        for event in recorded:
            if is_before(event.place) and event.id < first_later_turn:
                yield event


@documented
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
    """
    options = Options.of_call(locals(), "log")
    with Writer(log) as writer:
        parent = parent_run(writer, run)
        old = RunConfig.read(writer, parent)
        settings = old.settings.changed(NO_CAPS | options.only_variant(type(old.settings), old.protocol))
        name = name or f"{parent.name}-{profile_name(str(judge))}"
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
    return episode, kept


_INHERITABLE = (
    events.Briefed,
    events.Recalled,
    events.Observed,
    events.Acted,
    events.Answered,
    events.Judged,
    events.Called,
    events.Searched,
    events.Saved,
)

TaskEvents = dict[str, list[Event[Data]]]

Inheritance = tuple[BaseEpisode, list[Event[Data]]]
"""The new run's version of an episode, and the parent's events that it keeps."""


def parent_run(log: Log, name: str | None) -> Run:
    runs = log.runs(name)
    if len(runs) != 1:
        raise InputError(
            f"Say which run, with --run: {', '.join(run.name for run in runs) or 'there is none'}."
        )
    return runs[0]


def derive(
    writer: Writer,
    config: RunConfig,
    lineage: Lineage,
    plans: Sequence[Event[Planned]],
    inherit: Callable[[BaseEpisode, Event[Planned], TaskEvents], Inheritance],
    executor: Executor,
    monitor: Monitor,
) -> RunScore:
    """Write the new run in one transaction, and play it."""
    run_setup.claim(writer, [config.run])
    parent = writer.run(lineage.parent)
    if parent.is_settled:
        plans = list(filter(writer.is_played, plans)) or plans
    config = dataclasses.replace(config, same_agent=played_alike(writer, parent, config.fingerprint()))
    context = executor.context(config)
    source, spec = parent.started.source, parent.started.spec
    notes = run_setup.override_notes(writer.load(spec, SpecText) if spec else None)
    notes += config.notes()
    lasting = [*parent.started.lasting_notes, *[_UNCERTIFIED] * (lineage.change is not None)]

    def batches() -> Iterator[Batch]:
        for plan in plans:
            tasks, restarts = _inheritable(writer, plan)
            original = decode_episode(config.protocol, writer.text(plan.data.content))
            episode, kept = inherit(original, plan, tasks)
            context.protocol.tasks(episode, config.settings)  # refuses what cannot be played
            notes.extend(context.protocol.notes(episode, config.settings))

            batch, planned = Batch(), plan.data
            if lineage.change is not None:
                content = batch.add_text(encode_episode(episode))
                planned = replace(planned, content=content, original=planned.original or planned.content)
            batch.events.append(run_setup.event(config.run, planned, plan.episode, plan.repeat))
            for event in (*kept, *restarts):
                batch.inherited.append((config.run, plan.episode, plan.repeat, event.id))
            yield batch

        batch = Batch()
        batch.events.append(run_setup.started(config, batch, source, spec, notes, lasting, lineage=lineage))
        yield batch

    writer.commit(batches())
    for line in run_setup.announcements(config):
        monitor.announce(line)
    scheduler.play(writer, [context], executor, monitor)
    return score(writer, config.run)[0]


def _inheritable(log: Log, plan: Event[Planned]) -> tuple[TaskEvents, list[Event[Data]]]:
    """What can be inherited of each task, and the restarts, which always are.

    A call that a restart superseded is among it, since later turns may have used its reply.
    """
    tasks = log.tasks(plan, *_INHERITABLE)
    restarts = list[Event[Data]](
        log.events(plan.run, events.Restarted, episode=plan.episode, repeat=plan.repeat)
    )
    if restarts:
        valid = {event.id for recorded in tasks.values() for event in recorded}
        for call in log.events(plan.run, events.Called, episode=plan.episode, repeat=plan.repeat):
            if call.id not in valid:
                tasks.setdefault(call.task, []).append(call)
    return tasks, restarts
