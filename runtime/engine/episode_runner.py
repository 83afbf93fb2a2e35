"""One episode and repeat of a run, being played."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import anyio

from ...compiler.registry import decode_episode
from ...eventlog.encoding import safe
from ...eventlog.events import Errored
from ...prompts import PromptError, Prompts
from ..config import plugins
from ..errors import Diverged, Paused, PluginError, ServiceError
from .gateway import Gateway
from .recorder import Recorder
from .recording import Recording
from .run_context import RunContext
from .task_runner import TaskResult, TaskRunner, recorded_outcome

T = TypeVar("T")


class EpisodeRunner:
    """A protocol's `play` decides the order of tasks, and calls `play` here for each.

    Nothing raises out of `play` or `attempt`, so tasks side by side never cancel each other's paid calls.
    """

    def __init__(self, stage: RunContext, recording: Recording, journal: Recorder) -> None:
        self.stage = stage
        self.journal = journal
        self.settings = stage.settings
        self.resource = stage.resource
        self.episode = decode_episode(stage.script.protocol, recording.content)
        self.repeat = recording.plan.repeat
        self.tasks = recording.plan.data.tasks
        self.differences: list[str] = []
        """Where a rehearsal left its recording."""

    @property
    def prompts(self) -> Prompts:
        return self.stage.prompts

    async def play_all(self) -> None:
        if not self.stage.script.rejudging:
            await self.stage.protocol.play(self)
            return
        async with anyio.create_task_group() as group:
            for task in self.tasks:
                group.start_soon(self.play, task)

    def gateway(self, task: str, place: str, *, recorded_only: bool = False) -> Gateway:
        return Gateway(
            self.journal, self.stage.models, self.stage.control, task, place, recorded_only=recorded_only
        )

    async def play(self, task: str, memory: Sequence[str] = ()) -> TaskResult | None:
        """Play a task, or read it if it is finished. None if it errored, or the run is stopping."""
        if self.journal.is_finished(task):
            return recorded_outcome(self.journal, task)
        async with self.stage.slots:
            playing = TaskRunner(self, task, tuple(memory))
            return await self._guarded(task, lambda: playing.place, playing.play)

    async def attempt(self, task: str, place: str, work: Callable[[Gateway], Awaitable[T]]) -> T | None:
        """Do work that belongs to a task but is no turn of it, such as a method's. None if that failed."""
        gateway = self.gateway(task, place)

        async def checked() -> T:
            async with gateway.lent():
                return await work(gateway)

        return await self._guarded(task, lambda: place, checked)

    async def _guarded(
        self, task: str, place: Callable[[], str], work: Callable[[], Awaitable[T]]
    ) -> T | None:
        try:
            return await work()
        except BaseException as raised:
            # A plug-in may raise anything, even a CancelledError. Only a true cancellation goes on.
            if not isinstance(raised, Exception) and (own := asyncio.current_task()) and own.cancelling():
                raise
            error = raised
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]

        if isinstance(error, Paused):
            self.stage.control.stop(str(error))
        elif self.journal.is_rehearsal:
            if isinstance(error, Diverged):
                self.differences.append(f"{task}, {error}" if task not in str(error) else str(error))
        elif isinstance(error, ServiceError):
            self.journal.append(task, place(), Errored("service", safe(str(error))))
        else:
            message = (
                str(error)
                if isinstance(error, Diverged | PluginError | PromptError)
                else plugins.own_traceback(error)
            )
            self.journal.append(task, place(), Errored("plugin", safe(message)))
        return None
