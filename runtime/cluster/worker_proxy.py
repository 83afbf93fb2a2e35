"""The coordinator's side of one worker: its commits, the slots that it holds, and its episodes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import Client

from ..engine.budget import PlannedCall
from ..engine.executor import Committer
from ..engine.recording import Recording
from ..engine.runner import RunContext
from ..errors import Paused
from ..models.rate_limit import Limiter
from . import channel, messages
from .messages import FromCoordinator, FromWorker, RateLimits

_QUIT_SECONDS = 5


@dataclass
class Shared:
    """What all workers share."""

    contexts: Mapping[str, RunContext]
    committer: Committer
    limiters: dict[int, Limiter] = field(default_factory=dict)

    def limiter(self, limits: RateLimits) -> Limiter:
        if limits.number not in self.limiters:
            self.limiters[limits.number] = Limiter(
                limits.endpoint, limits.concurrency, limits.requests_per_minute
            )
        return self.limiters[limits.number]


class WorkerProxy:
    """Once it is closed, its worker's messages are ignored. That fences off a worker presumed dead."""

    def __init__(self, shared: Shared) -> None:
        self.inbox = channel.queue_name()
        self.is_ready = self.is_closed = False
        self._shared = shared
        self._outbox = channel.Outbox[FromCoordinator]()
        self.send = self._outbox.send
        self.playing = self._outbox.unanswered
        self._slots: dict[int, anyio.CancelScope] = {}
        self._scope = anyio.CancelScope()

    async def play(self, recording: Recording) -> bool:
        """Have an episode played. False if the worker was lost meanwhile."""
        ticket, state = next(self._outbox.tickets), self._shared.contexts[recording.run].state
        return not await self._outbox.ask(ticket, messages.Play(ticket, recording, state.judged))

    def close(self) -> None:
        self.is_ready, self.is_closed = False, True
        self._scope.cancel()
        for ticket in self.playing:
            self._outbox.answered(ticket, "the worker is lost")

    async def serve(self, client: Client) -> None:
        """Answer the worker until the proxy is closed, or the scheduler is lost."""
        with suppress(OSError), closing(self), self._scope:
            async with channel.opened(client, self.inbox) as ours:
                (ready,) = await channel.get(ours)
                async with channel.opened(client, ready.inbox) as theirs:
                    await self._exchange_messages(ours, theirs)

    async def _exchange_messages(self, ours: Any, theirs: Any) -> None:
        self.is_ready = True
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._outbox.deliver, theirs)
                while True:
                    for message in await channel.get(ours):
                        if not self.is_closed:
                            self._handle(message, group)
        except* OSError:
            self.close()
        finally:
            with anyio.move_on_after(_QUIT_SECONDS, shield=True), suppress(OSError):
                await channel.put(theirs, [messages.Quit()])

    def _handle(self, message: FromWorker, group: TaskGroup) -> None:
        """Whatever depends on the order of messages happens here, and not in a task of its own."""
        match message:
            case messages.Commit(ticket, batch):
                self._shared.committer.batch.extend(batch)
                group.start_soon(self._commit, ticket)
            case messages.Take(ticket):
                self._slots[ticket] = scope = anyio.CancelScope()
                group.start_soon(self._hold_slot, message, scope)
            case messages.Release(ticket):
                self._slots.pop(ticket).cancel()
            case messages.HoldOff(limits, seconds, why):
                self._shared.limiter(limits).hold_off(seconds, why)
            case messages.Tell(run, call):
                call(self._shared.contexts[run].state)
            case messages.Answer(ticket, refusal):
                self._outbox.answered(ticket, refusal)
            case messages.Ready():  # Dask has run the task again, so its first attempt is dead
                self.close()

    async def _commit(self, ticket: int) -> None:
        try:
            await self._shared.committer.commit()
        except Paused as paused:
            self.send(messages.Answer(ticket, str(paused)))
        else:
            self.send(messages.Answer(ticket))

    async def _hold_slot(self, take: messages.Take, until_released: anyio.CancelScope) -> None:
        context = self._shared.contexts[take.run]
        match take.what:
            case PlannedCall() as call:
                slot = context.state.reserved(lambda: call)
            case RateLimits() as limits:
                slot = self._shared.limiter(limits).slot(context.state)
            case None:
                slot = context.task_slot()
        try:
            with until_released:
                async with slot:
                    if take.what is not None:
                        context.state.check()
                    self.send(messages.Answer(take.ticket))
                    await anyio.sleep_forever()
        except Paused as paused:
            self.send(messages.Answer(take.ticket, str(paused)))
