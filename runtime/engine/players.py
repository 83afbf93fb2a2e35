"""One adapter for each kind of agent: one that acts turn by turn, one that solves, and a program."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from ...compiler.errors import InputError
from ...eventlog.events import Acted
from ...eventlog.records import Action
from ..config import plugins
from ..core.agent import Agent, Baseline, ModelAgent, Task, Turn, defines, owns_loop, takes_data
from ..core.environment import Environment
from ..core.plugin_thread import call_here, call_plugin
from ..core.saved_folders import temporary_folder
from ..errors import CaughtUp, Diverged, PluginError, ServiceError
from .program import Program
from .run_config import RunConfig
from .runner import Player, TaskRunner
from .solver import SolverLoop

_CLOSE_SECONDS = 30
_PROGRAM = ""
"""The owner of a program's memory folder."""


def player_for(config: RunConfig) -> Player:
    """Raises `InputError` if the run's agent cannot be found or loaded."""
    settings, arguments = config.settings, config.settings.agent_args
    if config.rejudging:
        return _Nobody()
    if settings.agent is None:
        if arguments:
            raise InputError("--agent-arg is for an --agent. A program takes its arguments in its command.")
        if settings.command:
            keys = (profile.key_variable() for profile in config.profiles().values())
            return ProgramPlayer(Program(settings.command, filter(None, keys)))
        return TurnPlayer(lambda _: ModelAgent())
    component = plugins.find("agent", config.protocol, settings.agent)
    agent = component.load()
    if not defines(agent, "act") and not defines(agent, "solve"):
        raise InputError(
            f"{plugins.describe(settings.agent)} must be a class with the method `act` or `solve`."
        )
    component.check_arguments(arguments)
    if component.is_built_in and issubclass(agent, Baseline):
        return TurnPlayer(partial(agent, **arguments))

    def build(_: object = None) -> Agent:
        return agent(**copy.deepcopy(arguments))  # no two tasks may share a list

    return SolvePlayer(build) if owns_loop(agent) else TurnPlayer(build, is_plugin=not component.is_built_in)


class TurnPlayer(Player):
    """An agent with `act`. It goes through its recorded turns again, to regain whatever it remembers of them.

    It must then act as it did, unless the turn is inherited or was played under another release.
    """

    def __init__(self, build: Callable[[Environment[Any]], Agent], *, is_plugin: bool = False) -> None:
        self._build = build
        self._is_plugin = is_plugin
        self._call = call_plugin if is_plugin else call_here

    async def play(self, task: TaskRunner) -> None:
        task.begin(copies=self._is_plugin)
        config, this_release_from = task.context.config, task.recorder.recording.this_release_from
        agent = await self._call(self._build, task.environment)
        request = task.environment.request() if takes_data(type(agent)) else None
        while not task.rollout.done:
            task.stop_if_asked()
            recorded = task.recorded_turn()
            if recorded is None or (recorded.run == config.run and recorded.id >= this_release_from):
                await task.take(await self._ask(agent, task, request, recorded_only=recorded is not None))
                continue
            if recorded.run in (config.run, *config.same_agent) and not task.rollout.is_side_question:
                with suppress(Diverged, CaughtUp):
                    await self._ask(agent, task, request, recorded_only=True)
            await task.take(recorded.data)

    async def _ask(self, agent: Agent, task: TaskRunner, request: object, *, recorded_only: bool) -> Acted:
        plan, gateway = task.recorder.plan, task.gateway(recorded_only=recorded_only)
        seed = f"{task.context.settings.seed}/{plan.episode}/{plan.repeat}/{task.place}"
        turn = Turn(task.rollout.observe(), task.prompt, gateway, seed, request)
        if type(agent) is ModelAgent:  # it makes one call and awaits it, so it needs no supervision
            return gateway.acted(await agent.act(turn))
        async with gateway.supervised():
            if task.rollout.is_side_question:
                agent = await self._call(_disposable_copy, agent)
            action = await self._call(agent.act, turn)
        if not isinstance(action, Action):
            raise PluginError(f"{type(agent).__name__}.act must return an Action, not {action!r:.80}")
        return gateway.acted(action)


def _disposable_copy(agent: Agent) -> Agent:
    """A copy to put a side question to: when it is asked would tell the agent that a change is due."""
    try:
        return copy.deepcopy(agent)
    except Exception:  # it holds something like a lock or a socket
        return copy.copy(agent)


class _OwnLoop(Player):
    """It cannot be held to its earlier turns, so its unfinished task starts over. Its calls still serve."""

    owns_loop = True

    async def play(self, task: TaskRunner) -> None:
        task.recorder.start_over(task.name)
        task.begin(copies=True, native=True)
        await _take_recorded_turns(task)
        if task.recorder.is_verifying:
            raise CaughtUp
        if not task.rollout.done:
            await self._solve(task)

    @abstractmethod
    async def _solve(self, task: TaskRunner) -> None: ...


class SolvePlayer(_OwnLoop):
    """An agent with `solve`."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    async def _solve(self, task: TaskRunner) -> None:
        agent = await call_plugin(self._build)
        try:
            await SolverLoop(task).play(partial(call_plugin, agent.solve))
        finally:
            if defines(agent, "close"):
                with anyio.move_on_after(_CLOSE_SECONDS):
                    await call_plugin(agent.close)


class ProgramPlayer(_OwnLoop):
    """Each task gets a copy of its memory, so neither a test nor a crash can change what is saved."""

    def __init__(self, program: Program) -> None:
        self._program = program

    async def _solve(self, task: TaskRunner) -> None:
        folders, printed = task.recorder.folders, partial(task.recorder.append, task.name, task.place)
        with temporary_folder() as name:
            memory = Path(name) if "method" in task.context.settings.uses else None

            async def solve(given: Task) -> None:
                task.access.task = given
                await self._program.solve(given, task.access.mcp_url, printed, memory)

            if memory:
                await folders.restore(folders.index.before(_PROGRAM, task.name), memory)
            await SolverLoop(task).play(solve)
            if memory and task.debrief:  # in one commit with the judgement
                folders.save(_PROGRAM, task.name, task.place, await folders.read(memory))


class _Nobody(Player):
    """For a rejudged run, which inherits every action."""

    async def play(self, task: TaskRunner) -> None:
        task.begin()
        await _take_recorded_turns(task)
        if not task.rollout.done:
            raise ServiceError(
                "the parent run never got this far, and a rejudge calls no agent. "
                "Resume the parent, then rejudge it under another --name."
            )


async def _take_recorded_turns(task: TaskRunner) -> None:
    while not task.rollout.done and (recorded := task.recorded_turn()):
        task.stop_if_asked()
        await task.take(recorded.data)
