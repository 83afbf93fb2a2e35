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
from ...eventlog.events import Acted, Printed
from ...eventlog.records import Action
from ..config import plugins
from ..core.agent import Agent, Baseline, ModelAgent, Task, Turn, defines, owns_loop, takes_data
from ..core.environment import Environment
from ..core.plugin_thread import call_here, call_plugin
from ..core.saved_folders import temporary_folder
from ..errors import CaughtUp, CrashWithoutMemory, Diverged, PluginError, ServiceError
from ..programs.program import Program
from ..programs.sandbox import MEMORY
from .run_config import RunConfig
from .runner import Player, TaskRunner
from .solver import SolverLoop

_CLOSE_SECONDS = 30
_POLL_SECONDS = 0.05
_TASKS_TO_REACH_TOOLS = 8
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
            from .loopback import serving  # other runs need no server

            keys = (profile.key_variable() for profile in config.profiles().values())
            return ProgramPlayer(Program(settings, filter(None, keys), serving))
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
        seed = f"{task.context.settings.agent_seed}/{plan.episode}/{plan.repeat}/{task.place}"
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
        loop = SolverLoop(task)
        try:
            await self._solve(task, loop)
        except PluginError:
            # After the last action a crash takes nothing away, unless the agent had a lesson to keep.
            if not task.rollout.done or task.debrief:
                raise
        await loop.lose_the_rest()

    @abstractmethod
    async def _solve(self, task: TaskRunner, loop: SolverLoop) -> None: ...


class SolvePlayer(_OwnLoop):
    """An agent with `solve`."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    async def _solve(self, task: TaskRunner, loop: SolverLoop) -> None:
        agent: Any = None

        async def solve(given: Task) -> None:
            nonlocal agent
            agent = await call_plugin(self._build)
            await call_plugin(agent.solve, given)

        try:
            await loop.play(solve)
        finally:
            if defines(agent, "close"):
                with anyio.move_on_after(_CLOSE_SECONDS):
                    await call_plugin(agent.close)


class ProgramPlayer(_OwnLoop):
    """Each task gets a copy of its memory, so neither a test nor a crash can change what is saved.

    A program that calls no tool has given up only if it does call them in some task. Otherwise it is
    probably not connected, and a score of 0 would say nothing about it.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._has_reached_tools = False
        self._running = self._failed_to_reach = 0

    def check(self) -> None:
        self._program.check()

    async def _solve(self, task: TaskRunner, loop: SolverLoop) -> None:
        settings, folders = task.context.settings, task.recorder.folders
        if "method" not in settings.uses or settings.stateless:
            try:
                await self._run(task, loop, None)
            except PluginError as crash:
                raise CrashWithoutMemory(str(crash)) from None
            return
        with temporary_folder() as name:
            snapshot = folders.index.before(_PROGRAM, task.name)
            await folders.restore(snapshot, Path(name))
            try:
                has_ended_well = await self._run(task, loop, Path(name))
            except PluginError as crash:
                if self._program.names_memory or not folders.is_empty(snapshot) or any(Path(name).glob("*")):
                    raise
                raise CrashWithoutMemory(str(crash)) from None
            if has_ended_well and task.debrief:
                await self._save(task, loop, Path(name))

    async def _save(self, task: TaskRunner, loop: SolverLoop, memory: Path) -> None:
        folders, tasks = task.recorder.folders, task.recorder.plan.data.tasks
        contents = await folders.read(
            memory, None if task.context.settings.sandbox == "none" else Path(MEMORY)
        )
        if contents.parts and any(map(task.recorder.is_finished, tasks[tasks.index(task.name) + 1 :])):
            raise PluginError(
                "later tasks were played without what the program has now saved. Fork the run here"
            )
        await loop.lose_the_rest()
        folders.save(_PROGRAM, task.name, task.place, contents)  # in one commit with the judgement

    async def _run(self, task: TaskRunner, loop: SolverLoop, memory: Path | None) -> bool:
        """Whether the program came to its end by itself."""
        printed: Printed | None = None

        async def solve(given: Task) -> None:
            nonlocal printed
            task.access.task = given
            log = partial(task.recorder.append, task.name, task.place)
            printed = await self._program.solve(given, log, lambda: task.recorder.appended[task.name], memory)

        self._running += 1
        try:
            await loop.play(solve)
        except PluginError as crash:
            self._stop_if_never_connected(task, loop, str(crash))
            raise
        finally:
            self._running -= 1
            self._has_reached_tools |= loop.has_called_a_tool
        while printed and self._running and not self._is_connected(task, loop):
            await anyio.sleep(_POLL_SECONDS)
        if printed and not self._is_connected(task, loop):
            why = self._program.failure(
                "the program called none of its tools, here or in any other task", printed
            )
            self._stop_if_never_connected(task, loop, why)
            raise PluginError(why)
        return printed is not None

    def _is_connected(self, task: TaskRunner, loop: SolverLoop) -> bool:
        return self._has_reached_tools or loop.has_called_a_tool or task.context.state.judged > 0

    def _stop_if_never_connected(self, task: TaskRunner, loop: SolverLoop, why: str) -> None:
        self._failed_to_reach += 1
        is_hopeless = self._failed_to_reach >= _TASKS_TO_REACH_TOOLS and not self._is_connected(task, loop)
        if is_hopeless and not task.context.settings.score_crashes:
            why = task.recorder.redactor.reply(why)
            task.context.state.stop(
                f"no tool was called in {self._failed_to_reach} tasks. In the last, {why}"
            )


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
