"""Playing one task of a run: a rollout, with actions from the agent and every event on record.

An unfinished task always plays from its start. At each turn the action comes from one of three sources:

- Nothing is recorded: the agent is asked, and may call its model.
- This run recorded it before it stopped: the agent is asked again, with the recorded replies, so that it
  regains whatever it remembers. It must act as it did then.
- An ancestor recorded it, before a fork: the action is taken as it is.

An agent that owns its loop cannot be held to its earlier turns, since its requests may hold a clock or a
path. So its unfinished task is restarted, and the log answers its calls for as long as they are the same.
"""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from ...eventlog.events import Acted, Answered, Data, Judged
from ...eventlog.messages import Message
from ...eventlog.records import Action
from ..core.agent import Agent, ModelAgent, Turn, defines, takes_data
from ..core.calls import Caller
from ..core.environment import Environment
from ..core.protocol import Carryover
from ..core.saved_folders import FolderContents, temporary_folder
from ..core.task import Task
from ..core.view import TaskResult
from ..errors import CaughtUp, Diverged, Paused, PluginError, ServiceError
from .external.forwarding import Forwarder
from .external.program import Program
from .external.solver import SolverLoop
from .gateway import Gateway
from .recorder import Recorder
from .rollout import Rollout
from .run_context import RunContext

_CLOSE_SECONDS = 30
_AGENT = ""
"""The owner of a program's memory folder."""

Consult = Callable[[object, Caller], Awaitable[Any]]


class TaskRunner:
    """`place` is how far it has come, for the error that may end it."""

    def __init__(
        self,
        context: RunContext,
        recorder: Recorder,
        task: str,
        build_environment: Callable[[], Environment[Any]],
        consult: Consult,
        carryover: Carryover | None = None,
    ) -> None:
        self.place = ""
        self._context = context
        self._recorder = recorder
        self._task = task
        self._build_environment = build_environment
        self._consult = consult
        self._carryover = carryover
        self._left_in_folder: FolderContents | None = None
        # An agent that owns its loop makes real tool calls, whatever format its model's profile asks for.
        native = True if context.agents.owns_loop else None
        self._prompt = context.config.prompt_builder(context.prompts, native=native)
        self._forwarder = Forwarder(context.settings.profiles(), "agent")
        self._agent: Any = None
        self._judged: Judged | None = None

    @cached_property
    def _environment(self) -> Environment[Any]:
        return self._build_environment()

    @cached_property
    def _request(self) -> object | None:
        """It follows from the episode, so it is not logged."""
        return self._environment.request() if takes_data(type(self._agent)) else None

    async def play(self, memory: tuple[str, ...]) -> TaskResult:
        self._stop_if_asked()
        agents = self._context.agents
        if agents.owns_loop:
            self._recorder.restart(self._task)
        rollout = Rollout(self._environment, memory, listener=self._record, copies=agents.is_plugin)
        if not self._context.config.rejudging:  # a rejudged run has no method, and inherits this
            self._recorder.record_memory(self._task, rollout.place, memory)

        try:
            while not rollout.done:
                self._stop_if_asked()
                if agents.owns_loop and not self._recorder.find(self._task, self.place, Acted):
                    await self._solve(rollout)
                else:
                    await self._step(rollout, *await self._next_action(rollout))
        finally:
            self._forwarder.close()
            await self._close_agent()
        assert self._judged is not None
        if self._left_in_folder is not None:  # in one commit with the judgement
            self._recorder.folders.save(_AGENT, self._task, self.place, self._left_in_folder)
        self._recorder.record(self._task, self.place, self._judged)
        await self._recorder.sink.commit()
        return rollout.result()

    async def _step(self, rollout: Rollout, action: Action, message: Message | None = None) -> None:
        answer = await self._answer(rollout.query(action))
        rollout.step(action, answer, message=message)
        plan = self._recorder.plan
        self._context.state.advance(plan.episode, plan.repeat, self._task, rollout.progress)

    async def _built_agent(self) -> Any:
        if self._agent is None:
            self._agent = await self._context.agents.call(self._context.agents.build, self._environment)
        return self._agent

    async def _close_agent(self) -> None:
        """Only one that owns its loop: an agent that acts may have a `close` that means something else."""
        if self._context.agents.owns_loop and defines(self._agent, "close"):
            with anyio.move_on_after(_CLOSE_SECONDS):
                await self._context.agents.call(self._agent.close)

    def _stop_if_asked(self) -> None:
        if self._context.state.reason:
            raise Paused(self._context.state.reason)

    def _record(self, place: str, data: Data) -> None:
        self.place = place
        if isinstance(data, Judged):
            self._judged = data  # it finishes the task, so it waits until the agent has made its last call
        else:
            self._recorder.record(self._task, place, data)

    def _gateway(self, *, recorded_only: bool = False) -> Gateway:
        models, state = self._context.services.models, self._context.state
        return Gateway(
            self._recorder,
            models,
            state,
            self._task,
            self.place,
            recorded_only=recorded_only,
            forwarder=self._forwarder,
        )

    async def _next_action(self, rollout: Rollout) -> tuple[Action, Message | None]:
        """The action, and the model's message that it was read from."""
        config = self._context.config
        recorded = self._recorder.find(self._task, self.place, Acted)
        if recorded is None and config.rejudging:
            raise ServiceError(
                "the parent run never got this far, and a rejudge calls no agent. "
                "Resume the parent, then rejudge it under another --name."
            )
        if recorded is None or recorded.run == config.run:
            acted = await self._ask_agent(rollout, recorded_only=recorded is not None)
            self._record(self.place, acted)
            return acted.action, self._message(acted)

        message = self._message(recorded.data)
        if recorded.run not in config.same_agent:
            # Another model's reasoning and signatures must not be sent as this one's.
            return recorded.data.action, message and msgspec.structs.replace(message, rewritten=True)
        has_state = config.settings.agent is not None and not self._context.agents.owns_loop
        if has_state and not rollout.is_side_question:
            # The same agent goes through its inherited turns again, for whatever it remembers of them.
            with suppress(Diverged, CaughtUp):
                await self._ask_agent(rollout, recorded_only=True)
        return recorded.data.action, message

    def _message(self, acted: Acted) -> Message | None:
        return None if acted.reply is None else self._recorder.message(acted.reply)

    async def _ask_agent(self, rollout: Rollout, *, recorded_only: bool) -> Acted:
        plan, gateway = self._recorder.plan, self._gateway(recorded_only=recorded_only)
        seed = f"{self._context.settings.seed}/{plan.episode}/{plan.repeat}/{self.place}"
        agent = await self._built_agent()
        turn = Turn(rollout.observe(), self._prompt, gateway, seed, self._request)
        if type(agent) is ModelAgent:  # it makes one call and awaits it, so it needs no supervision
            return gateway.acted(await agent.act(turn))

        async with gateway.supervised():
            if rollout.is_side_question:
                agent = await self._context.agents.call(_disposable_copy, agent)
            action = await self._context.agents.call(agent.act, turn)
        if not isinstance(action, Action):
            raise PluginError(f"{type(agent).__name__}.act must return an Action, not {action!r:.80}")
        return gateway.acted(action)

    async def _solve(self, rollout: Rollout) -> None:
        """Hand the rest of the task to an agent that owns its loop."""
        if self._recorder.is_verifying:
            raise CaughtUp
        agent, gateway, first_place = await self._built_agent(), self._gateway(), self.place

        async def solve(folder: Path | None, task: Task) -> None:
            if isinstance(agent, Program):
                await agent.solve(task, partial(self._recorder.append, self._task, first_place), folder)
            else:
                await self._context.agents.call(agent.solve, task)

        async def take(action: Action) -> None:
            acted = gateway.acted(action)
            self._record(self.place, acted)
            await self._step(rollout, acted.action)

        timeout = self._context.settings.agent_timeout
        feedback = self._carryover.feedback if self._carryover else None
        loop = SolverLoop(rollout, self._prompt, gateway, self._context.state, take, timeout, feedback)
        async with self._memory_folder() as folder:
            await loop.play(partial(solve, folder))

    @asynccontextmanager
    async def _memory_folder(self) -> AsyncIterator[Path | None]:
        """Each task of a program gets a copy, so neither a test nor a crash can change what is saved."""
        if self._carryover is None or not isinstance(self._agent, Program):
            yield None
            return
        with temporary_folder() as name:
            folders, folder = self._recorder.folders, Path(name)
            await folders.restore(folders.index.before(_AGENT, self._task), folder)
            yield folder
            if self._carryover.keeps_folder:
                self._left_in_folder = await folders.read(folder)

    async def _answer(self, query: object | None) -> Any:
        if query is None:
            return None
        if recorded := self._recorder.find(self._task, self.place, Answered):
            return recorded.data.answer
        answer = await self._consult(query, self._gateway())
        self._record(self.place, Answered(answer))
        return answer


def _disposable_copy(agent: Agent) -> Agent:
    """A copy to put a side question to: when it is asked would tell the agent that a change is due."""
    try:
        return copy.deepcopy(agent)
    except Exception:  # it holds something like a lock or a socket
        return copy.copy(agent)
