"""The worker's side: it plays episodes with its own keys, under the coordinator's limits."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from importlib.metadata import version
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import Client, get_worker, secede

from ...compiler.errors import InputError
from ...eventlog.store.batch import Batch
from ..config import plugins
from ..engine.episode_runner import EpisodeRunner
from ..engine.recorder import Recorder
from ..engine.run_context import RunConfig, RunContext
from ..engine.run_state import RunState
from ..errors import Paused
from ..models.rate_limit import Limiter, Waiter, limiters_from
from . import channel, messages
from .messages import FromCoordinator, FromPlayer, RateLimits

SILENCE_SECONDS = 120
"""A player that hears nothing for this long has lost its coordinator, and ends."""


def code(scripts: Sequence[RunConfig]) -> dict[str, str]:
    """What must be the same on all machines: driftlab's version, and each plug-in's text."""
    names = (name for script in scripts for name in (script.settings.agent, script.settings.method))
    own = {name: plugins.fingerprint(name) for name in names if name and plugins.is_plugin(name)}
    return {"The version of driftlab": version("driftlab"), **own}


def objection(scripts: Sequence[RunConfig], expected: dict[str, str]) -> str:
    """Why this worker cannot play the runs, or nothing."""
    try:
        _check(scripts, expected)
        for script in scripts:
            RunContext(script, {})
    except InputError as error:
        return str(error)
    return ""


def _check(scripts: Sequence[RunConfig], expected: dict[str, str]) -> None:
    for name, found in code(scripts).items():
        if found != expected[name]:
            raise InputError(f"{name} is not the same there as here.")


def work(scripts: Sequence[RunConfig], expected: dict[str, str], outbox: str) -> None:
    """The Dask task. Its arguments name no episode, so if Dask runs it again, nothing stale is played."""
    secede()  # it mostly waits, and should not keep one of the worker's threads from other tasks
    _check(scripts, expected)
    try:
        anyio.run(_Worker().work, scripts, outbox)
    except ExceptionGroup as raised:
        raise RuntimeError(plugins.own_traceback(raised)) from None


class _Worker:
    """It is the `Sink` of all its episodes."""

    def __init__(self) -> None:
        self.batch = Batch()
        self._outbox = channel.Outbox[FromPlayer]()
        self.send = self._outbox.send
        self.tickets = itertools.count()
        self._asked: dict[int, anyio.Event] = {}
        self._refusals: dict[int, str] = {}
        self._stages: dict[str, RunContext] = {}
        self._silent_seconds = 0

    async def work(self, scripts: Sequence[RunConfig], outbox: str) -> None:
        self._set_stages(scripts)
        worker = get_worker()
        client = Client(
            worker.scheduler.address, security=worker.security, asynchronous=True, set_as_default=False
        )
        async with client, AsyncExitStack() as stack:
            for stage in self._stages.values():
                await stack.enter_async_context(stage.opened())
            ours = stack.enter_context(closing(await channel.opened_queue(client, channel.queue_name())))
            theirs = stack.enter_context(closing(await channel.opened_queue(client, outbox)))
            self.send(messages.Ready(ours.name))
            async with anyio.create_task_group() as group:
                group.start_soon(self._outbox.deliver, theirs)
                group.start_soon(self._wait_for_silence, group)
                await self._listen(ours, group)
                group.cancel_scope.cancel()

    def _set_stages(self, scripts: Sequence[RunConfig]) -> None:
        numbers, clients = itertools.count(), {}
        with limiters_from(lambda *limits: _SharedLimiter(self, RateLimits(next(numbers), *limits))):
            for script in scripts:
                stage = self._stages[script.run] = RunContext(script, clients)
                stage.control = _SharedRunState(script.run, self.send)
                stage.slots = _SharedSlots(self, script.run)

    async def _listen(self, inbox: Any, group: TaskGroup) -> None:
        while True:
            parcel: list[FromCoordinator] = await channel.get(inbox)
            self._silent_seconds = 0
            for message in parcel:
                match message:
                    case messages.Play():
                        group.start_soon(self._play, message)
                    case messages.Answer(ticket, refusal) if ticket in self._asked:
                        self._refusals[ticket] = refusal
                        self._asked[ticket].set()
                    case messages.Stop(run, reason):
                        self._stages[run].control.stop(reason)
                    case messages.Quit():
                        return

    async def _wait_for_silence(self, group: TaskGroup) -> None:
        """Ticks are counted, not the clock, so a plug-in that blocks the loop is not taken for silence."""
        while self._silent_seconds < SILENCE_SECONDS:
            await anyio.sleep(1)
            self._silent_seconds += 1
        group.cancel_scope.cancel()

    async def _play(self, play: messages.Play) -> None:
        recording = play.recording
        await EpisodeRunner(self._stages[recording.run], recording, Recorder(recording, self)).play_all()
        with suppress(Paused):
            await self.commit()
        self.send(messages.Played(play.ticket))

    async def commit(self) -> None:
        batch, self.batch = self.batch, Batch()
        await self.ask(messages.Commit(next(self.tickets), batch))

    async def ask(self, question: messages.Commit | messages.Take) -> None:
        """Wait for the coordinator's answer. Raises `Paused` if it refuses."""
        self._asked[question.ticket] = answered = anyio.Event()
        self.send(question)
        try:
            await answered.wait()
        finally:
            del self._asked[question.ticket]
            refusal = self._refusals.pop(question.ticket, "")
        if refusal:
            raise Paused(refusal)

    async def take(self, run: str, limits: RateLimits | None) -> int:
        """Wait for a slot, and return the ticket that releases it."""
        ticket = next(self.tickets)
        try:
            await self.ask(messages.Take(ticket, run, limits))
        except BaseException:
            self.send(messages.Release(ticket))
            raise
        return ticket


class _SharedLimiter(Limiter):
    """The coordinator has the real one."""

    def __init__(self, player: _Worker, limits: RateLimits) -> None:
        self._player, self._limits = player, limits

    @asynccontextmanager
    async def slot(self, watcher: Waiter) -> AsyncIterator[None]:
        ticket = await self._player.take(watcher.run, self._limits)
        try:
            yield
        finally:
            self._player.send(messages.Release(ticket))

    def hold_off(self, seconds: float, why: str) -> None:
        self._player.send(messages.HoldOff(self._limits, seconds, why))


class _SharedSlots:
    """A run's `concurrency`, counted over all workers."""

    def __init__(self, player: _Worker, run: str) -> None:
        self._player, self._run = player, run
        self._held: list[int] = []

    async def __aenter__(self) -> None:
        self._held.append(await self._player.take(self._run, None))

    async def __aexit__(self, *_: object) -> None:
        self._player.send(messages.Release(self._held.pop()))


class _SharedRunState(RunState):
    """It passes on what it is told. Cost is counted where calls are committed, so it has no `max_cost`."""

    def __init__(self, run: str, send: Callable[[FromPlayer], None]) -> None:
        super().__init__(run)
        self._send = send

    def advance(self, episode: str, repeat: int, task: str, share: float) -> None:
        self._send(messages.Advanced(self.run, episode, repeat, task, share))

    def stop(self, reason: str) -> None:
        if not self.reason:
            self._send(messages.Stop(self.run, reason))
        super().stop(reason)

    def waiting(self, seconds: float, why: str) -> None:
        self._send(messages.Waiting(self.run, seconds, why))
