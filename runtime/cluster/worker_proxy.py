"""The coordinator's dealings with one player: its commits, the slots that it holds, and its episodes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import Client

from ..engine.group_commit import Committer
from ..engine.recording import Recording
from ..engine.run_context import RunContext
from ..errors import Paused
from ..models.rate_limit import Limiter
from . import channel, messages
from .messages import FromCoordinator, FromPlayer, RateLimits

_FAREWELL_SECONDS = 5


@dataclass
class Shared:
    """What all players draw on."""

    stages: Mapping[str, RunContext]
    committer: Committer
    limiters: dict[int, Limiter] = field(default_factory=dict)

    def limiter(self, limits: RateLimits) -> Limiter:
        if limits.number not in self.limiters:
            self.limiters[limits.number] = Limiter(
                limits.endpoint, limits.concurrency, limits.requests_per_minute
            )
        return self.limiters[limits.number]


class WorkerProxy:
    """Once it is closed, nothing that its player says is heard. That fences off a worker presumed dead."""

    def __init__(self, shared: Shared) -> None:
        self.inbox = channel.queue_name()
        self.is_ready = self.is_closed = False
        self.playing: dict[int, anyio.Event] = {}
        self._shared = shared
        self._outbox = channel.Outbox[FromCoordinator]()
        self.send = self._outbox.send
        self._tickets = itertools.count()
        self._slots: dict[int, anyio.CancelScope] = {}
        self._scope = anyio.CancelScope()

    async def play(self, recording: Recording) -> bool:
        """Have an episode played. False if the player was lost meanwhile."""
        ticket = next(self._tickets)
        self.playing[ticket] = ended = anyio.Event()
        self.send(messages.Play(ticket, recording))
        await ended.wait()
        return self.playing.pop(ticket, None) is None

    def close(self) -> None:
        self.is_ready, self.is_closed = False, True
        self._scope.cancel()
        for ended in self.playing.values():
            ended.set()

    async def attend(self, client: Client) -> None:
        """Answer the player until the desk is closed, or the scheduler is lost."""
        with ExitStack() as stack, suppress(OSError):
            stack.callback(self.close)
            theirs: Any = None
            try:
                with self._scope:
                    ours = stack.enter_context(closing(await channel.opened_queue(client, self.inbox)))
                    (ready,) = await channel.get(ours)
                    theirs = stack.enter_context(closing(await channel.opened_queue(client, ready.inbox)))
                    self.is_ready = True
                    await self._converse(ours, theirs)
            finally:
                if theirs:
                    with anyio.move_on_after(_FAREWELL_SECONDS, shield=True), suppress(OSError):
                        await channel.put(theirs, [messages.Quit()])

    async def _converse(self, ours: Any, theirs: Any) -> None:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._outbox.deliver, theirs)
                while True:
                    for message in await channel.get(ours):
                        if not self.is_closed:
                            self._hear(message, group)
        except* OSError:
            self.close()

    def _hear(self, message: FromPlayer, group: TaskGroup) -> None:
        """Whatever depends on the order of messages happens here, and not in a task of its own."""
        stages = self._shared.stages
        match message:
            case messages.Commit(ticket, batch):
                self._shared.committer.batch.extend(batch)
                group.start_soon(self._commit, ticket)
            case messages.Take(ticket):
                self._slots[ticket] = scope = anyio.CancelScope()
                group.start_soon(self._lend, message, scope)
            case messages.Release(ticket):
                self._slots.pop(ticket).cancel()
            case messages.HoldOff(limits, seconds, why):
                self._shared.limiter(limits).hold_off(seconds, why)
            case messages.Advanced(run, episode, repeat, task, share):
                stages[run].control.advance(episode, repeat, task, share)
            case messages.Waiting(run, seconds, why):
                stages[run].control.waiting(seconds, why)
            case messages.Stop(run, reason):
                stages[run].control.stop(reason)
            case messages.Played(ticket):
                self.playing.pop(ticket).set()
            case messages.Ready():  # Dask has run the task again, so the first player is dead
                self.close()

    async def _commit(self, ticket: int) -> None:
        try:
            await self._shared.committer.commit()
        except Paused as paused:
            self.send(messages.Answer(ticket, str(paused)))
        else:
            self.send(messages.Answer(ticket))

    async def _lend(self, take: messages.Take, until_released: anyio.CancelScope) -> None:
        stage = self._shared.stages[take.run]
        slot = self._shared.limiter(take.limits).slot(stage.control) if take.limits else stage.slots
        try:
            with until_released:
                async with slot:
                    if take.limits:
                        stage.control.check()
                    self.send(messages.Answer(take.ticket))
                    await anyio.sleep_forever()
        except Paused as paused:
            self.send(messages.Answer(take.ticket, str(paused)))
