"""Where episodes are played and committed. This is the local executor; `cluster/` has the one for Dask."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from anyio.lowlevel import cancel_shielded_checkpoint

from ...eventlog import LogError
from ...eventlog.events import Event, Planned
from ...eventlog.store.batch import Batch
from ...eventlog.store.reader import Log
from ...eventlog.store.writer import Writer
from ..errors import Paused
from .players import player_for
from .recorder import Recorder, Sink
from .recording import Recording
from .run_config import RunConfig
from .run_state import RunState
from .runner import EpisodeRunner, RunContext
from .services import Connections

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers


class Committer:
    """The `Sink` of all episodes that are played on the writer's machine.

    All that is ready in one turn of the event loop goes to disk in one transaction, on the loop's own thread.
    Replies that arrive meanwhile make up the next group, so a slow disk gets larger groups, not a longer
    queue.
    """

    def __init__(self, writer: Writer, states: Mapping[str, RunState]) -> None:
        self.batch = Batch()
        self._writer = writer
        self._states = states

    async def commit(self) -> None:
        waiting = self.batch
        await cancel_shielded_checkpoint()
        if waiting is self.batch:
            try:
                self.flush()
            except LogError as error:
                self._stop(str(error))
                raise Paused(str(error)) from None

    def flush(self) -> None:
        """Commit now. After a failure the rows stay, and every later commit tries them again."""
        if self.batch:
            self._write()
            committed, self.batch = self.batch, Batch()
            for event in committed.events:
                self._states[event.run].count(event)

    def _write(self) -> None:
        try:
            self._writer.commit([self.batch])
        except LogError as error:
            if not self._writer.release_space():
                raise
            self._stop(str(error))
            self._writer.commit([self.batch])
        if self._writer.is_displaced:
            self._stop("its log was moved or deleted")

    def _stop(self, reason: str) -> None:
        for state in self._states.values():
            state.stop(reason)


PlayEpisode = Callable[[RunContext, Event[Planned]], Awaitable[None]]
"""Plays one repeat of one episode as far as it will go, and returns once all of it is committed."""


class Executor(ExitStack):
    """Plays in this process. One command uses one executor, in a `with` block, for all of its runs."""

    def __init__(self) -> None:
        super().__init__()
        self.workers: Workers = 1
        """Who samples the episodes."""
        self._connections = Connections()

    def context(self, config: RunConfig) -> RunContext:
        """Raises `InputError` if the run cannot be played here."""
        context = RunContext(config, player_for(config), self._connections.services)
        context.player.check()
        return context

    @asynccontextmanager
    async def opened(
        self, log: Log, contexts: Sequence[RunContext], committer: Committer
    ) -> AsyncIterator[PlayEpisode]:
        async def play(context: RunContext, plan: Event[Planned]) -> None:
            await play_episode(context, Recording.read(log, context.config.run, plan), committer)

        async with self._connections.opened():
            yield play


async def play_episode(context: RunContext, recording: Recording, sink: Sink) -> None:
    await EpisodeRunner(context, Recorder(recording, sink, context.redactor)).play_all()
    with suppress(Paused):  # the run has been told why it stops
        await sink.commit()
