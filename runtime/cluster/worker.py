"""The worker's side: it plays episodes with its own keys, under the coordinator's limits."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from operator import methodcaller
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import Client, get_worker, secede

from ...compiler.errors import InputError
from ...eventlog.events import StopCause
from ...eventlog.store.batch import Batch
from ..engine.budget import PlannedCall
from ..engine.executor import play_episode
from ..engine.players import player_for
from ..engine.run_config import RunConfig
from ..engine.run_state import RunState
from ..engine.runner import RunContext
from ..engine.services import Connections
from ..errors import Paused, own_traceback
from ..models.rate_limit import Limiter, Waiter
from . import channel, messages
from .messages import FromCoordinator, FromWorker, RateLimits

SILENCE_SECONDS = 120
"""A worker that hears nothing for this long has lost its coordinator, and ends."""


def code_versions(configs: Sequence[RunConfig]) -> dict[str, str]:
    """What must be the same on all machines: driftlab's version, and each plug-in's text."""
    versions = {"The version of driftlab": version("driftlab")}
    for config in configs:
        for component in config.components():
            versions[component.name] = component.fingerprint()
        versions |= config.files_read()
    return versions


def objection(configs: Sequence[RunConfig], expected: dict[str, str]) -> str:
    """Why this worker cannot play the runs, or nothing."""
    try:
        _check(configs, expected)
        for config in configs:
            RunContext(config, player_for(config), Connections().services).player.check()
    except InputError as error:
        return str(error)
    return ""


def _check(configs: Sequence[RunConfig], expected: dict[str, str]) -> None:
    for name, found in code_versions(configs).items():
        if found != expected.get(name):
            raise InputError(f"{name} is not the same there as here.")


def work(configs: Sequence[RunConfig], expected: dict[str, str], outbox: str) -> None:
    """The Dask task. Its arguments name no episode, so if Dask runs it again, nothing stale is played."""
    secede()  # it mostly waits, and should not keep one of the worker's threads from other tasks
    _check(configs, expected)
    try:
        anyio.run(_Worker().work, configs, outbox)
    except ExceptionGroup as raised:
        raise RuntimeError(own_traceback(raised)) from None


class _Worker:
    """It is the `Sink` of all its episodes."""

    def __init__(self) -> None:
        self.batch = Batch()
        self._outbox = channel.Outbox[FromWorker]()
        self.send = self._outbox.send
        self._contexts: dict[str, RunContext] = {}
        self._silent_seconds = 0
        self._limiter_numbers = itertools.count()
        self._connections = Connections(self._new_limiter)

    async def work(self, configs: Sequence[RunConfig], outbox: str) -> None:
        self._build_contexts(configs)
        worker = get_worker()
        client = Client(
            worker.scheduler.address, security=worker.security, asynchronous=True, set_as_default=False
        )
        async with (
            client,
            self._connections.opened(),
            channel.opened(client, channel.queue_name()) as ours,
            channel.opened(client, outbox) as theirs,
        ):
            self.send(messages.Ready(ours.name))
            async with anyio.create_task_group() as group:
                group.start_soon(self._outbox.deliver, theirs)
                group.start_soon(self._wait_for_silence, group)
                await self._listen(ours, group)
                group.cancel_scope.cancel()

    def _build_contexts(self, configs: Sequence[RunConfig]) -> None:
        for config in configs:
            state, slot = _SharedRunState(self, config), partial(self.holding, config.run, None)
            self._contexts[config.run] = RunContext(
                config, player_for(config), self._connections.services, state=state, task_slot=slot
            )

    def _new_limiter(self, endpoint: str, concurrency: int, per_minute: float | None) -> Limiter:
        return _SharedLimiter(
            self, RateLimits(next(self._limiter_numbers), endpoint, concurrency, per_minute)
        )

    async def _listen(self, inbox: Any, group: TaskGroup) -> None:
        while True:
            received: list[FromCoordinator] = await channel.get(inbox)
            self._silent_seconds = 0
            for message in received:
                match message:
                    case messages.Play():
                        group.start_soon(self._play, message)
                    case messages.Answer(ticket, refusal):
                        self._outbox.answered(ticket, refusal)
                    case messages.Tell(run, call):
                        call(self._contexts[run].state)
                    case messages.Quit():
                        return

    async def _wait_for_silence(self, group: TaskGroup) -> None:
        """Ticks are counted, not the clock, so a plug-in that blocks the loop is not taken for silence."""
        while self._silent_seconds < SILENCE_SECONDS:
            await anyio.sleep(1)
            self._silent_seconds += 1
        group.cancel_scope.cancel()

    async def _play(self, play: messages.Play) -> None:
        context = self._contexts[play.recording.run]
        context.state.judged = play.judged
        await play_episode(context, play.recording, self)
        self.send(messages.Answer(play.ticket))

    async def commit(self) -> None:
        batch, self.batch = self.batch, Batch()
        await self._ask(messages.Commit(next(self._outbox.tickets), batch))

    async def _ask(self, question: messages.Commit | messages.Take) -> None:
        if refusal := await self._outbox.ask(question.ticket, question):
            raise Paused(refusal)

    @asynccontextmanager
    async def holding(self, run: str, what: RateLimits | PlannedCall | None) -> AsyncIterator[None]:
        """Wait for a slot or a reservation, which the coordinator then holds until the block ends."""
        ticket = next(self._outbox.tickets)
        try:
            await self._ask(messages.Take(ticket, run, what))
            yield
        finally:
            self.send(messages.Release(ticket))


class _SharedLimiter(Limiter):
    """The coordinator has the real one."""

    def __init__(self, worker: _Worker, limits: RateLimits) -> None:
        self._worker, self._limits = worker, limits

    def slot(self, watcher: Waiter) -> AbstractAsyncContextManager[None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._worker.holding(watcher.run, self._limits)

    def hold_off(self, seconds: float, why: str) -> None:
        self._worker.send(messages.HoldOff(self._limits, seconds, why))


class _SharedRunState(RunState):
    """It passes on what it is told. Cost is counted where calls are committed, so it has no budget."""

    def __init__(self, worker: _Worker, config: RunConfig) -> None:
        super().__init__(config.run)
        self._worker = worker
        self._is_capped = config.settings.is_capped

    def reserved(self, plan: Callable[[], PlannedCall]) -> AbstractAsyncContextManager[None]:
        return self._worker.holding(self.run, plan()) if self._is_capped else nullcontext()

    def advance(self, episode: str, repeat: int, task: str, share: float) -> None:
        self._worker.send(messages.Tell(self.run, methodcaller("advance", episode, repeat, task, share)))

    def stop(self, reason: str, cause: StopCause | None = None) -> None:
        if not self.reason:
            self._worker.send(messages.Tell(self.run, methodcaller("stop", reason)))
        super().stop(reason, cause)

    def waiting(self, seconds: float, why: str) -> None:
        self._worker.send(messages.Tell(self.run, methodcaller("waiting", seconds, why)))
