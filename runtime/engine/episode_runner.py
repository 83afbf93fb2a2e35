"""One repeat of one episode, being played: its tasks, and what becomes of their errors."""

from __future__ import annotations

import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any, TypeVar

import anyio
import msgspec

from ...compiler.registry import decode_episode
from ...eventlog.encoding import encode, safe
from ...eventlog.events import Errored
from ...prompts import PromptError, Prompts
from ..config.plugin_errors import first_cause, is_cancellation
from ..core.calls import Caller
from ..core.protocol import Carryover
from ..core.saved_folders import SavedFolders
from ..core.view import TaskResult
from ..errors import Diverged, Paused, PluginError, ServiceError
from .external.forwarding import Forwarder
from .gateway import Gateway
from .recorder import Recorder
from .run_context import RunContext
from .task_runner import TaskRunner

T = TypeVar("T")


class EpisodeRunner:
    """The engine's `Playthrough`. The protocol decides the order of tasks, and calls `play` here for each."""

    def __init__(self, context: RunContext, recorder: Recorder) -> None:
        self.settings: Any = context.settings
        self.episode: Any = decode_episode(context.config.protocol, recorder.recording.content)
        self.tasks = recorder.plan.data.tasks
        self.differences: list[str] = []
        """Where verification found play to differ from the log."""
        self._context = context
        self._recorder = recorder
        self._crashed: set[str] = set()
        self._working_alone = anyio.Lock(fast_acquire=True)

    @property
    def prompts(self) -> Prompts:
        return self._context.prompts

    @property
    def resource(self) -> Any:
        return self._context.services.resource

    @property
    def is_verifying(self) -> bool:
        return self._recorder.is_verifying

    @property
    def folders(self) -> SavedFolders:
        return self._recorder.folders

    @property
    def agent_owns_loop(self) -> bool:
        return self._context.agents.owns_loop

    @cached_property
    def _forwarder(self) -> Forwarder:
        """One for the episode, so that a method can build its client once."""
        return self._new_forwarder()

    def _new_forwarder(self) -> Forwarder:
        return Forwarder(self._context.settings.profiles(), "method")

    def is_finished(self, task: str) -> bool:
        return self._recorder.is_finished(task)

    def has_crashed(self, task: str) -> bool:
        return task in self._crashed

    async def play_all(self) -> None:
        if not self._context.config.rejudging:
            with closing(self._forwarder):
                await self._context.protocol.play(self)
            return
        async with anyio.create_task_group() as group:  # all actions are known, so order does not matter
            for task in self.tasks:
                group.start_soon(self.play, task)

    async def play(
        self, task: str, memory: Sequence[str] = (), carryover: Carryover | None = None
    ) -> TaskResult | None:
        if self.is_finished(task):
            return self._recorder.result(task)
        environment = partial(self._context.protocol.environment, self.episode, task, self.settings)
        async with self._context.slots:
            runner = TaskRunner(self._context, self._recorder, task, environment, self.consult, carryover)
            try:
                return await runner.play(tuple(memory))
            except BaseException as raised:
                self._handle(raised, task, runner.place)
                if isinstance(first_cause(raised), PluginError):
                    self._crashed.add(task)
                return None

    async def attempt(
        self, task: str, place: str, work: Callable[[Caller], Awaitable[T]], *, alone: bool = False
    ) -> T | None:
        if alone or self._forwarder.is_in_use:  # a call over HTTP does not say which work made it
            async with self._working_alone:
                return await self._attempt(task, place, work, self._forwarder)
        with closing(self._new_forwarder()) as forwarder:
            return await self._attempt(task, place, work, forwarder)

    async def _attempt(
        self, task: str, place: str, work: Callable[[Caller], Awaitable[T]], forwarder: Forwarder
    ) -> T | None:
        gateway = self.gateway(task, place, forwarder)
        try:
            async with gateway.supervised():
                return await work(gateway)
        except BaseException as raised:
            self._handle(raised, task, place)
            return None

    def gateway(self, task: str, place: str, forwarder: Forwarder | None = None) -> Gateway:
        models, state = self._context.services.models, self._context.state
        return Gateway(self._recorder, models, state, task, place, forwarder=forwarder)

    async def consult(self, query: object, caller: Caller) -> Any:
        """The answer to an environment's query, in the form in which the log will give it back."""
        answer = await self._context.services.consult(query, caller, self)
        return msgspec.json.decode(encode(answer))

    def _handle(self, raised: BaseException, task: str, place: str) -> None:
        """Pause the run, note a difference or error the task. Only a true cancellation goes further."""
        if is_cancellation(raised):
            raise raised
        error = first_cause(raised)
        if isinstance(error, Paused):
            self._context.state.stop(str(error))
        elif not self.is_verifying:
            self._recorder.append(task, place, _errored(error))
        elif isinstance(error, Diverged):
            self.differences.append(str(error) if task in str(error) else f"{task}, {error}")


def _errored(error: BaseException) -> Errored:
    if isinstance(error, ServiceError):
        return Errored("service", safe(str(error)))
    if isinstance(error, PluginError | PromptError | Diverged):
        return Errored("plugin", safe(str(error)))
    details = "".join(traceback.format_exception(error)).rstrip()
    return Errored(
        "internal", safe(f"a bug in driftlab or in the protocol's package. Please report it:\n{details}")
    )
