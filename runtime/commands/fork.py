"""`fork`: a new run that inherits a parent's events up to a place, and goes on from there."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...compiler import BaseEpisode, InputError
from ...compiler.errors import closest
from ...compiler.language.spec_text import SpecText
from ...eventlog import RunScore, events
from ...eventlog.events import Data, Event, Lineage, Planned
from ...eventlog.store.reader import EpisodeNames, Log, Run
from ...eventlog.store.writer import Writer
from ..config import plugins, registry
from ..config.options import Options
from ..config.settings import NO_CAPS, Settings
from ..core.protocol import ForkPoint, protocol_named
from ..engine.run_config import RunConfig
from ..engine.scheduler import Monitor
from . import run_setup
from .derive import Inheritance, TaskEvents, derive, parent_run
from .run_setup import AgentName, MethodName, PathName

_PLACES_LISTED = 80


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
    extra_model: PathName | Sequence[PathName] = (),
    method: MethodName | None = None,
    agent_args: Mapping[str, Any] | None = None,
    method_args: Mapping[str, Any] | None = None,
    prompts: PathName | None = None,
    seed: int | None = None,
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
        agent: Another agent, named as for `run`.
        model: Another model's profile.
        agent_command: A program as the agent.
        agent_timeout: After how many seconds without a call an agent that owns its loop is stopped.
        extra_model: Other profiles for the recording endpoint's further models.
        method: Another learning method.
        agent_args: Keywords for the agent's class, in place of the parent's. Another agent starts with none.
        method_args: The same for the method's.
        prompts: A folder of templates that override the parent's.
        seed: Another seed for `turn.rng`.
        judge: A profile that says anew how the same judge is reached.
        responder: The same for the responder.
        concurrency: How many tasks are in play at once.
        max_cost: Pause the fork once its own calls have cost so many US dollars.
        cluster: A Dask scheduler's address, or `local:N` for N processes.
        monitor: Shows progress. It serves the command line, and may change.
        **fixed: Any other option of `run` is refused, since the inherited part depends on it.
    """
    for option in Options.gather(fixed).model_fields_set:
        raise InputError(f"`{option}` cannot change in a fork, since the inherited part depends on it.")
    who = {"agent": agent, "model": model, "method": method, "prompts": prompts, "seed": seed}
    who |= {"agent_command": agent_command, "agent_timeout": agent_timeout}
    who |= {"agent_args": agent_args, "method_args": method_args}
    services = {"extra_model": extra_model, "judge": judge, "responder": responder}
    limits = {"concurrency": concurrency, "max_cost": max_cost, "cluster": cluster}
    options = Options.gather({**who, **services, **limits})
    monitor = monitor or Monitor()
    with Writer(log) as writer, run_setup.executor_at(options.cluster, monitor) as executor:
        parent = parent_run(writer, run)
        old = RunConfig.read(writer, parent)
        templates = run_setup.overridden(old.templates, options.prompts)
        config = RunConfig(name, old.protocol, _settings(old, options), templates)
        with_change = _changer(writer, parent, change)

        def inherit(original: BaseEpisode, plan: Event[Planned], tasks: TaskEvents) -> Inheritance:
            points = protocol_named(old.protocol).fork_points(original, old.settings)
            point = _fork_point(points, at, original, needs_change=change is not None)
            return Inheritance(
                with_change(original, point), list(_before(point, config, original, plan, tasks))
            )

        plans = writer.episodes(parent.name, episode)
        return derive(writer, config, Lineage(parent.name, at, change), plans, inherit, executor, monitor)


def _settings(old: RunConfig, options: Options) -> Settings:
    choices = options.agent_choices(old.protocol)
    if len(choices) > 1:
        raise InputError("A fork has one agent and one model. Fork once for each.")
    changes: dict[str, Any] = NO_CAPS | options.settings(type(old.settings), old.protocol)
    for role in ("judge", "responder"):
        if role in changes:
            logged = [getattr(old.settings, role)]
            run_setup.profile_differences(logged, changes[role], role, getattr(options, role))

    def is_plugin(agent: str | None) -> bool:
        return agent is not None and not registry.find("agent", old.protocol, agent).is_built_in

    # A plug-in and its model can each be swapped alone. A built-in agent replaces both.
    for _, agent, model in choices:
        if agent is not None or not is_plugin(old.settings.agent):
            changes["agent"] = agent
        if model is not None or not is_plugin(agent):
            changes["model"] = model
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
    if at in points:
        problem = f"cannot take a --change at `{at}`."
    elif guess := closest(at, usable):
        problem = f"has no place `{at}`. Did you mean `{guess}`?"
    else:
        problem = f"has no place `{at}`."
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
        turns = (event.place for event in recorded if _is_turn(event))
        if not is_finished and all(map(is_before, turns)):
            first_turn = protocol.environment(episode, task, config.settings).start().place
            if is_before(first_turn):
                raise InputError(
                    f"`{plan.run}` has not got that far in {episode.id}: {task} is unfinished. Resume it "
                    "first, fork earlier, or choose other episodes with --episode."
                )
        # An agent that owns its loop makes all its calls at one place, so for those the order in time counts.
        later_turns = (each.id for each in recorded if _is_turn(each) and not is_before(each.place))
        first_later_turn = min(later_turns, default=math.inf)
        for event in recorded:
            if is_before(event.place) and event.id < first_later_turn:
                yield event


def _is_turn(event: Event[Data]) -> bool:
    return not isinstance(event.data, events.Called)
